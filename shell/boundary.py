"""The clock crossing between the shell and the role, and the role's reset."""

from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, ResetSignal, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from hw.crossing import CrossingFifo
from hw.stream import SkidBuffer
from shell.role import role_signature, stream_pairs

#: The least length of a role's reset, in its own cycles.
RESET_CYCLES = 64


class Boundary(wiring.Component):
    """Makes the role on ``far``, in the domain ``role``, appear as ``near``, in ``sync``.

    A pulse on ``restart``, like the shell's reset, resets the role and drops every byte taken until
    then. Nothing moves until the role's clock has seen that through, nor while ``isolate`` is set;
    ``running`` tells when streams move. Near ``registers`` have a four-phase handshake: ``ready``
    and ``value`` stay until ``valid`` falls. All the role's inputs come from registers, and its
    outputs reach one within two LUTs. Latency about 6 each way.
    """

    near: Any
    far: Any
    restart: Signal
    isolate: Signal
    running: Signal
    role_reset: Signal

    def __init__(self, *, udp: bool = False, tcp: bool = False) -> None:
        self._pairs = stream_pairs(udp=udp, tcp=tcp)
        role = role_signature(udp=udp, tcp=tcp)
        controls = {"restart": In(1), "isolate": In(1), "running": Out(1)}
        super().__init__(
            {"near": Out(role), "far": In(role), **controls, "role_reset": Out(1, init=1)}
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        # The role's reset comes from here, whatever the reset of the domain ``role`` does.
        m.domains.free = ClockDomain(local=True, reset_less=True)
        m.domains.held = ClockDomain(local=True)
        m.d.comb += [ClockSignal(name).eq(ClockSignal("role")) for name in ("free", "held")]
        m.d.comb += ResetSignal("held").eq(self.role_reset)

        # A four-phase handshake. The shell's ends of the FIFOs are cleared only while the role's
        # are, so neither side acts on a pointer that jumps.
        ask = Signal(init=1)
        asked = Signal()
        confirmed = Signal()
        clearing = Signal(init=1)
        cycles = Signal(range(RESET_CYCLES + 1))
        m.submodules.ask = FFSynchronizer(ask, asked, o_domain="free", init=1)
        m.submodules.confirm = FFSynchronizer(cycles[-1], confirmed)
        m.d.sync += ask.eq((ask | self.restart) & ~confirmed)
        m.d.sync += self.running.eq(~ask & ~self.restart & ~confirmed & ~self.isolate)
        m.d.free += [clearing.eq(asked | clearing & ~cycles[-1]), self.role_reset.eq(clearing)]
        with m.If(~clearing):
            m.d.free += cycles.eq(0)
        with m.Else():
            m.d.free += cycles.eq(cycles + ~cycles[-1])

        for inward, outward in self._pairs.items():
            self._to_role(m, inward, confirmed)
            self._from_role(m, outward, confirmed)
        self._carry_levels(m)
        self._carry_registers(m)
        return m

    def _to_role(self, m: Module, name: str, confirmed: Signal) -> None:
        m.submodules[name] = fifo = CrossingFifo("sync", "free")
        m.submodules[f"{name}_register"] = register = DomainRenamer("held")(SkidBuffer())
        near = getattr(self.near, name)
        wiring.connect(m, fifo.o, register.i)
        wiring.connect(m, register.o, wiring.flipped(getattr(self.far, name)))
        m.d.comb += [
            fifo.i_clear.eq(confirmed),
            fifo.o_clear.eq(self.role_reset),
            fifo.i.payload.eq(near.payload),
            fifo.i.valid.eq(near.valid & self.running),
            near.ready.eq(fifo.i.ready & self.running),
        ]

    def _from_role(self, m: Module, name: str, confirmed: Signal) -> None:
        m.submodules[name] = fifo = CrossingFifo("free", "sync")
        near = getattr(self.near, name)
        wiring.connect(m, wiring.flipped(getattr(self.far, name)), fifo.i)
        m.d.comb += [
            fifo.i_clear.eq(self.role_reset),
            fifo.o_clear.eq(confirmed),
            near.payload.eq(fifo.o.payload),
            near.valid.eq(fifo.o.valid & self.running),
            fifo.o.ready.eq(near.ready),
        ]

    def _carry_levels(self, m: Module) -> None:
        """A token circles between the clocks, so ``node_id`` is never seen half changed."""
        sent, arrived, returned, back = (
            Signal(name=name, reset_less=True) for name in ("sent", "arrived", "returned", "back")
        )
        m.submodules.token_out = FFSynchronizer(sent, arrived, o_domain="free")
        m.submodules.token_back = FFSynchronizer(returned, back)
        near, far = (Cat(side.node_id, side.start) for side in (self.near, self.far))
        steady = Signal(len(near), reset_less=True)
        with m.If(back == sent):
            m.d.sync += [steady.eq(near), sent.eq(~sent)]
        seen, fresh = Signal(), Signal()
        m.d.free += [seen.eq(arrived), fresh.eq(arrived != seen), returned.eq(seen)]
        with m.If(fresh):
            m.d.free += far.eq(steady)

        busy = Signal()
        m.d.free += busy.eq(self.far.busy)
        m.submodules.busy = FFSynchronizer(busy, self.near.busy)

    def _carry_registers(self, m: Module) -> None:
        near, far = self.near.registers, self.far.registers
        wanted = Signal()
        done = Signal()
        m.submodules.wanted = FFSynchronizer(near.valid, wanted, o_domain="free")
        m.submodules.done = FFSynchronizer(done, near.ready)
        answered = far.valid & far.ready
        m.d.held += far.valid.eq(wanted & ~done & ~answered)
        m.d.free += done.eq(wanted & (done | answered))
        m.d.free += [getattr(far, n).eq(getattr(near, n)) for n in ("write", "address", "data")]
        value = Signal.like(far.value, name="value")
        with m.If(far.valid):
            m.d.free += value.eq(far.value)
        m.d.sync += near.value.eq(value)
