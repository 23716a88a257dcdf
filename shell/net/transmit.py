"""From packets in envelopes to frames."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.fifo import BANK_BYTES, Ring
from hw.headers import Parser
from hw.pipeline import registered
from hw.stream import packet_stream
from shell.net import formats as net
from shell.net.arp import NEIGHBOUR, ArpCache
from shell.net.framing import Framer
from shell.timers import TICK_BITS, every

ARP_TRIES = 4
ARP_RETRY_TICKS = 32
#: With TCP anyone can make the board address a peer that is not there, so it waits less.
BRIEF_ARP_TRIES = 2
BRIEF_ARP_RETRY_TICKS = 8
ABSENCE_TICKS = 512
_ABSENCE_BITS = 4


class Transmitter(wiring.Component):
    """Makes a frame of each packet, and asks ARP for the way if it must.

    The payload goes into the buffer first, and the headers in front of it once its length and
    sum are known. A packet waits for ARP, and so do those behind it; after ``ARP_TRIES`` requests
    it is dropped, with a pulse on ``unresolved``. One too long for a frame is dropped too.
    A packet takes fewer cycles than its frame does on the wire, and ``o`` has no gaps in a frame.

    With ``tcp`` it also frames segments, and a peer that did not answer is not asked or waited for
    again for up to ``ABSENCE_TICKS``. With ``broadcast`` it heeds the flags of ``protocol``.
    """

    addresses: Any
    ticks: Signal
    learn: Any
    i: Any
    o: Any
    unresolved: Signal

    def __init__(self, *, tcp: bool = False, broadcast: bool = False) -> None:
        self.tcp, self.broadcast = tcp, broadcast
        inputs = {"addresses": In(net.ADDRESSES), "ticks": In(TICK_BITS), "learn": In(NEIGHBOUR)}
        ports = {"i": In(packet_stream()), "o": Out(packet_stream())}
        super().__init__({**inputs, **ports, "unresolved": Out(1)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.parser = parser = Parser(net.ENVELOPE)
        m.submodules.cache = cache = ArpCache()
        m.submodules.framer = framer = Framer(tcp=self.tcp)
        m.submodules.ring = ring = Ring(BANK_BYTES)
        wiring.connect(m, wiring.flipped(self.i), parser.i)
        wiring.connect(m, wiring.flipped(self.learn), cache.learn)
        wiring.connect(m, ring.o, wiring.flipped(self.o))

        envelope = parser.header
        asking = Signal()
        resolved = Signal()
        copying = Signal()
        tries = Signal(BRIEF_ARP_TRIES if self.tcp else ARP_TRIES)
        may_ask = Signal(init=1)
        # Three bits tell the protocols' numbers apart.
        is_tcp = envelope.protocol[1] if self.tcp else Const(0)
        is_arp, is_udp = ~envelope.protocol[0] & ~is_tcp, envelope.protocol[4]
        to_all, unaddressed = (
            (envelope.protocol & flag).any() if self.broadcast else Const(0)
            for flag in (net.BROADCAST, net.UNADDRESSED)
        )
        absent = self._absent(m, cache.next_hop) if self.tcp else Const(0)
        m.d.sync += [
            framer.kind.arp.eq(asking | is_arp),
            framer.kind.icmp.eq(~asking & ~is_arp & ~is_udp & ~is_tcp),
            framer.kind.tcp.eq(~asking & is_tcp),
            framer.kind.udp.eq(~asking & is_udp),
        ]
        m.d.comb += [
            cache.addresses.eq(self.addresses),
            cache.ticks.eq(self.ticks),
            cache.peer.eq(envelope.peer),
            cache.direct.eq(is_arp | resolved | to_all),
            cache.broadcast.eq(asking | to_all),
            framer.addresses.eq(self.addresses),
            framer.envelope.eq(envelope),
            framer.asking.eq(asking | to_all),
            framer.peer_mac.eq(cache.mac),
            framer.peer_ip.eq(cache.next_hop),
            framer.payload.eq(parser.o.payload),
            framer.payload_valid.eq(parser.o.valid & copying),
            parser.o.ready.eq(copying),
            ring.write_enable.eq(framer.write_enable),
            ring.write_address.eq(framer.address),
            ring.write_data.eq(framer.write_data),
            ring.head.eq(framer.address),
            ring.committed.eq(framer.committed),
        ]

        if self.broadcast:
            source = Signal(32, reset_less=True)
            m.d.sync += source.eq(Mux(unaddressed, 0, self.addresses.ip))
            m.d.comb += framer.addresses.ip.eq(source)

        strobes = (copying, framer.start, framer.abandon, parser.done, self.unresolved)
        m.d.sync += [strobe.eq(0) for strobe in strobes]
        with m.If(every(m, self.ticks, BRIEF_ARP_RETRY_TICKS if self.tcp else ARP_RETRY_TICKS)):
            m.d.sync += may_ask.eq(1)
        with m.FSM():
            with m.State("envelope"):
                # The ports follow the peer's address, and take as long as its lookup does.
                m.d.sync += [each.eq(each.init) for each in (resolved, tries, may_ask)]
                with m.If(parser.valid & ~parser.done):
                    m.next = "resolve"
            with m.State("resolve"):
                m.d.comb += cache.look.eq(1)
                with m.If(ring.room & (cache.hit | to_all)):
                    m.d.sync += [resolved.eq(1), copying.eq(1)]
                    m.next = "payload"
                with m.Elif(may_ask & tries[-1] | absent & ~cache.hit & ~to_all):
                    m.d.sync += [self.unresolved.eq(1), parser.done.eq(1)]
                    m.next = "envelope"
                with m.Elif(may_ask & ring.room):
                    m.d.sync += [asking.eq(1), framer.start.eq(1)]
                    m.next = "ask"
            with m.State("ask"):
                with m.If(framer.settled):
                    m.d.sync += [asking.eq(0), may_ask.eq(0), tries.eq(Cat(1, tries))]
                    m.next = "asked"
            with m.State("asked"):
                m.next = "resolve"  # The framer learns the packet's own kind again.
            with m.State("payload"):
                with m.If(~parser.more):
                    m.d.sync += framer.start.eq(1)
                    m.next = "headers"
                with m.Elif(framer.full):
                    m.d.sync += [framer.abandon.eq(1), parser.done.eq(1)]
                    m.next = "envelope"
                with m.Else():
                    m.d.sync += copying.eq(ring.room)
            with m.State("headers"):
                with m.If(framer.done):
                    m.d.sync += parser.done.eq(1)
                    m.next = "envelope"
        return m

    def _absent(self, m: Module, next_hop: Value) -> Value:
        """Whether an address with the same low bits went unresolved lately."""
        failed = Signal(1 << _ABSENCE_BITS)
        place = registered(m, 1 << next_hop[:_ABSENCE_BITS], "place")
        with m.If(every(m, self.ticks, ABSENCE_TICKS)):
            m.d.sync += failed.eq(0)
        with m.Elif(self.unresolved):
            m.d.sync += failed.eq(failed | place)
        return registered(m, (failed & place).any(), "absent")
