"""The routing table, and the search of it."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from hw.fifo import lut_ram
from hw.pipeline import Pipeline, equal_later, registered
from shell.routing.formats import FIRST_PORT, NODES, PORTS

_NODE_BITS = exact_log2(NODES)
_PORT_BITS = exact_log2(PORTS)
ENTRY = data.StructLayout({"node": _NODE_BITS, "address": 32, "open": 1})
#: ``write`` gives ``node`` an address, or none with 0. Entries may change only while not ``open``.
UPDATE = wiring.Signature(
    {"node": Out(_NODE_BITS), "address": Out(32), "write": Out(1), "open": Out(1)}
)


def wire_port(port: Value) -> Value:
    """A role's port, as it is on the wire."""
    return Cat(port[:_PORT_BITS], Const(FIRST_PORT >> _PORT_BITS, 16 - _PORT_BITS))


def is_role_port(port: Value) -> Value:
    """Whether a port on the wire is one of a role's."""
    return port[_PORT_BITS:] == FIRST_PORT >> _PORT_BITS


class Table(wiring.Component):
    """Shows its entries one a cycle, round and round, so that one read port serves every search."""

    update: Any
    entry: Any

    def __init__(self) -> None:
        super().__init__({"update": In(UPDATE), "entry": Out(ENTRY)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.addresses = addresses = lut_ram(32, _NODE_BITS)
        put, get = addresses.write_port(), addresses.read_port(domain="comb")
        turn = Signal(_NODE_BITS)
        m.d.comb += [
            put.addr.eq(self.update.node),
            put.data.eq(self.update.address),
            put.en.eq(self.update.write),
            get.addr.eq(turn),
            self.entry.node.eq(registered(m, turn, "node")),
            self.entry.address.eq(registered(m, get.data, "address")),
            self.entry.open.eq(registered(m, self.update.open, "open")),
        ]
        m.d.sync += turn.eq(turn + 1)
        return m


class Search(NamedTuple):
    """``node`` and ``address`` go with the pulse on ``found``. ``missed`` stays."""

    found: Value
    missed: Value
    node: Value
    address: Value


def find_address(m: Module, entry: Any, asking: Value, address: Value) -> Search:
    """Looks for a member by its address, as long as ``asking`` holds: at most 34 cycles."""
    return _search(m, entry, asking, equal_later(m, entry.address, address))


def find_node(m: Module, entry: Any, asking: Value, node: Value) -> Search:
    """The same by its id. No host's address starts with 0."""
    return _search(m, entry, asking, registered(m, (entry.node == node) & entry.address[24:].any()))


def _search(m: Module, entry: Any, asking: Value, matched: Value) -> Search:
    """It starts again whenever the table has been closed, so it sees one table or the other."""
    waited = Signal(NODES + 2)
    m.d.sync += waited.eq(Mux(asking & entry.open, Cat(1, waited), 0))
    passing = Pipeline(m, node=entry.node, address=entry.address)
    passing.skip(1)
    passing.step(found=matched & waited[0])
    return Search(passing.found, waited[-1], passing.node, passing.address)
