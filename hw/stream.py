"""Streams of packets, and the small parts that join them."""

from collections.abc import Callable
from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

BYTE_BEAT = data.StructLayout({"data": 8, "last": 1})


def packet_stream() -> stream.Signature:
    """A stream of bytes, in which ``last`` marks the final byte of each packet."""
    return stream.Signature(BYTE_BEAT)


def moves(port: Any) -> Value:
    """Whether a beat is handed over in this cycle."""
    return port.valid & port.ready


def ends(port: Any) -> Value:
    """Whether a packet's final byte is handed over in this cycle."""
    return moves(port) & port.p.last


def mid_packet(m: Module, port: Any) -> Value:
    """Whether a packet's first byte has been handed over, and its final one has not."""
    inside = Signal(name="mid_packet", src_loc_at=1)
    with m.If(moves(port)):
        m.d.sync += inside.eq(~port.p.last)
    return inside


def forward(source: Any, sink: Any) -> list[Any]:
    """The statements that join two streams. Unlike ``connect``, they may stand in a condition."""
    return [
        sink.payload.eq(source.payload),
        sink.valid.eq(source.valid),
        source.ready.eq(sink.ready),
    ]


class SkidBuffer(wiring.Component):
    """Puts a register in every path through a stream, that of ``ready`` included.

    Latency 1; one beat a cycle.
    """

    i: Any
    o: Any

    def __init__(self, shape: ShapeLike = BYTE_BEAT) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        offered = Value.cast(self.i.payload)
        spare, front = (Signal(len(offered), name=n, reset_less=True) for n in ("spare", "front"))
        spare_free = Signal(init=1)
        m.d.comb += [self.i.ready.eq(spare_free), self.o.payload.eq(front)]
        with m.If(spare_free):
            m.d.sync += [spare.eq(offered), spare_free.eq(~self.i.valid)]
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [
                front.eq(Mux(spare_free, offered, spare)),
                self.o.valid.eq(self.i.valid | ~spare_free),
                spare_free.eq(1),
            ]
        return m


class Merge(wiring.Component):
    """Passes whole packets from ``a`` and ``b``, which take turns when both wait.

    Latency 0; one byte a cycle, and one idle cycle between packets.
    """

    a: Any
    b: Any
    o: Any

    def __init__(self) -> None:
        packets = packet_stream()
        super().__init__({"a": In(packets), "b": In(packets), "o": Out(packets)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        passing = Signal()
        from_b = Signal()
        m.d.comb += [
            self.o.payload.eq(Mux(from_b, self.b.payload, self.a.payload)),
            self.o.valid.eq(passing & Mux(from_b, self.b.valid, self.a.valid)),
            self.a.ready.eq(passing & ~from_b & self.o.ready),
            self.b.ready.eq(passing & from_b & self.o.ready),
        ]
        with m.If(~passing):
            m.d.sync += [
                passing.eq(self.a.valid | self.b.valid),
                from_b.eq(self.b.valid & ~(from_b & self.a.valid)),
            ]
        with m.Elif(ends(self.o)):
            m.d.sync += passing.eq(0)
        return m


class Route(wiring.Component):
    """Passes each packet to ``chosen`` if its first byte meets ``test``, and else to ``other``.

    Latency 0; one byte a cycle, and one idle cycle between packets.
    """

    i: Any
    chosen: Any
    other: Any

    def __init__(self, test: Callable[[Value], Value]) -> None:
        self.test = test
        packets = packet_stream()
        super().__init__({"i": In(packets), "chosen": Out(packets), "other": Out(packets)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        to_chosen = Signal()
        to_other = Signal()
        for port, passing in ((self.chosen, to_chosen), (self.other, to_other)):
            m.d.comb += [port.payload.eq(self.i.payload), port.valid.eq(self.i.valid & passing)]
        m.d.comb += self.i.ready.eq(to_chosen & self.chosen.ready | to_other & self.other.ready)
        met = self.test(self.i.p.data)
        with m.If(~to_chosen & ~to_other):
            m.d.sync += [to_chosen.eq(self.i.valid & met), to_other.eq(self.i.valid & ~met)]
        with m.Elif(ends(self.i)):
            m.d.sync += [to_chosen.eq(0), to_other.eq(0)]
        return m
