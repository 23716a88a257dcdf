"""Arithmetic that takes exactly one carry chain.

Synthesis spends a second LUT a bit on the inverter of a subtraction or comparison, and on a
multiplexer in front of an adder. A tuned body folds both into the chain's own LUTs.
"""

from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib.wiring import In, Out

from hw.cells.cell import Cell


class Adder(Cell):
    """``o = (chosen if select else other) ± addend``, modulo its width. Latency 0."""

    select: Signal
    chosen: Signal
    other: Signal
    addend: Signal
    o: Signal

    def __init__(self, shape: Shape, *, subtract: bool, src_loc_at: int = 0) -> None:
        self.subtract = subtract
        operands = dict.fromkeys(("chosen", "other", "addend"), In(shape))
        super().__init__({"select": In(1), **operands, "o": Out(shape)}, src_loc_at=src_loc_at + 1)

    def portable(self) -> Module:
        m = Module()
        augend = Mux(self.select, self.chosen, self.other)
        m.d.comb += self.o.eq(augend - self.addend if self.subtract else augend + self.addend)
        return m


class Comparator(Cell):
    """``o = a > b``, or ``a >= b``. Latency 0."""

    a: Signal
    b: Signal
    o: Signal

    def __init__(self, shape: Shape, *, or_equal: bool, src_loc_at: int = 0) -> None:
        self.or_equal = or_equal
        super().__init__({"a": In(shape), "b": In(shape), "o": Out(1)}, src_loc_at=src_loc_at + 1)

    def portable(self) -> Module:
        m = Module()
        m.d.comb += self.o.eq(self.a >= self.b if self.or_equal else self.a > self.b)
        return m


class Choice(NamedTuple):
    """An operand that is ``chosen`` if ``select`` and else ``other``, at no cost."""

    select: Any
    chosen: Any
    other: Any


class Chains:
    """Adds carry chains to a module, and gives their results as values."""

    def __init__(self, m: Module) -> None:
        self._m = m

    def add(self, a: Any, b: Any, shape: ShapeLike) -> Value:
        """``a + b``, cut to ``shape``; ``a`` may be a :class:`Choice`."""
        return self._sum(a, b, shape, subtract=False)

    def subtract(self, a: Any, b: Any, shape: ShapeLike) -> Value:
        """``a - b``, cut to ``shape``; ``a`` may be a :class:`Choice`."""
        return self._sum(a, b, shape, subtract=True)

    def magnitude(self, a: Value) -> Value:
        """``abs(a)`` of a signed value that is never the most negative one."""
        bits, sign = a[:-1], a[-1]
        return self._sum(bits ^ Cat([sign] * len(bits)), sign, len(bits), subtract=False)

    def greater(self, a: Any, b: Any) -> Value:
        return self._compare(a, b, or_equal=False)

    def at_least(self, a: Any, b: Any) -> Value:
        return self._compare(a, b, or_equal=True)

    def larger(self, a: Any, b: Any) -> Choice:
        """``max(a, b)``, as an operand of a sum."""
        return Choice(self._compare(a, b, or_equal=False), a, b)

    def max(self, a: Any, b: Any) -> Value:
        return Mux(self._compare(a, b, or_equal=False), a, b)

    def min(self, a: Any, b: Any) -> Value:
        return Mux(self._compare(a, b, or_equal=False), b, a)

    def _sum(self, a: Any, b: Any, shape: ShapeLike, *, subtract: bool) -> Value:
        adder = Adder(Shape.cast(shape), subtract=subtract, src_loc_at=2)
        select, chosen, other = a if isinstance(a, Choice) else Choice(1, a, -1)
        self._m.submodules += adder
        self._m.d.comb += [
            adder.select.eq(select),
            adder.chosen.eq(chosen),
            adder.other.eq(other),
            adder.addend.eq(b),
        ]
        return adder.o

    def _compare(self, a: Any, b: Any, *, or_equal: bool) -> Value:
        common = (Value.cast(a) | b).shape()
        comparator = Comparator(common, or_equal=or_equal, src_loc_at=2)
        self._m.submodules += comparator
        self._m.d.comb += [comparator.a.eq(a), comparator.b.eq(b)]
        return comparator.o
