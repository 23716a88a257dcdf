"""Hands each UDP datagram to the part of the shell that owns its port."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from hw.pipeline import registered
from hw.stream import BYTE_BEAT, SkidBuffer, ends, mid_packet, moves, packet_stream
from shell import discovery
from shell.net.formats import BROADCAST, ENVELOPE
from shell.routing.table import is_role_port
from shell.timers import TICK_BITS, every

DHCP_CLIENT_PORT = 68
#: Management reads slowly, and all other traffic waits behind it. So it is offered this many
#: datagrams in this many ticks, and each for this many cycles.
RATION, RATION_TICKS, OFFER_CYCLES = 8, 16, 4096
GRACE_CYCLES = 64
_OWNERS = ("jobs", "nodes", "management")
_ADDRESSED = data.StructLayout({"beat": BYTE_BEAT, **dict.fromkeys(_OWNERS, 1)})


class Dispatcher(wiring.Component):
    """Passes packets in envelopes to ``management``, to ``nodes`` if there are any, or to ``jobs``.

    Broadcasts go to management or are dropped, with a pulse on ``other_port``. Management may see
    a packet withdrawn before its first byte, and has then lost it; ``offered`` falls
    ``GRACE_CYCLES`` before that. Packets wait for ``enable``.
    Latency 12; one byte a cycle, and 11 idle cycles between packets.
    """

    i: Any
    jobs: Any
    nodes: Any
    management: Any
    ticks: Signal
    enable: Signal
    offered: Signal
    other_port: Signal

    def __init__(self, *, nodes: bool = True) -> None:
        self.has_nodes = nodes
        owners = dict.fromkeys(_OWNERS, Out(packet_stream()))
        inputs = {"i": In(packet_stream()), "ticks": In(TICK_BITS), "enable": In(1, init=1)}
        super().__init__({**inputs, **owners, "offered": Out(1), "other_port": Out(1)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.register = register = SkidBuffer(_ADDRESSED)
        # The port is the envelope's last field, so packets pass through a window of that length.
        window = Signal(8 * ENVELOPE.size, reset_less=True)
        lasts, filled = (Signal(ENVELOPE.size, name=name) for name in ("lasts", "filled"))
        envelope = ENVELOPE.layout(window)
        filling = ~filled[-1]
        judged, draining, ended = (Signal(name=name) for name in ("judged", "draining", "ended"))
        m.d.comb += [
            self.i.ready.eq(filling | draining & ~ended & register.i.ready),
            register.i.valid.eq(draining & (ended | self.i.valid)),
            register.i.p.beat.eq(Cat(envelope.protocol, lasts[-1])),
        ]
        with m.If(filling & self.i.valid | moves(register.i)):
            m.d.sync += [window.eq(Cat(self.i.p.data, window)), filled.eq(Cat(1, filled))]
            m.d.sync += [lasts.eq(Cat(self.i.p.last, lasts)), ended.eq(ended | self.i.p.last)]

        managed = registered(m, envelope.port.matches(DHCP_CLIENT_PORT, discovery.PORT), "managed")
        for_role = registered(m, is_role_port(envelope.port) & self.has_nodes, "for_role")
        broadcast = (envelope.protocol & BROADCAST).any()
        served = Signal(RATION)
        m.d.sync += judged.eq(self.enable & filled[-1] & ~judged & ~draining)
        m.d.sync += self.other_port.eq(0)
        with m.If(judged):
            m.d.sync += [
                draining.eq(1),
                register.i.p.management.eq(managed & ~served[-1]),
                register.i.p.nodes.eq(for_role & ~broadcast),
                register.i.p.jobs.eq(~managed & ~for_role & ~broadcast),
                self.other_port.eq(broadcast & ~managed),
            ]
            with m.If(managed):
                m.d.sync += served.eq(Cat(1, served))
        with m.If(every(m, self.ticks, RATION_TICKS)):
            m.d.sync += served.eq(0)
        with m.If(moves(register.i) & lasts[-1]):
            m.d.sync += [draining.eq(0), ended.eq(0), filled.eq(0)]

        out = register.o
        waited = Signal(range(OFFER_CYCLES + 1))
        given_up = Signal()
        owners = {name: out.p[name] for name in _OWNERS}
        owners["management"] &= ~given_up
        for name, owns in owners.items():
            port = getattr(self, name)
            m.d.comb += [port.payload.eq(out.p.beat), port.valid.eq(out.valid & owns)]
        m.d.comb += out.ready.eq(
            ~Cat(owns & ~getattr(self, name).ready for name, owns in owners.items()).any()
        )
        # Once management has begun a packet it reads all of it.
        waiting = self.management.valid & ~self.management.ready & ~mid_packet(m, self.management)
        over = registered(m, ends(self.management), "over") | given_up & out.valid & out.p.beat.last
        with m.If(over):
            m.d.sync += [waited.eq(0), given_up.eq(0)]
        with m.Elif(waiting):
            m.d.sync += waited.eq(waited + 1)
            m.d.sync += given_up.eq(waited[-1] & (waited & GRACE_CYCLES).any())
        m.d.sync += self.offered.eq(self.management.valid & ~waited[-1])
        return m
