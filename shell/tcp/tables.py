"""Functions of a few bits, as one LUT for each bit of the result."""

from collections.abc import Callable

from amaranth import Cat, Const, Value


def lookup(index: Value, function: Callable[[int], int], width: int = 0) -> Value:
    """``function(index)``, with no carry chain."""
    results = [int(function(n)) for n in range(1 << len(index))]
    columns = (
        Const(sum((result >> bit & 1) << n for n, result in enumerate(results)), len(results))
        for bit in range(max(width, max(results).bit_length(), 1))
    )
    return Cat(column.bit_select(index, 1) for column in columns)
