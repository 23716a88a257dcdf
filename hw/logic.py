"""Small pieces of combinational logic."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Mux, Value


def one_of(choices: Iterable[tuple[Any, Any]]) -> Value:
    """The value whose flag is set, or 0. At most one may be set: there is no priority."""
    return reduce(or_, (Mux(flag, Value.cast(value), 0) for flag, value in choices))


def differing_nibbles(a: Any, b: Any) -> Value:
    """A bit for each four in which ``a`` and ``b`` differ: the first half of a comparison."""
    differences = Value.cast(a) ^ Value.cast(b)
    return Cat(differences[low : low + 4].any() for low in range(0, len(differences), 4))
