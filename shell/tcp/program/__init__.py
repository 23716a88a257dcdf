"""The protocol of RFC 9293, as Python that is compiled for a sequencer."""
