"""From packets in envelopes to frames."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.fifo import BANK_BYTES, Ring
from hw.headers import Parser
from hw.stream import packet_stream
from shell.net import formats as net
from shell.net.arp import NEIGHBOUR, ArpCache
from shell.net.framing import Framer
from shell.timers import TICK_BITS, every

ARP_TRIES = 4
ARP_RETRY_TICKS = 32


class Transmitter(wiring.Component):
    """Makes a frame of each packet, and asks ARP for the way if it must.

    The payload goes into the buffer first, and the headers in front of it once its length and
    sum are known. A packet waits for ARP, and so do those behind it; after ``ARP_TRIES`` requests
    it is dropped, with a pulse on ``unresolved``. One too long for a frame is dropped too.
    A packet takes fewer cycles than its frame does on the wire, and ``o`` has no gaps in a frame.
    """

    addresses: Any
    ticks: Signal
    learn: Any
    i: Any
    o: Any
    unresolved: Signal

    def __init__(self) -> None:
        inputs = {"addresses": In(net.ADDRESSES), "ticks": In(TICK_BITS), "learn": In(NEIGHBOUR)}
        ports = {"i": In(packet_stream()), "o": Out(packet_stream())}
        super().__init__({**inputs, **ports, "unresolved": Out(1)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.parser = parser = Parser(net.ENVELOPE)
        m.submodules.cache = cache = ArpCache()
        m.submodules.framer = framer = Framer()
        m.submodules.ring = ring = Ring(BANK_BYTES)
        wiring.connect(m, wiring.flipped(self.i), parser.i)
        wiring.connect(m, wiring.flipped(self.learn), cache.learn)
        wiring.connect(m, ring.o, wiring.flipped(self.o))

        envelope = parser.header
        asking = Signal()
        resolved = Signal()
        copying = Signal()
        tries = Signal(ARP_TRIES)
        may_ask = Signal(init=1)
        # Two bits tell the three protocols' numbers apart.
        is_arp, is_udp = ~envelope.protocol[0], envelope.protocol[4]
        m.d.sync += [
            framer.kind.arp.eq(asking | is_arp),
            framer.kind.icmp.eq(~asking & ~is_arp & ~is_udp),
            framer.kind.udp.eq(~asking & is_udp),
        ]
        m.d.comb += [
            cache.addresses.eq(self.addresses),
            cache.ticks.eq(self.ticks),
            cache.peer.eq(envelope.peer),
            cache.direct.eq(is_arp | resolved),
            cache.broadcast.eq(asking),
            framer.addresses.eq(self.addresses),
            framer.envelope.eq(envelope),
            framer.asking.eq(asking),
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

        strobes = (copying, framer.start, framer.abandon, parser.done, self.unresolved)
        m.d.sync += [strobe.eq(0) for strobe in strobes]
        with m.If(every(m, self.ticks, ARP_RETRY_TICKS)):
            m.d.sync += may_ask.eq(1)
        with m.FSM():
            with m.State("envelope"):
                # The ports follow the peer's address, and take as long as its lookup does.
                m.d.sync += [each.eq(each.init) for each in (resolved, tries, may_ask)]
                with m.If(parser.valid & ~parser.done):
                    m.next = "resolve"
            with m.State("resolve"):
                m.d.comb += cache.look.eq(1)
                with m.If(ring.room & cache.hit):
                    m.d.sync += [resolved.eq(1), copying.eq(1)]
                    m.next = "payload"
                with m.Elif(may_ask & tries[-1]):
                    m.d.sync += [self.unresolved.eq(1), parser.done.eq(1)]
                    m.next = "envelope"
                with m.Elif(may_ask & ring.room):
                    m.d.sync += [asking.eq(1), framer.start.eq(1)]
                    m.next = "ask"
            with m.State("ask"):
                with m.If(framer.settled):
                    m.d.sync += [asking.eq(0), may_ask.eq(0), tries.eq(Cat(1, tries))]
                    m.next = "resolve"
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
