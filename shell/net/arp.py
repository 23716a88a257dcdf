"""The ARP cache, and the choice of the next hop."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from hw.fifo import lut_ram
from hw.pipeline import registered
from shell.net.formats import ADDRESSES
from shell.timers import TICK_BITS, every

_INDEX_BITS = 4
_ENTRY = data.StructLayout({"mac": 48, "tag": 32 - _INDEX_BITS, "valid": 1})
#: A sender's addresses, from an ARP packet that was meant for this board.
NEIGHBOUR = wiring.Signature({"valid": Out(1), "mac": Out(48), "ip": Out(32)})


class ArpCache(wiring.Component):
    """Finds the MAC address that leads to ``peer``: its own, or the gateway's.

    ``next_hop`` is the address looked up; with ``direct`` it is always the peer's. ``hit`` follows
    4 cycles after ``peer``. Then ``look`` copies what was found to ``mac``; ``broadcast`` sets that
    to all ones.

    The cache has 16 entries, placed by an address's low bits. Each is forgotten once in 65,536
    ticks (RFC 1122, section 2.3.2.1).
    """

    addresses: Any
    ticks: Signal
    learn: Any
    peer: Signal
    direct: Signal
    look: Signal
    broadcast: Signal
    next_hop: Signal
    hit: Signal
    mac: Signal

    def __init__(self) -> None:
        super().__init__(
            {
                "addresses": In(ADDRESSES),
                "ticks": In(TICK_BITS),
                "learn": In(NEIGHBOUR),
                "peer": In(32),
                **dict.fromkeys(("direct", "look", "broadcast"), In(1)),
                "next_hop": Out(32),
                "hit": Out(1),
                "mac": Out(48),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.entries = entries = lut_ram(_ENTRY.size, _INDEX_BITS)
        write, read = entries.write_port(), entries.read_port(domain="comb")

        learning = registered(m, self.learn.valid, "learning")
        forget = every(m, self.ticks, 1 << TICK_BITS - _INDEX_BITS)
        index = Mux(self.learn.valid, self.learn.ip[:_INDEX_BITS], self.ticks[-_INDEX_BITS:])
        m.d.comb += [
            write.addr.eq(registered(m, index, "index")),
            write.data.eq(Cat(self.learn.mac, self.learn.ip[_INDEX_BITS:], learning)),
            write.en.eq(registered(m, self.learn.valid | forget, "writing")),
        ]

        outside = ((self.peer ^ self.addresses.ip) & self.addresses.netmask).any()
        routed = registered(m, outside & ~self.direct, "routed")
        m.d.sync += self.next_hop.eq(Mux(routed, self.addresses.gateway, self.peer))
        m.d.comb += read.addr.eq(self.next_hop[:_INDEX_BITS])
        entry = registered(m, _ENTRY(read.data), "entry")
        m.d.sync += self.hit.eq(entry.valid & (entry.tag == self.next_hop[_INDEX_BITS:]))
        found = registered(m, entry.mac, "found")
        with m.If(self.broadcast):
            m.d.sync += self.mac.eq(-1)
        with m.Elif(self.look):
            m.d.sync += self.mac.eq(found)
        return m
