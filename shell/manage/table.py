"""Reads a routing table into a draft, and puts the draft in force.

There is one draft. A request that starts on it takes it from any other, which then gets 409.
"""

from hw.sequencer import Array, Variables, u32
from shell.manage import text
from shell.manage.head import SPACE
from shell.manage.ports import io
from shell.manage.request import Request
from shell.routing.formats import NODES

#: With these between numbers, ``0=10.0.0.1 1=10.0.0.2`` and a JSON object are both tables.
_SEPARATORS = tuple(b'=:,;&"{}')
_OCTETS = 4
_LOOPBACK, _FIRST_MULTICAST = 127, 224


class Draft(Variables):
    writer: int = 0
    members: int = 0
    #: How many numbers of the present member have been read: its node id, and then octets.
    numbers: int = 0
    node: int = 0
    address: int = 0


class Routing(Variables):
    members: int = 0


draft = Draft()
addresses = Array(NODES)
routing = Routing()


def begin_table(writer: int) -> None:
    draft.writer = writer
    draft.members = draft.numbers = 0
    for node in range(NODES):
        addresses[node] = 0


def take_table(request: Request, byte: int) -> int:
    """Takes a byte that is no digit. Returns 0, or the status of a refusal."""
    dot = byte == ord(".")
    if not (byte <= SPACE or dot or byte in _SEPARATORS):
        return text.BAD_TABLE
    if not request.size:
        return text.BAD_TABLE if dot or draft.numbers > 1 else 0
    number = request.word
    request.word = request.size = 0
    if dot != (0 < draft.numbers < _OCTETS):
        return text.BAD_TABLE
    if not draft.numbers:
        draft.node = number
        if number >= NODES:
            return text.BAD_MEMBER
    elif number > 0xFF:
        return text.BAD_TABLE
    elif draft.numbers == 1 and (number in (0, _LOOPBACK) or number >= _FIRST_MULTICAST):
        return text.BAD_MEMBER
    draft.address = u32(draft.address << 8) | number
    draft.numbers += 1
    return _add_member() if draft.numbers > _OCTETS else 0


def _add_member() -> int:
    for node in range(NODES):
        if addresses[node] == draft.address:
            return text.REPEATED
    if addresses[draft.node]:
        return text.REPEATED
    addresses[draft.node] = draft.address
    draft.members += 1
    draft.numbers = 0
    return 0


def apply_table() -> None:
    """The role's ports are closed while the entries change, so no packet sees a mixture."""
    io.routing_open.value = 0
    for node in range(NODES):
        io.route_node.value = node
        io.route_address.value = addresses[node]
    routing.members = draft.members
    if draft.members:
        io.routing_open.value = 1
