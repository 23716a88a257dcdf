"""Python's operators, in terms of the few that the core has."""

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

from hw.sequencer import tree
from hw.sequencer.isa import DATA_WORDS, Cell, Op, Word
from hw.sequencer.language import MASK, Records
from hw.sequencer.tree import Below, Binary, Either, Known, Let, Node, Not, Number, Place

ToWord = Callable[[Node], Node]

_NATIVE = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.BitAnd: Op.AND,
    ast.BitOr: Op.OR,
    ast.BitXor: Op.XOR,
}
_PYTHON: dict[type, Callable[..., Any]] = {
    **{syntax: tree.ARITHMETIC[op] for syntax, op in _NATIVE.items()},
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.Not: operator.not_,
    ast.Invert: operator.invert,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


def amount(node: Node) -> int:
    if not isinstance(node, Known) or not isinstance(node.value, int) or node.value < 0:
        raise ValueError("shifts, products and quotients need a constant that is not negative")
    return int(node.value)


def as_kind(node: Node, kind: Records[Any] | None) -> Node:
    return replace(node, kind=kind)


def indexed(cell: Cell, index: Node, kind: Records[Any] | None = None) -> Place:
    match index:
        case Number(offset):
            return Place(Word(cell, offset), kind=kind)
        case Binary(Op.ADD, rest, Number(offset)):
            return Place(Word(cell, offset % DATA_WORDS, indexed=True), rest, kind=kind)
    return Place(Word(cell, indexed=True), index, kind=kind)


def shared(value: Node, use: Callable[[Node], Node]) -> Node:
    """``use(value)``, which may name its argument often, though it is evaluated once and first."""
    if isinstance(value, Number):
        return use(value)
    if isinstance(value, Place) and not tree.calls(value) and not tree.uses_ports(value):
        direct = use(value)
        if tree.is_private(value) or not tree.calls(direct):
            return direct
    place = tree.temporary()
    return Let(place, value, use(place))


def binary(op: ast.operator, left: Node, right: Node, word: ToWord) -> Node:
    if isinstance(left, Known) and isinstance(right, Known):
        return Known(_PYTHON[type(op)](left.value, right.value))
    if any(isinstance(side, Known) and isinstance(side.value, bytes) for side in (left, right)):
        raise ValueError("bytes can be joined only at build time")
    if type(op) in _NATIVE:
        return tree.binary(_NATIVE[type(op)], word(left), word(right))
    if isinstance(op, ast.Mult) and isinstance(left, Known):
        left, right = right, left
    value, by = word(left), amount(right)
    match op:
        case ast.LShift():
            return tree.shift_left(value, by)
        case ast.RShift():
            return tree.shift_right(value, by)
        case ast.Mult():
            return shared(value, lambda factor: _product(factor, by))
        case ast.FloorDiv() if by.bit_count() == 1:
            return tree.shift_right(value, by.bit_length() - 1)
        case ast.Mod() if by.bit_count() == 1:
            return tree.binary(Op.AND, value, Number(by - 1 & MASK))
    raise ValueError("there is no power, and division is only by a power of two")


def _product(value: Node, by: int) -> Node:
    if by < 2:
        return value if by else Number(0)
    if by & 1:
        return tree.binary(Op.ADD, _product(value, by - 1), value)
    zeros = (by & -by).bit_length() - 1
    return tree.shift_left(_product(value, by >> zeros), zeros)


def unary(op: ast.unaryop, operand: Node, word: ToWord) -> Node:
    if isinstance(operand, Known):
        return Known(_PYTHON[type(op)](operand.value))
    match op:
        case ast.Not():
            return Not(word(operand))
        case ast.Invert():
            return tree.binary(Op.XOR, word(operand), Number(MASK))
        case ast.USub():
            return tree.binary(Op.SUBTRACT, Number(0), word(operand))
    return word(operand)


def chain(ops: list[ast.cmpop], operands: list[Node], word: ToWord) -> Node:
    """A comparison, or a chain of them."""
    left, middle, *rest = operands
    if not rest:
        return _compare(ops[0], left, middle, word)

    def both(left: Node, middle: Node) -> Node:
        first, others = _compare(ops[0], left, middle, word), chain(ops[1:], [middle, *rest], word)
        if isinstance(first, Known):
            return others if first.value else first
        return Either(False, first, word(others))

    if isinstance(middle, Known):
        return both(left, middle)
    if isinstance(left, Known):
        return shared(word(middle), lambda middle: both(left, middle))
    return shared(word(left), lambda left: shared(word(middle), lambda middle: both(left, middle)))


def _compare(op: ast.cmpop, left: Node, right: Node, word: ToWord) -> Node:
    if isinstance(left, Known) and isinstance(right, Known):
        return Known(_PYTHON[type(op)](left.value, right.value))
    if isinstance(op, ast.In | ast.NotIn):
        if not isinstance(right, Known):
            raise ValueError("what follows `in` must be known at build time")
        options = [word(Known(option)) for option in right.value]

        def among(value: Node) -> Node:
            tests = [tree.equal(value, option) for option in options] or [Number(0)]
            return reduce(lambda a, b: Either(True, a, b), tests)

        found = shared(word(left), among)
        return found if isinstance(op, ast.In) else Not(found)
    a, b = word(left), word(right)
    if isinstance(op, ast.Eq | ast.Is):
        return tree.equal(a, b)
    if isinstance(op, ast.NotEq | ast.IsNot):
        return Not(tree.equal(a, b))
    if isinstance(op, ast.Lt | ast.GtE):
        strict = Below(a, b)
    else:
        strict = Below(b, a) if tree.commute(a, b) else Let(t := tree.temporary(), a, Below(b, t))
    return strict if isinstance(op, ast.Lt | ast.Gt) else Not(strict)
