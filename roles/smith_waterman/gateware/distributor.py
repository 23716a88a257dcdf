"""From requests to loaded tasks."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hw.cells.carry import Chains, Choice
from hw.pipeline import equal_later, registered
from hw.stream import packet_stream
from roles.smith_waterman.formats import BASES_PER_GROUP, Limits, record_bytes
from roles.smith_waterman.gateware import layouts


class Distributor(wiring.Component):
    """Parses requests, and loads each task into the next cluster that has a vacancy.

    All running tasks share one ``scoring``, so a different one waits until the array is
    ``drained``. A request that is cut short reads as if zeros followed, so it too gets a reply.
    A byte a cycle, and five more cycles a task.
    """

    i: Any
    scoring: Any
    vacancy: Signal
    room: Signal
    drained: Signal
    load: Any
    receipt: Any

    def __init__(self, limits: Limits, clusters: int) -> None:
        self.limits = limits
        super().__init__(
            {
                "i": In(packet_stream()),
                "scoring": Out(limits.scoring),
                "vacancy": In(clusters),
                "room": In(1),
                "drained": In(1),
                "load": Out(layouts.load(limits)),
                "receipt": Out(layouts.receipt(clusters)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        limits, load, chains = self.limits, self.load, Chains(m)

        # These two follow from the state, but steer too much to be decoded from it.
        reading, opening = Signal(init=1), Signal()

        def go(state: str) -> None:
            m.next = state
            m.d.sync += reading.eq(state in ("scoring", "task", "groups"))
            m.d.sync += opening.eq(state == "open")

        ended = Signal()
        byte, has_byte = Mux(ended, 0, self.i.p.data), self.i.valid | ended
        m.d.comb += self.i.ready.eq(reading & ~ended)
        with m.If(reading & self.i.valid & self.i.p.last):
            m.d.sync += ended.eq(1)

        # Both kinds of record are shifted in at the top of one register.
        longest = max(record_bytes(limits.scoring), record_bytes(limits.task))
        record = Signal(8 * longest, reset_less=True)
        position = Signal(longest, init=1)  # one-hot
        scoring, task = (
            layout(record[-8 * record_bytes(layout) :][: layout.size])
            for layout in (limits.scoring, limits.task)
        )

        def read_record(layout: StructLayout, then: str) -> None:
            size = record_bytes(layout)
            with m.If(has_byte):
                m.d.sync += record.eq(Cat(record[8:], byte))
                m.d.sync += position.eq(position[:size].rotate_left(1))
                with m.If(position[size - 1]):
                    go(then)

        vacant = Signal.like(self.vacancy)
        cluster = Signal.like(self.vacancy, init=1)  # one-hot; rests on a vacancy
        found = (vacant & cluster).any()
        m.d.sync += vacant.eq(vacant & ~Mux(load.header, cluster, 0) | self.vacancy)
        with m.If(~found):
            m.d.sync += cluster.eq(cluster.rotate_left(1))

        length = Signal(limits.row_bits, reset_less=True)
        # The bases after the current group, less one, so negative in the last group.
        left = Signal(signed(limits.row_bits + 1), reset_less=True)
        on_target, second_byte = Signal(reset_less=True), Signal(reset_less=True)
        fewer = Mux(opening, BASES_PER_GROUP + 1, BASES_PER_GROUP)
        left_next = chains.subtract(Choice(opening, length, left), fewer, left.shape())
        same_scoring = registered(m, equal_later(m, scoring, self.scoring))

        m.d.sync += [load.query.eq(0), load.target.eq(0), load.header.eq(0)]
        with m.If(load.query | load.target):
            m.d.sync += load.index.eq(load.index + 1)
        with m.FSM():
            with m.State("scoring"):
                read_record(limits.scoring, then="compare")
            with m.State("compare"):
                go("compare further")
            with m.State("compare further"):
                go("drain")
            with m.State("drain"):
                with m.If(same_scoring):
                    go("task")
                with m.Elif(self.drained):
                    m.d.sync += self.scoring.eq(scoring)
            with m.State("task"):
                read_record(limits.task, then="claim")
            with m.State("claim"):
                m.d.sync += [length.eq(task.qlen), on_target.eq(0)]
                with m.If(found & self.room):
                    go("open")
            with m.State("open"):
                m.d.sync += [left.eq(left_next), load.index.eq(0), second_byte.eq(0)]
                with m.If(length.any()):
                    go("groups")
                with m.Else():
                    go("close")
            with m.State("groups"):
                with m.If(has_byte):
                    m.d.sync += second_byte.eq(task.has_n & ~second_byte)
                    with m.If(second_byte | ~task.has_n):
                        m.d.sync += [load.query.eq(~on_target), load.target.eq(on_target)]
                        m.d.sync += left.eq(left_next)
                        with m.If(left[-1]):
                            go("close")
            with m.State("close"):
                m.d.sync += [length.eq(task.tlen), on_target.eq(1), load.header.eq(on_target)]
                m.d.sync += self.receipt.last.eq(ended)
                with m.If(~on_target):
                    go("open")
                with m.Elif(ended):
                    m.d.sync += ended.eq(0)
                    go("scoring")
                with m.Else():
                    go("task")

        codes = Signal(8, reset_less=True)
        with m.If(~second_byte):
            m.d.sync += codes.eq(byte)
        unknown = registered(m, Mux(second_byte, byte[:BASES_PER_GROUP], 0))
        m.d.comb += [
            load.group.eq(
                Cat(Cat(codes.word_select(n, 2), is_n) for n, is_n in enumerate(unknown))
            ),
            load.task.eq(task),
            self.receipt.cluster.eq(cluster),
        ]
        return m
