"""TCP: pipelines for the payload, and a program on a sequencer for the protocol."""
