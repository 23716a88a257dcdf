"""What the users of the TCP engine see."""

from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hw.stream import packet_stream

MANAGEMENT_PORT = 80
CONNECTION_BITS = 4
NO_CONNECTION = (1 << CONNECTION_BITS) - 1

#: A received packet starts with a tag: a connection's number, and any of these.
OPENED, FINISHED, RESET = 0x10, 0x20, 0x40
#: The ``data`` of a beat with ``control``. The last two give the connection's number back.
PUSH, FINISH, ABORT, CLOSE = range(4)

BEAT = StructLayout({"data": 8, "last": 1, "control": 1, "connection": CONNECTION_BITS})
CHANNEL = wiring.Signature({"received": Out(packet_stream()), "send": In(stream.Signature(BEAT))})

ENDPOINTS = StructLayout({"peer": 32, "port": 16, "peer_port": 16})
#: The question whether a peer may reach one of the role's ports.
ADMIT = wiring.Signature(
    {
        "valid": Out(1),
        **{name: Out(field.shape) for name, field in ENDPOINTS},
        "connection": Out(CONNECTION_BITS),
        "ready": In(1),
        "granted": In(1),
    }
)
