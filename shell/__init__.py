"""The privileged part of a design: network, job protocol and role boundary."""
