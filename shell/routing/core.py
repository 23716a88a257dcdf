"""The routing core: the table, and the ports that a role asks for."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.stream import packet_stream
from shell.decoupler import persists
from shell.net.formats import flags
from shell.role import FAULTS
from shell.routing.connections import ENGINE, Connections
from shell.routing.datagrams import DatagramReceiver, DatagramSender
from shell.routing.table import UPDATE, Table
from shell.timers import TICK_BITS

EVENTS = flags("not_member", "role_full", "no_route")
#: UDP has no brake of its own, so a role that never pauses must hear from a member this often.
FEEDBACK_TICKS = 1024


class RoutingCore(wiring.Component):
    """Stands between the network and a role's ``udp_`` and ``tcp_`` streams, and hides addresses.

    ``received`` and ``send`` carry datagrams in envelopes, and ``engine`` goes to the TCP engine.
    ``accused`` pulses when the role should be cut off.
    """

    update: Any
    accused: Any
    events: Any
    received: Any
    send: Any
    udp_in: Any
    udp_out: Any
    engine: Any
    tcp_in: Any
    tcp_out: Any
    ticks: Signal
    running: Signal

    def __init__(self, *, udp: bool = True, tcp: bool = True) -> None:
        self.udp, self.tcp = udp, tcp
        takes, gives = In(packet_stream()), Out(packet_stream())
        members = {"update": In(UPDATE), "ticks": In(TICK_BITS), "running": In(1)}
        if udp:
            members |= {"received": takes, "udp_in": gives, "udp_out": takes, "send": gives}
        if tcp:
            members |= {"engine": In(ENGINE), "tcp_in": gives, "tcp_out": takes}
        super().__init__({**members, "accused": Out(FAULTS), "events": Out(EVENTS)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.table = table = Table()
        wiring.connect(m, wiring.flipped(self.update), table.update)
        parts: list[Any] = []

        def add(name: str, part: Any, source: Any, sink: Any) -> Any:
            m.submodules[name] = part
            m.d.comb += [part.entry.eq(table.entry), part.running.eq(self.running)]
            wiring.connect(m, wiring.flipped(source), part.i)
            wiring.connect(m, part.o, wiring.flipped(sink))
            parts.append(part)
            return part

        def any_part(name: str) -> Any:
            return Cat(getattr(part, name) for part in parts if hasattr(part, name)).any()

        if self.udp:
            receiver = add("receiver", DatagramReceiver(), self.received, self.udp_in)
            sender = add("sender", DatagramSender(), self.udp_out, self.send)
            unchecked = self.running & table.entry.open & ~sender.paused & ~receiver.heard
            m.d.comb += [
                self.accused.role_flooded.eq(persists(m, unchecked, self.ticks, FEEDBACK_TICKS)),
                self.accused.role_truncated.eq(sender.late),
            ]
        if self.tcp:
            connections = add("connections", Connections(), self.tcp_out, self.tcp_in)
            wiring.connect(m, wiring.flipped(self.engine), connections.engine)
        m.d.comb += self.accused.role_bad_length.eq(any_part("bad_length"))
        m.d.comb += [self.events[name].eq(any_part(name)) for name in EVENTS.members]
        return m
