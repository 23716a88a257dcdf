"""The clock crossing between the shell and the role, and the role's reset."""

from typing import Any

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, ResetSignal, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from hw.crossing import CrossingFifo
from hw.stream import SkidBuffer, packet_stream

#: The least length of a role's reset, in its own cycles.
RESET_CYCLES = 64
ROLE_SIDE = {
    "request": Out(packet_stream()),
    "reply": In(packet_stream()),
    "role_reset": Out(1, init=1),
}


class Boundary(wiring.Component):
    """Carries ``i`` to ``request`` and ``reply`` to ``o``, to and from the domain ``role``.

    A pulse on ``restart``, like the shell's reset, resets the role and drops every byte taken until
    then. Nothing moves until the role's clock has seen that through. All the role's inputs come
    from registers, and its outputs reach one within two LUTs. Latency about 6 each way.
    """

    i: Any
    o: Any
    request: Any
    reply: Any
    restart: Signal
    role_reset: Signal

    def __init__(self) -> None:
        shell_side = {"i": In(packet_stream()), "o": Out(packet_stream()), "restart": In(1)}
        super().__init__({**shell_side, **ROLE_SIDE})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        # The role's reset comes from here, whatever the reset of the domain ``role`` does.
        m.domains.free = ClockDomain(local=True, reset_less=True)
        m.domains.held = ClockDomain(local=True)
        m.d.comb += [ClockSignal(name).eq(ClockSignal("role")) for name in ("free", "held")]
        m.submodules.requests = requests = CrossingFifo("sync", "free")
        m.submodules.replies = replies = CrossingFifo("free", "sync")
        m.submodules.register = register = DomainRenamer("held")(SkidBuffer())

        # A four-phase handshake. The shell's ends of the FIFOs are cleared only while the role's
        # are, so neither side acts on a pointer that jumps.
        ask = Signal(init=1)
        asked = Signal()
        confirmed = Signal()
        clearing = Signal(init=1)
        running = Signal()
        cycles = Signal(range(RESET_CYCLES + 1))
        m.submodules.ask = FFSynchronizer(ask, asked, o_domain="free", init=1)
        m.submodules.confirm = FFSynchronizer(cycles[-1], confirmed)
        m.d.sync += ask.eq((ask | self.restart) & ~confirmed)
        m.d.sync += running.eq(~ask & ~self.restart & ~confirmed)
        m.d.free += [clearing.eq(asked | clearing & ~cycles[-1]), self.role_reset.eq(clearing)]
        with m.If(~clearing):
            m.d.free += cycles.eq(0)
        with m.Else():
            m.d.free += cycles.eq(cycles + ~cycles[-1])

        wiring.connect(m, requests.o, register.i)
        wiring.connect(m, register.o, wiring.flipped(self.request))
        wiring.connect(m, wiring.flipped(self.reply), replies.i)
        m.d.comb += [
            ResetSignal("held").eq(self.role_reset),
            requests.i_clear.eq(confirmed),
            replies.o_clear.eq(confirmed),
            requests.o_clear.eq(self.role_reset),
            replies.i_clear.eq(self.role_reset),
            requests.i.payload.eq(self.i.payload),
            requests.i.valid.eq(self.i.valid & running),
            self.i.ready.eq(requests.i.ready & running),
            self.o.payload.eq(replies.o.payload),
            self.o.valid.eq(replies.o.valid & running),
            replies.o.ready.eq(self.o.ready),
        ]
        return m
