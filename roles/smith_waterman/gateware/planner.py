"""What BWA does between two rows, as a pipeline that a cluster's PEs share."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hw.cells.carry import Chains, Choice
from hw.cells.ram import Ram
from hw.logic import differing_nibbles
from hw.pipeline import Pipeline
from roles.smith_waterman.formats import Limits
from roles.smith_waterman.gateware import layouts
from roles.smith_waterman.gateware.layouts import SEAT, TAG_BITS, TURNS


class Planner(wiring.Component):
    """Folds a row's summary into its task's results, and ends the task or orders its next row.

    ``load`` writes the target and header of the task in ``load_seat``; ``i.begin`` then orders
    its row 0. One row a cycle, with a fixed ``latency``.
    """

    weights: Any
    load: Any
    load_seat: Any
    load_tag: Signal
    i: Any
    o: Any

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.latency = Ram.LATENCY + 5 + max(4, limits.scoring["e_del"].width)
        event = {"valid": 1, "begin": 1, "seat": SEAT}
        verdict = {"done": 1, "tag": TAG_BITS, "result": limits.result}
        super().__init__(
            {
                "weights": In(layouts.weights(limits)),
                "load": In(layouts.load(limits)),
                "load_seat": In(SEAT),
                "load_tag": In(TAG_BITS),
                "i": In(StructLayout({**event, "summary": layouts.summary(limits)})),
                "o": Out(StructLayout({**event, **verdict, "sweep": layouts.sweep(limits)})),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        limits, load = self.limits, self.load
        m.submodules.tasks = tasks = Ram(layouts.header(limits), SEAT.size)
        m.submodules.states = states = Ram(layouts.progress(limits), SEAT.size)
        m.submodules.targets = targets = Ram(layouts.GROUP, SEAT.size + len(load.index))
        header = Cat(load.task.qlen, load.task.tlen, load.task.w, self.load_tag)
        m.d.comb += [
            tasks.write(self.load_seat, header, load.header),
            targets.write(Cat(load.index, self.load_seat), load.group, load.target),
            tasks.read_address.eq(self.i.seat),
            states.read_address.eq(self.i.seat),
        ]

        row = Pipeline(m, **_fields(self.i), **_fields(self.i.summary, but="valid"))
        row.skip(Ram.LATENCY)
        state = states.read_data
        row.step(**_fields(tasks.read_data), **_fields(state), **_fields(state.result))

        base = row.fork()
        m.d.comb += targets.read_address.eq(Cat(base.row[2:], base.seat))
        base.skip(Ram.LATENCY)
        base.step(base=targets.read_data[base.row[:2]])

        chains = Chains(m)
        row.put(drift=chains.subtract(row.peak_column, row.row, signed(limits.row_bits + 1)))
        row.join(
            base,
            self._results(chains, row.fork()),
            self._z_drop(chains, row.fork()),
            self._band(chains, row.fork()),
        )

        start = {name: 0 for name, _ in limits.result} | {"gscore": -1}
        row.step(
            done=~row.begin & (row.spent | row.settled | row.dropped),
            row=Mux(row.begin, 0, row.next_row),
            **{name: Mux(row.begin, value, getattr(row, name)) for name, value in start.items()},
        )
        assert row.stage == self.latency
        # Only one task is between its load and its row 0 at a time, so one register holds h0.
        h0 = Signal.like(load.task.h0, reset_less=True)
        with m.If(load.header):
            m.d.sync += h0.eq(load.task.h0)
        row.put(seed=row.begin, h0=h0)
        o = self.o
        m.d.comb += [
            *(o[name].eq(getattr(row, name)) for name in ("valid", "begin", "seat", "done", "tag")),
            *(o.result[name].eq(getattr(row, name)) for name in start),
            *(o.sweep[name].eq(getattr(row, name)) for name, _ in o.sweep.shape()),
            states.write(row.seat, Cat(row.row, row.seed, row.full, o.result), row.valid),
        ]
        return m

    def _results(self, chains: Chains, row: Pipeline) -> Pipeline:
        """The six results so far, and whether they are ``settled``.

        Row 0 peaks at ``h0`` in column 0, which gives ``score`` its first value.
        """
        row.step(
            best=chains.greater(row.peak, row.score),  # ties go to the first row
            best_at_end=chains.at_least(row.final, row.gscore),  # ties go to the last
            at_end=row.full & ~row.seed,
        )
        to_end = row.at_end & row.best_at_end
        row.step(
            score=Mux(row.best, row.peak, row.score),
            qle=Mux(row.best, row.peak_column, row.qle),
            tle=Mux(row.best, row.row, row.tle),
            gscore=Mux(to_end, row.final, row.gscore),
            gtle=Mux(to_end, row.row, row.gtle),
            off=chains.magnitude(row.drift),
        )
        row.step(
            further=chains.greater(row.off, row.max_off),
            out_of_reach=chains.greater(row.gscore, row.promise),
        )
        # Every later cell descends from this row, if it runs to the query's end, and gains at most
        # ``match`` a column. If none can reach gscore, which is at most score, nothing changes.
        row.step(
            max_off=Mux(row.best & row.further, row.off, row.max_off),
            settled=row.at_end & row.out_of_reach,
        )
        return row

    def _z_drop(self, chains: Chains, row: Pipeline) -> Pipeline:
        """Whether the task is ``spent``, or has ``dropped`` too far below its best score."""
        limits, weights = self.limits, self.weights
        wide = signed(max(limits.score_bits, limits.row_bits) + 3)
        row.step(
            best_drift=chains.subtract(row.qle, row.tle, row.drift.shape()),
            rise=chains.subtract(row.peak, row.score, signed(limits.score_bits + 1)),
            dead=row.peak == 0,
            unlike=differing_nibbles(row.row, row.tlen),
        )
        row.step(
            skew=chains.subtract(row.drift, row.best_drift, signed(limits.row_bits + 2)),
            spent=row.dead | ~row.unlike.any(),
            slack=chains.add(row.rise, weights.zdrop, signed(limits.score_bits + 2)),
        )
        row.step(
            gap=chains.magnitude(row.skew),
            extension=Mux(row.skew[-1], weights.e_del, weights.e_ins),
        )
        # The sign of slack + gap * extension, by long multiplication that drops the low bits.
        for bit in range(len(weights.e_del)):
            partial = Choice(row.extension[bit], row.gap, 0)
            row.step(slack=chains.add(partial, row.slack, wide).shift_right(1))
        row.put(dropped=row.slack[-1])
        return row

    def _band(self, chains: Chains, row: Pipeline) -> Pipeline:
        """The next row's sweep: from the first live cell to two past the last, within the band."""
        column, rows = self.limits.column_bits, self.limits.row_bits
        row.step(
            next_row=chains.add(row.row, 1, rows),
            left=chains.subtract(row.row, row.w, signed(rows + 1)),
            reach=chains.add(row.last_live, 2, column + 1),
        )
        row.step(
            right=chains.add(row.next_row, row.w, rows + 1),
            passed=chains.at_least(row.left, row.first_live),
            left_matrix=row.left.any() & ~row.begin,
            overshoots=chains.greater(row.reach, row.qlen),
        )
        clipped = row.passed & row.left_matrix
        row.step(
            clipped=clipped,
            start=Mux(row.begin, 0, Mux(clipped, row.left[:column], row.first_live)),
            end=Mux(row.begin | row.seed | row.overshoots, row.qlen, row.reach[:column]),
        )
        row.step(end=chains.min(row.end, Cat(row.right, row.begin))[:column])
        row.step(
            span=chains.subtract(row.end, row.start, column),
            brake=chains.subtract(row.end, 3, column),
            full=row.end == row.qlen,
            margin=(row.start == 0) & ~row.begin,
        )
        lead_bits = (TURNS - 1).bit_length()
        short = row.span[lead_bits:] == 0
        row.step(short=short, lead=Mux(short, ~row.span[:lead_bits], 0))
        back = Mux(row.short, -TURNS, -1)
        row.step(origin=chains.add(Choice(row.short, row.end, row.start), back, column))
        return row


def _fields(view: Any, but: str = "") -> dict[str, Any]:
    return {name: view[name] for name, _ in view.shape() if name != but}
