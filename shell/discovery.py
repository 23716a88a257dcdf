"""The packet by which boards on the local link are found."""

from enum import IntEnum

from hw.format import Field, Format

PORT = 20036
MAGIC = b"NACR"
VERSION = 1


class Kind(IntEnum):
    """A query, or an answer that tells how the board came by its address."""

    QUERY = 0
    STATIC = 1
    DHCP = 2
    LINK_LOCAL = 3


PACKET = Format(
    Field("magic", 4, "`NACR`"),
    Field("version", 1, "the packet's version"),
    Field("kind", 1, "0 in a query; in an answer, 1 static, 2 DHCP or 3 link-local"),
    Field("mac", 6, "the board's MAC address; zero in a query"),
)

QUERY = PACKET.pack(magic=int.from_bytes(MAGIC), version=VERSION, kind=Kind.QUERY, mac=bytes(6))
