"""A role's UDP: between envelopes with addresses and headers with node ids."""

from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.fifo import BANK_BYTES, PacketFifo
from hw.headers import Builder, Parser
from hw.pipeline import registered
from hw.stream import SkidBuffer, ends, mid_packet, moves, packet_stream
from shell.net.formats import ENVELOPE, PROTOCOL_UDP
from shell.routing.formats import DATAGRAM, MAX_DATAGRAM_BYTES
from shell.routing.table import ENTRY, find_address, find_node, is_role_port, wire_port

#: A datagram holds the transmitter, so its gaps may add up to this and no more: 262 us.
GAP_CYCLES = 1 << 15
#: A role that sends nothing for this long has paused.
PAUSE_CYCLES = 1 << 8


def _ports(*pulses: str) -> dict[str, Any]:
    streams = {"i": In(packet_stream()), "o": Out(packet_stream())}
    return {**streams, "entry": In(ENTRY), "running": In(1), **dict.fromkeys(pulses, Out(1))}


class DatagramReceiver(wiring.Component):
    """Passes on the datagrams of members, through a buffer of one block RAM.

    It never waits for ``o``: a datagram that does not fit is dropped, as are all while the role is
    not ``running``. A packet takes at most 48 cycles more than its bytes.
    """

    i: Any
    o: Any
    entry: Any
    running: Signal
    heard: Signal
    not_member: Signal
    role_full: Signal

    def __init__(self) -> None:
        super().__init__(_ports("heard", "not_member", "role_full"))

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.parser = parser = Parser(ENVELOPE)
        m.submodules.header = header = Builder(DATAGRAM)
        per_run: Any = ResetInserter(~self.running)
        m.submodules.buffer = buffer = per_run(PacketFifo(BANK_BYTES))
        wiring.connect(m, wiring.flipped(self.i), parser.i)
        wiring.connect(m, buffer.o, wiring.flipped(self.o))

        envelope = parser.header
        asking = Signal()
        copying = Signal()
        spoilt = Signal()
        member = find_address(m, self.entry, asking, envelope.peer)
        allowed = registered(m, is_role_port(envelope.peer_port) & self.entry.open, "allowed")
        m.d.comb += [
            header.i.p.node.eq(member.node),
            header.i.p.peer_port.eq(envelope.peer_port),
            header.i.p.port.eq(envelope.port),
            header.o.ready.eq(1),
            parser.o.ready.eq(copying),
            self.role_full.eq(buffer.discard),
        ]
        strobes = (parser.done, buffer.commit, buffer.discard, self.heard, self.not_member)
        m.d.sync += [strobe.eq(0) for strobe in strobes]
        m.d.sync += [
            buffer.i.valid.eq(header.o.valid | copying & parser.o.valid),
            buffer.i.p.data.eq(Mux(copying, parser.o.p.data, header.o.p.data)),
            buffer.i.p.last.eq(Mux(copying, parser.o.p.last, header.o.p.last & ~parser.more)),
            spoilt.eq(~self.running | spoilt & parser.valid | buffer.i.valid & ~buffer.i.ready),
        ]

        with m.FSM():
            with m.State("envelope"), m.If(parser.valid & ~parser.done):
                m.next = "search"
            with m.State("search"):
                m.d.comb += asking.eq(1)
                with m.If(member.missed | ~allowed):
                    m.d.sync += [self.not_member.eq(1), parser.done.eq(1)]
                    m.next = "envelope"
                with m.Elif(member.found):
                    m.d.comb += header.i.valid.eq(1)
                    m.d.sync += self.heard.eq(1)
                    m.next = "header"
            with m.State("header"), m.If(ends(header.o)):
                m.d.sync += copying.eq(1)
                m.next = "payload"
            with m.State("payload"), m.If(~parser.more & ~buffer.i.valid):
                m.d.sync += [buffer.commit.eq(~spoilt), buffer.discard.eq(spoilt)]
                m.d.sync += [copying.eq(0), parser.done.eq(1)]
                m.next = "envelope"
        return m


class DatagramSender(wiring.Component):
    """Addresses a role's datagrams to members, and drops those for others.

    They wait while the table is closed. There is no buffer: if the role stops ``running`` inside a
    datagram, that is padded until it is too long for a frame, and the transmitter then drops it.
    ``late`` and ``bad_length`` tell of a role that must be stopped so. ``paused`` is set now and
    then while the role sends nothing.
    """

    i: Any
    o: Any
    entry: Any
    running: Signal
    no_route: Signal
    late: Signal
    bad_length: Signal
    paused: Signal

    def __init__(self) -> None:
        super().__init__(_ports("no_route", "late", "bad_length", "paused"))

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        abandoned = Signal()
        per_run: Any = ResetInserter(abandoned)
        m.submodules.parser = parser = per_run(Parser(DATAGRAM))
        m.submodules.envelope = envelope = Builder(ENVELOPE)
        m.submodules.register = register = SkidBuffer()
        wiring.connect(m, register.o, wiring.flipped(self.o))

        header, out = parser.header, register.i
        asking, addressing, copying, empty = (
            Signal(name=name) for name in ("asking", "addressing", "copying", "empty")
        )
        length = Signal(MAX_DATAGRAM_BYTES.bit_length() + 1)
        member = find_node(m, self.entry, asking, header.node)
        m.d.comb += [
            parser.i.payload.eq(self.i.payload),
            parser.i.valid.eq(self.i.valid),
            self.i.ready.eq(parser.i.ready & ~abandoned),
            envelope.i.p.protocol.eq(PROTOCOL_UDP),
            envelope.i.p.peer.eq(member.address),
            envelope.i.p.peer_port.eq(wire_port(header.peer_port)),
            envelope.i.p.port.eq(wire_port(header.port)),
            envelope.i.valid.eq(asking & member.found),
            envelope.o.ready.eq(out.ready),
            parser.o.ready.eq(copying & out.ready),
            out.valid.eq(envelope.o.valid | copying & (abandoned | parser.o.valid)),
            out.p.data.eq(Mux(copying, parser.o.p.data, envelope.o.p.data)),
            out.p.last.eq(
                Mux(copying, Mux(abandoned, length[-1], parser.o.p.last), envelope.o.p.last & empty)
            ),
        ]

        idle = ~asking & ~addressing & ~copying
        m.d.sync += abandoned.eq(~self.running | abandoned & ~idle)
        m.d.sync += [parser.done.eq(0), self.no_route.eq(0)]
        with m.If(idle & parser.valid & ~parser.done & ~parser.short & ~abandoned):
            m.d.sync += [asking.eq(1), empty.eq(~parser.more)]
        with m.If(asking & (member.found | member.missed | abandoned)):
            m.d.sync += [asking.eq(0), addressing.eq(member.found)]
            m.d.sync += [parser.done.eq(member.missed), self.no_route.eq(member.missed)]
        with m.If(ends(envelope.o)):
            m.d.sync += [addressing.eq(0), copying.eq(~empty), parser.done.eq(empty)]
        with m.If(copying & ends(out)):
            m.d.sync += [copying.eq(0), parser.done.eq(1)]

        copied = registered(m, copying & moves(out), "copied")
        with m.If(asking):
            m.d.sync += length.eq(0)
        with m.Elif(copied):
            m.d.sync += length.eq(length + 1)
        too_long = copied & (length & MAX_DATAGRAM_BYTES == MAX_DATAGRAM_BYTES)
        m.d.sync += self.bad_length.eq(~abandoned & (too_long | parser.valid & parser.short))

        m.submodules.gaps = per_run(self._time_gaps())
        return m

    def _time_gaps(self) -> Module:
        m = Module()
        inside = mid_packet(m, self.i)
        was_inside = registered(m, inside, "was_inside")
        starved = registered(m, self.i.ready & ~self.i.valid, "starved")
        waited = Signal(range(GAP_CYCLES + 1))
        with m.If(inside != was_inside):
            m.d.sync += waited.eq(0)
        with m.Elif(starved):
            m.d.sync += waited.eq(waited + 1)
        pause = waited[PAUSE_CYCLES.bit_length() - 1]
        m.d.sync += Cat(self.late, self.paused).eq(
            Cat(was_inside & waited[-1], ~was_inside & pause)
        )
        return m
