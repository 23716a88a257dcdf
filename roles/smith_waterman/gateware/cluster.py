"""A few PEs, and the planner and scheduler that they share."""

from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.cells.carry import Chains
from hw.logic import one_of
from hw.pipeline import Pipeline, registered
from hw.slice import HalfRateSlice
from hw.stream import BYTE_BEAT, packet_stream
from roles.smith_waterman.formats import Limits, record_bytes
from roles.smith_waterman.gateware import layouts
from roles.smith_waterman.gateware.layouts import SEAT, TAG_BITS, TURNS
from roles.smith_waterman.gateware.pe import ProcessingElement
from roles.smith_waterman.gateware.planner import Planner
from roles.smith_waterman.gateware.ring import Ring
from roles.smith_waterman.gateware.scheduler import Scheduler


class Cluster(wiring.Component):
    """Runs the tasks that are loaded into it, and gives their results in order, a packet each.

    Each pulse on ``vacancy`` allows one more task to be loaded.
    """

    weights: Any
    load: Any
    vacancy: Signal
    o: Any

    def __init__(self, limits: Limits, pes: int) -> None:
        if not 1 <= pes <= TURNS:
            raise ValueError(f"pes must be from 1 to {TURNS}, not {pes}")
        self.limits = limits
        self.pes = [ProcessingElement(limits) for _ in range(pes)]
        self.planner = Planner(limits)
        self.scheduler = Scheduler(limits, pes)
        self.results = Ring(layouts.outcome(limits), TAG_BITS)
        self._turn = Signal(range(TURNS), reset_less=True)
        self._phase = Signal(TURNS, init=1, reset_less=True)
        super().__init__(
            {
                "weights": In(layouts.weights(limits)),
                "load": In(layouts.load(limits)),
                "vacancy": Out(1),
                "o": Out(packet_stream()),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.planner = planner = self.planner
        m.submodules.scheduler = scheduler = self.scheduler
        m.submodules.results = self.results
        m.d.sync += [self._turn.eq(self._turn + 1), self._phase.eq(self._phase.rotate_left(1))]

        weights = registered(m, self.weights)
        m.d.comb += [planner.weights.eq(weights), scheduler.turn.eq(self._turn)]
        for n, pe in enumerate(self.pes):
            m.submodules[f"pe{n}"] = pe
            m.d.comb += [
                pe.weights.eq(weights),
                pe.i.valid.eq(scheduler.order.valid & self._at(n, Scheduler.ORDER_STAGE)),
                pe.i.p.context.eq(scheduler.order.context),
                pe.i.p.sweep.eq(scheduler.order.sweep),
                scheduler.accepted[n].eq(registered(m, pe.i.valid & pe.i.ready)),
            ]
        m.d.comb += [
            scheduler.update[name].eq(planner.o[name]) for name, _ in scheduler.update.shape()
        ]

        self._admit(m, self._gather(m))
        self._send_results(m)
        return m

    def _at(self, pe: int, stage: int) -> Value:
        """Whether that PE's book is in that stage of the scheduler's loop."""
        return self._phase[(pe + stage) % TURNS]

    def _gather(self, m: Module) -> Pipeline:
        """Each PE's summary in turn, timed so that the planner's verdict meets the PE's book."""
        stage = Scheduler.UPDATE_STAGE - self.planner.latency - 3
        offers = []
        for n, pe in enumerate(self.pes):
            m.d.comb += pe.collect.eq(self._at(n, stage))
            offers.append((pe.collect, pe.summary))
        pairs = {f"pair{n}": one_of(offers[n : n + 2]) for n in range(0, len(offers), 2)}
        turn = Pipeline(m)
        turn.step(**pairs, pe=(self._turn - stage % TURNS)[: len(self._turn)])
        summary = reduce(or_, (getattr(turn, pair) for pair in pairs))
        turn.put(summary=layouts.summary(self.limits)(summary))
        return turn

    def _admit(self, m: Module, turn: Pipeline) -> None:
        """Find a free seat, load a task into it, and begin it on a turn that has no summary."""
        planner, results, free = self.planner, self.results, self.scheduler.free
        seat = Signal(SEAT, reset_less=True)
        tag = Signal.like(results.tail)

        load = registered(m, self.load)
        m.d.comb += [planner.load.eq(load), planner.load_seat.eq(seat), planner.load_tag.eq(tag)]
        step = registered(m, load)
        for n, pe in enumerate(self.pes):
            enable = registered(m, load.query & (seat.pe == n))
            write = pe.query_write
            m.d.comb += [
                write.enable.eq(enable),
                write.context.eq(seat.context),
                write.index.eq(step.index),
                write.group.eq(step.group),
            ]

        turn.step(summary=turn.summary, newcomer=turn.pe == seat.pe)
        begin = Signal()
        m.d.sync += self.vacancy.eq(0)
        with m.FSM():
            with m.State("seek"):
                m.d.sync += seat.eq(free.seat)
                with m.If(free.valid):
                    m.next = "offer"
            with m.State("offer"):
                with m.If(~results.full):
                    m.d.sync += self.vacancy.eq(1)
                    m.next = "load"
            with m.State("load"):
                with m.If(load.header):
                    m.next = "begin"
            with m.State("begin"):
                with m.If(turn.newcomer & ~turn.summary.valid):
                    m.d.comb += begin.eq(1)
                    m.next = "plan"
            with m.State("plan"):
                with m.If(planner.o.begin):
                    m.d.sync += results.tail.eq(tag)
                    m.next = "seek"
        with m.If(step.header):
            m.d.sync += tag.eq(Chains(m).add(tag, 1, len(tag)))

        turn.step(
            valid=turn.summary.valid | begin,
            begin=begin,
            context=Mux(turn.summary.valid, turn.summary.context, seat.context),
        )
        m.d.comb += planner.i.eq(Cat(turn.valid, turn.begin, turn.context, turn.pe, turn.summary))

    def _send_results(self, m: Module) -> None:
        """A task's entry in the ring is marked as not done when it begins, and filled later."""
        verdict, oldest = self.planner.o, self.results.o
        write = verdict.begin | verdict.valid & verdict.done
        m.d.comb += self.results.ram.write(verdict.tag, Cat(verdict.done, verdict.result), write)

        position = Signal(record_bytes(self.limits.result), init=1)  # one-hot
        result = oldest.p.result.as_value()
        # A cycle old, so that no byte is taken from a read that met the write.
        done = registered(m, oldest.valid & oldest.p.done & ~oldest.ready)
        m.submodules.out = out = HalfRateSlice(BYTE_BEAT)
        wiring.connect(m, out.o, wiring.flipped(self.o))
        m.d.comb += [
            out.i.p.data.eq(one_of((at, result[8 * n :][:8]) for n, at in enumerate(position))),
            out.i.p.last.eq(position[-1]),
            out.i.valid.eq(done),
        ]
        with m.If(out.i.valid & out.i.ready):
            m.d.sync += position.eq(position.rotate_left(1))
            m.d.comb += oldest.ready.eq(position[-1])
