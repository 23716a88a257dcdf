"""The processing element: a cell of the matrix every cycle."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hw.cells.carry import Chains, Choice
from hw.cells.ram import Ram
from hw.pipeline import Pipeline, equal_later, registered
from roles.smith_waterman.formats import Limits
from roles.smith_waterman.gateware import layouts


class ProcessingElement(wiring.Component):
    """Sweeps rows of its tasks, back to back, and sums each one up.

    It holds each context's query and latest row, and knows nothing else about a task. A row takes
    a cycle a cell and at least ``TURNS`` cycles, so each ``summary`` stands for at least that
    long; ``collect`` marks it as read. Latency 10, from a row's last cycle to its summary.
    """

    weights: Any
    query_write: Any
    i: Any
    summary: Any
    collect: Signal

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        write = {
            "enable": 1,
            "context": range(layouts.CONTEXTS),
            "index": limits.column_bits - 2,
            "group": layouts.GROUP,
        }
        order = {"context": range(layouts.CONTEXTS), "sweep": layouts.sweep(limits)}
        super().__init__(
            {
                "weights": In(layouts.weights(limits)),
                "query_write": In(StructLayout(write)),
                "i": In(stream.Signature(StructLayout(order))),
                "summary": Out(layouts.summary(limits)),
                "collect": In(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        cell = self._sweep(m)

        write = self.query_write
        m.submodules.row = row = Ram(layouts.cell(self.limits), len(cell.address))
        m.submodules.query = query = Ram(layouts.GROUP, len(cell.address) - 2)
        m.d.comb += [
            query.write(Cat(write.index, write.context), write.group, write.enable),
            query.read_address.eq(cell.address[2:]),
            row.read_address.eq(cell.address),
        ]
        cell.step(active=cell.active, breaks=cell.last | ~cell.active, last=cell.last)
        cell.put(first=cell.preceding("breaks"))
        cell.step(
            no_diagonal=cell.seed | cell.breaks,
            no_e=cell.seed | cell.first & cell.clipped,
        )
        cell.put(above=row.read_data, group=query.read_data)

        self._match(m, cell)
        self._gaps(m, cell)
        m.d.comb += row.write(cell.address, Cat(cell.h, cell.e), cell.active)
        self._sum_up(m, cell)
        return m

    def _sweep(self, m: Module) -> Pipeline:
        """Step through the columns of one row after another."""
        waiting: Any = Signal(self.i.p.shape(), reset_less=True)
        current: Any = Signal(self.i.p.shape(), reset_less=True)
        column = Signal(self.limits.column_bits, reset_less=True)
        lead = Signal(range(layouts.TURNS), reset_less=True)
        vacant, turning = Signal(init=1), Signal(init=1)
        running, braking = Signal(reset_less=True), Signal(reset_less=True)

        m.d.comb += self.i.ready.eq(vacant)
        m.d.sync += vacant.eq(Mux(vacant, ~self.i.valid, turning))
        with m.If(vacant):
            m.d.sync += waiting.eq(self.i.p)

        m.d.sync += [
            column.eq(Chains(m).add(Choice(turning, waiting.sweep.origin, column), 1, len(column))),
            braking.eq(equal_later(m, column, current.sweep.brake) & ~registered(m, turning)),
            turning.eq(Mux(turning, vacant, braking)),
            running.eq(~turning | ~vacant),
            lead.eq(Mux(turning, waiting.sweep.lead, _count_down(lead))),
        ]
        with m.If(turning):
            m.d.sync += current.eq(waiting)

        return Pipeline(
            m,
            address=Cat(column, current.context),
            active=running & (lead == 0),
            last=running & turning,
            **{name: current.sweep[name] for name in ("base", "seed", "h0", "clipped", "margin")},
        )

    def _match(self, m: Module, cell: Pipeline) -> None:
        """M, the score of arriving on the diagonal. Each cell works it out for the next one."""
        weights = self.weights
        cell.step(
            diagonal=Mux(cell.no_diagonal, 0, cell.above.h),
            e=Mux(cell.no_e, 0, cell.above.e),
            query_base=cell.group[cell.address[:2]],
        )
        cell.step(
            alive=cell.diagonal.any(),  # a zero diagonal never restarts
            same=cell.query_base.code == cell.base.code,
            unknown=cell.query_base.is_n | cell.base.is_n,
        )
        gain = Mux(cell.unknown, weights.ambig, Mux(cell.same, weights.match, weights.mismatch))
        cell.step(gain=Mux(cell.alive, gain, 0), corner=cell.breaks & cell.following("seed"))

        match = Signal(signed(self.limits.score_bits + 1), reset_less=True)
        origin = Choice(cell.corner, cell.following("h0"), cell.diagonal)
        m.d.sync += match.eq(Chains(m).add(origin, cell.gain, match.shape()))
        cell.put(match=match)

    def _gaps(self, m: Module, cell: Pipeline) -> None:
        """E, F and H. Gaps open from M, not from H."""
        chains, weights, bits = Chains(m), self.weights, self.limits.score_bits
        score = signed(bits + 1)
        cell.step(
            deletion=chains.subtract(cell.match, weights.o_del, score),
            insertion=chains.subtract(cell.match, weights.o_ins, score),
            h=chains.max(cell.match, cell.e)[:bits],
        )

        # F needs no floor: E is never negative, so a negative F never wins.
        f = Signal(score, reset_less=True)
        f_next = chains.subtract(chains.larger(cell.insertion, f), weights.e_ins, score)
        m.d.sync += f.eq(Mux(cell.breaks, 0, f_next))
        cell.step(
            e=chains.subtract(chains.larger(cell.deletion, cell.e), weights.e_del, score),
            h=chains.max(f, cell.h)[:bits],
            outside=cell.first & cell.margin,
        )
        cell.step(
            e=Mux(cell.e[-1], 0, cell.e[:bits]),
            live=cell.h.any(),
            candidate=Mux(cell.outside, 0, cell.h),
        )

    def _sum_up(self, m: Module, cell: Pipeline) -> None:
        chains = Chains(m)
        row: Any = Signal(self.summary.shape(), reset_less=True)
        column, context = cell.address[: len(row.peak_column)], cell.address[-len(row.context) :]

        def or_first(score: Any, so_far: Any) -> tuple[Any, Any]:
            """Operands whose comparison a row's first cell always wins."""
            return Cat(score, cell.first), Cat(so_far, Const(0, 1))

        with m.If(chains.at_least(*or_first(cell.candidate, row.peak))):  # ties go to the last
            m.d.sync += [row.peak.eq(cell.candidate), row.peak_column.eq(column)]

        seen_live = Signal(reset_less=True)
        m.d.sync += seen_live.eq(~cell.breaks & (seen_live | cell.live))
        with m.If(~seen_live):
            m.d.sync += row.first_live.eq(column)
        with m.If(cell.live):
            m.d.sync += row.last_live.eq(column)
        m.d.sync += [row.valid.eq(cell.last), row.context.eq(context), row.final.eq(cell.h)]
        cell.skip(1)

        # Horner's rule, a stage late, so that the last cell is not yet in it when the row is held.
        takes_over = chains.greater(*or_first(row.final, row.promise))
        promise = Choice(takes_over, row.final, row.promise)
        m.d.sync += row.promise.eq(chains.add(promise, self.weights.match, len(row.promise)))

        held: Any = Signal.like(row)
        with m.If(row.valid):
            m.d.sync += held.eq(row)
        with m.Elif(self.collect):
            m.d.sync += held.valid.eq(0)
        m.d.comb += self.summary.eq(held)


def _count_down(count: Signal) -> Any:
    """``max(count - 1, 0)`` in plain logic, which for three bits is smaller than a carry chain."""
    borrows = Cat(~count[:n].any() for n in range(len(count)))
    return Mux(count.any(), count ^ borrows, 0)
