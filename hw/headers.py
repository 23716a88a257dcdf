"""The parser and the builder of a wire format."""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw.format import Format, wire_bytes
from hw.stream import ends, packet_stream


def one_hot_mux(choices: Iterable[tuple[Any, Any]]) -> Value:
    """The value of the one ``(selected, value)`` that is selected, or 0."""
    return reduce(operator.or_, (Mux(selected, value, 0) for selected, value in choices))


class Parser(wiring.Component):
    """Takes the header off each packet, and holds it until ``done``.

    While ``valid``, ``header`` has the fields, and ``o`` offers what follows them as long as
    ``more`` is set. ``short`` tells that the packet ended inside the header. ``done`` drops what
    has not been taken. Latency 1; one byte a cycle, and two idle cycles after ``done``.
    """

    i: Any
    o: Any
    header: Any
    valid: Signal
    more: Signal
    short: Signal
    done: Signal

    def __init__(self, header: Format) -> None:
        self.size = header.size
        flags = dict.fromkeys(("valid", "more", "short"), Out(1))
        ports = {"i": In(packet_stream()), "o": Out(packet_stream()), "done": In(1)}
        super().__init__({**ports, "header": Out(header.layout), **flags})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        position = Signal(self.size, init=1)  # one-hot, so that it needs no decoder
        filling = Signal(init=1)
        header = Signal(8 * self.size, reset_less=True)
        for here, byte in zip(position, wire_bytes(header), strict=True):
            with m.If(here):
                m.d.sync += byte.eq(self.i.p.data)
        m.d.comb += [
            self.header.eq(header),
            self.o.payload.eq(self.i.payload),
            self.o.valid.eq(self.i.valid & self.valid & self.more),
            self.i.ready.eq(filling | self.more & (self.o.ready | ~self.valid)),
        ]

        with m.If(filling):
            with m.If(self.i.valid):
                m.d.sync += position.eq(Mux(self.i.p.last, 0, position << 1))
                m.d.sync += self.short.eq(~position[-1])
                with m.If(position[-1] | self.i.p.last):
                    m.d.sync += [filling.eq(0), self.valid.eq(1), self.more.eq(~self.i.p.last)]
        with m.Else():
            with m.If(ends(self.i)):
                m.d.sync += self.more.eq(0)
            with m.If(self.done):
                m.d.sync += self.valid.eq(0)
            with m.If(~self.valid & ~self.more):
                m.d.sync += [filling.eq(1), position[0].eq(1)]
        return m


class Builder(wiring.Component):
    """Sends each value on ``i`` as one packet of its fields' bytes.

    Latency 2; one byte a cycle, and one idle cycle between packets.
    """

    i: Any
    o: Any

    def __init__(self, fields: Format) -> None:
        self.size = fields.size
        super().__init__({"i": In(stream.Signature(fields.layout)), "o": Out(packet_stream())})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        held = Signal(8 * self.size, reset_less=True)
        position = Signal(self.size)
        idle = Signal(init=1)
        m.d.comb += self.i.ready.eq(idle)
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [
                self.o.p.data.eq(one_hot_mux(zip(position, wire_bytes(held), strict=True))),
                self.o.p.last.eq(position[-1]),
                self.o.valid.eq(~idle),
                position.eq(Cat(0, position)),
                idle.eq(position[-1]),
            ]
        with m.If(idle):
            m.d.sync += [
                held.eq(self.i.payload),
                position[0].eq(self.i.valid),
                idle.eq(~self.i.valid),
            ]
        return m
