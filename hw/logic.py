"""Small pieces of combinational logic."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Mux, Value


def one_of(choices: Iterable[tuple[Any, Any]]) -> Value:
    """The value whose flag is set, or 0. At most one may be set: there is no priority."""
    return reduce(or_, (Mux(flag, Value.cast(value), 0) for flag, value in choices))
