"""Expressions whose names are resolved, and the identities that simplify them."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hw.sequencer.isa import Cell, Instruction, Op, Slot, Word
from hw.sequencer.language import MASK, Records, rotate_left

ARITHMETIC = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
}


@dataclass(frozen=True)
class Node:
    #: The records among which the value chooses one, if it is not a number.
    kind: Records[Any] | None = field(default=None, kw_only=True, compare=False)


@dataclass(frozen=True)
class Known(Node):
    """Any Python object that is there at build time."""

    value: Any


@dataclass(frozen=True)
class Number(Node):
    value: int


@dataclass(frozen=True)
class Place(Node):
    operand: Word | Slot
    index: Node | None = None


@dataclass(frozen=True)
class Binary(Node):
    op: Op
    left: Node
    right: Node


@dataclass(frozen=True)
class Rotate(Node):
    value: Node
    left: int


@dataclass(frozen=True)
class Below(Node):
    left: Node
    right: Node


@dataclass(frozen=True)
class Extreme(Node):
    largest: bool
    left: Node
    right: Node


@dataclass(frozen=True)
class Not(Node):
    value: Node


@dataclass(frozen=True)
class Either(Node):
    """``left or right`` if ``stops_on`` is true, and else ``left and right``."""

    stops_on: bool
    left: Node
    right: Node


@dataclass(frozen=True)
class Choose(Node):
    test: Node
    chosen: Node
    other: Node


@dataclass(frozen=True)
class Let(Node):
    """``body``, once ``place`` has been given ``value``."""

    place: Place
    value: Node
    body: Node


@dataclass(frozen=True)
class Effect(Node):
    """One instruction that has no result."""

    op: Op
    operand: Slot | None = None


@dataclass(eq=False)
class Routine:
    """A compiled function. Its result travels in the accumulator."""

    label: int
    parameters: list[Place] = field(default_factory=list)
    code: list[Instruction] = field(default_factory=list)
    has_result: bool = False
    kind: Records[Any] | None = None

    @property
    def carried(self) -> Place | None:
        """The parameter that does too. A record is mostly passed on, so it stays in its word."""
        return next((each for each in reversed(self.parameters) if each.kind is None), None)


@dataclass(frozen=True)
class Call(Node):
    routine: Routine
    arguments: tuple[Node, ...]


NOTHING = Known(None)


def temporary(name: str = "temporary", kind: Records[Any] | None = None) -> Place:
    return Place(Word(Cell(name, local=True)), kind=kind)


def walk(node: Node) -> Iterator[Node]:
    yield node
    for part in node.arguments if isinstance(node, Call) else vars(node).values():
        if isinstance(part, Node):
            yield from walk(part)


def calls(node: Node) -> bool:
    return any(isinstance(part, Call) for part in walk(node))


def uses_ports(node: Node) -> bool:
    return any(isinstance(getattr(part, "operand", None), Slot) for part in walk(node))


def is_private(node: Node) -> bool:
    """Whether nothing that a call does can change the value, and the value changes nothing."""
    places = (part.operand for part in walk(node) if isinstance(part, Place))
    return not calls(node) and all(isinstance(at, Word) and at.cell.local for at in places)


def commute(a: Node, b: Node) -> bool:
    """Whether the two may be evaluated in either order."""
    if any(isinstance(part, Let) and part.place in walk(b) for part in walk(a)):
        return False
    if is_private(a) or is_private(b):
        return True
    return not (calls(a) or calls(b) or (uses_ports(a) and uses_ports(b)))


def binary(op: Op, left: Node, right: Node) -> Node:
    if isinstance(left, Number) and isinstance(right, Number):
        return Number(ARITHMETIC[op](left.value, right.value) & MASK)
    if isinstance(left, Number) and op != Op.SUBTRACT:
        left, right = right, left
    if not isinstance(right, Number):
        return Binary(op, left, right)
    if op == Op.SUBTRACT:
        op, right = Op.ADD, Number(-right.value & MASK)
    if isinstance(left, Binary) and left.op == op and isinstance(left.right, Number):
        return binary(op, left.left, binary(op, left.right, right))
    if op == Op.AND and isinstance(left, Place) and isinstance(left.operand, Slot):
        needless = left.operand.port.mask & ~right.value == 0
    else:
        needless = right.value == (MASK if op == Op.AND else 0)
    return left if needless else Binary(op, left, right)


def rotate(value: Node, left: int) -> Node:
    left %= 32
    match value:
        case Rotate(inner, more):
            return rotate(inner, left + more)
        case Binary(Op.AND, inner, Number(mask)):
            return binary(Op.AND, rotate(inner, left), Number(rotate_left(mask, left)))
    return Rotate(value, left) if left else value


def shift_left(value: Node, count: int) -> Node:
    return binary(Op.AND, rotate(value, count), Number(MASK << min(count, 32) & MASK))


def shift_right(value: Node, count: int) -> Node:
    return binary(Op.AND, rotate(value, -count), Number(MASK >> count))


def equal(left: Node, right: Node) -> Node:
    return Not(binary(Op.XOR, left, right))
