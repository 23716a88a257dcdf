"""Streams of packets."""

from amaranth.lib import data, stream

BYTE_BEAT = data.StructLayout({"data": 8, "last": 1})


def packet_stream() -> stream.Signature:
    """A stream of bytes, in which ``last`` marks the final byte of each packet."""
    return stream.Signature(BYTE_BEAT)
