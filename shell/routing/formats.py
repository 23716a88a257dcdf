"""How nodes are addressed, on the wire and at the role's ports."""

from enum import IntFlag

from hw.format import Field, Format
from shell.protocol import DATAGRAM_BYTES
from shell.tcp import ports as tcp

#: A table has the node ids from 0 up to this.
NODES = 32
#: A role's port ``p`` is ``FIRST_PORT + p`` on the wire, so it can reach no other service.
FIRST_PORT = 0x4F00
PORTS = 256
MAX_DATAGRAM_BYTES = DATAGRAM_BYTES
#: A role's TCP connections are numbered from 0 up to this.
CONNECTIONS = 4
NO_CONNECTION = tcp.NO_CONNECTION

#: It reads the same in both directions, so a packet that is passed back is its own echo.
DATAGRAM = Format(
    Field("node", 1, "the other side's node id"),
    Field("peer_port", 1, "its port"),
    Field("port", 1, "this role's port"),
)

SEGMENT = Format(
    Field("connection", 1, "its number, from 0 to 3; 15 for none"),
    Field("flags", 1, "news on `tcp_in`, an order on `tcp_out`"),
    Field("node", 1, "the other side's node id"),
    Field("port", 1, "the port of the side that listens"),
)


class News(IntFlag):
    """The ``flags`` of a packet on ``tcp_in``."""

    OPENED = tcp.OPENED
    FINISHED = tcp.FINISHED
    RESET = tcp.RESET
    OUTGOING = 0x80


class Order(IntFlag):
    """The ``flags`` of a packet on ``tcp_out``. Two have the bits of the news that they answer."""

    CONNECT = 0x10
    CLOSE = News.FINISHED.value
    ABORT = News.RESET.value
    FINISH = 0x80
