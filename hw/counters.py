"""Many wide counters with one adder."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.cells.ram import Ram
from hw.format import Field, Format
from hw.headers import Builder
from hw.pipeline import Pipeline
from hw.stream import ends, moves, packet_stream

_WORD = Format(Field("word", 4, "a counter, or four bytes of text"))
_ADDRESS_BITS = 9
#: The cycles of one visit to every counter. The last is spent on a read for the report.
ROUND = 32
#: That read comes after the round's last write has landed.
MAX_COUNTERS = ROUND - 5


class Counters(wiring.Component):
    """Counts the pulses on each bit of ``events``, in 32 bits, in one block RAM.

    Pulses on one bit count once if they are under ``ROUND`` cycles apart. ``start`` asks for one
    packet on ``report``: the counts, big-endian, and then ``text``, filled up to whole words with
    spaces. It takes ``ROUND`` cycles a word. The counts outlast a reset.
    """

    events: Signal
    start: Signal
    report: Any

    def __init__(self, count: int, text: bytes = b"") -> None:
        if not 1 <= count <= MAX_COUNTERS:
            raise ValueError(f"count must be from 1 to {MAX_COUNTERS}, not {count}")
        size = _WORD.size
        words = [text[n : n + size].ljust(size) for n in range(0, len(text), size)]
        self._contents = [0] * count + [int.from_bytes(word) for word in words]
        super().__init__({"events": In(count), "start": In(1), "report": Out(packet_stream())})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.words = words = Ram(_WORD.layout.size, _ADDRESS_BITS, self._contents)
        m.submodules.builder = builder = Builder(_WORD)

        slot = Signal(range(ROUND))
        turn = Signal(ROUND, init=1)
        pending = Signal.like(self.events)
        wanted = Signal(range(len(self._contents) + 1))
        reporting = Signal()
        due = Signal()
        m.d.sync += [slot.eq(slot + 1), turn.eq(turn.rotate_left(1))]
        m.d.sync += pending.eq(self.events | pending & ~turn)

        visit = Pipeline(m, slot=slot, for_report=turn[-1] & due)
        m.d.comb += words.read_address.eq(Mux(turn[-1], wanted, slot))
        visit.step(counted=(pending & turn).any())
        visit.skip(Ram.LATENCY - 1)
        visit.put(word=words.read_data)
        m.d.comb += [builder.i.payload.eq(visit.word), builder.i.valid.eq(visit.for_report)]
        visit.step(word=visit.word + 1)
        m.d.comb += words.write(visit.slot, visit.word, visit.counted)

        final = Signal()
        m.d.sync += final.eq(wanted == len(self._contents))
        m.d.comb += [
            self.report.payload.eq(Cat(builder.o.p.data, builder.o.p.last & final)),
            self.report.valid.eq(builder.o.valid),
            builder.o.ready.eq(self.report.ready),
        ]
        with m.If(moves(builder.i)):
            m.d.sync += [wanted.eq(wanted + 1), due.eq(0)]
        with m.If(ends(builder.o)):
            m.d.sync += [due.eq(~final), reporting.eq(~final)]
        with m.If(~reporting):
            m.d.sync += [wanted.eq(0), reporting.eq(self.start), due.eq(self.start)]
        return m
