"""A queue in block RAM whose entries may be rewritten while they wait."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.build import Platform
from amaranth.hdl import ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw.cells.carry import Chains
from hw.cells.ram import Ram
from hw.pipeline import registered


class Ring(wiring.Component):
    """Shows the oldest entry before ``tail``, as it now stands, until it is taken.

    The owner writes entries through ``ram`` and moves ``tail``, which has one bit more than an
    address. It gives an entry every five cycles; ``full`` and ``empty`` are a cycle old.
    """

    tail: Signal
    full: Signal
    empty: Signal
    o: Any

    def __init__(self, shape: ShapeLike, address_bits: int) -> None:
        self.ram = Ram(shape, address_bits)
        super().__init__(
            {
                "tail": In(address_bits + 1),
                "full": Out(1),
                "empty": Out(1),
                "o": Out(stream.Signature(shape)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.ram = ram = self.ram
        head = Signal.like(self.tail)
        taken = registered(m, self.o.valid & self.o.ready)
        with m.If(taken):
            m.d.sync += head.eq(Chains(m).add(head, 1, len(head)))

        level = registered(m, head[:-1] == self.tail[:-1])
        lapped = registered(m, head[-1] != self.tail[-1])
        moved = registered(m, taken)
        # Ones travel up this register as the head's entry travels out of the RAM.
        reading = Signal(Ram.LATENCY, reset_less=True)
        m.d.sync += reading.eq(Cat(~self.empty & ~moved, reading))
        with m.If(taken):
            m.d.sync += reading.eq(0)
        m.d.comb += [
            self.full.eq(level & lapped),
            self.empty.eq(level & ~lapped),
            ram.read_address.eq(head),
            self.o.payload.eq(registered(m, ram.read_data)),
            self.o.valid.eq(reading[-1] & ~taken),
        ]
        return m
