"""Turns Python's expressions into trees, and evaluates all that is known at build time."""

import ast
import inspect
from collections.abc import Callable
from functools import reduce
from types import FunctionType, MethodType
from typing import Any, Protocol

from hw.sequencer import operators, tree
from hw.sequencer.data import Data, fits_a_word, kind_of
from hw.sequencer.isa import Op, Slot, Word
from hw.sequencer.language import (
    SIGN,
    Array,
    Field,
    Input,
    InStream,
    Output,
    OutStream,
    Port,
    Records,
    Strobe,
    Variables,
    before,
    pause,
    rotate_left,
    u32,
)
from hw.sequencer.source import CompileError, NeedsRunTime, Source, at_build_time
from hw.sequencer.tree import NOTHING, Call, Known, Node, Not, Number, Place, Routine


class Unit(Protocol):
    """What the functions of one program share."""

    data: Data

    def routine(self, function: FunctionType, arguments: dict[str, Node]) -> Routine: ...

    def slot(self, port: Port, *, status: bool = False, blocks: bool = False) -> Slot: ...


class Expressions:
    """The expressions of one function. A ``ValueError`` within becomes an error with its line."""

    def __init__(self, unit: Unit, source: Source) -> None:
        self.unit = unit
        self.source = source
        self.names: dict[str, Node] = {}
        self._constants = source.constants()

    def read(self, node: ast.expr, *, for_effect: bool = False) -> Node:
        try:
            return self._call(node, for_effect) if isinstance(node, ast.Call) else self._read(node)
        except CompileError:
            raise
        except NeedsRunTime:
            raise self.source.error(node, "this can be done with constants only") from None
        except Exception as error:
            raise self.source.error(node, str(error) or repr(error)) from error

    def value(self, node: ast.expr) -> Node:
        return self.word(self.read(node))

    def test(self, node: ast.expr) -> Node:
        return self._truth(self.read(node))

    def word(self, node: Node) -> Node:
        """``node`` as a value at run time."""
        if isinstance(node, Known):
            return Number(self.unit.data.encode(node.value), kind=kind_of(node.value))
        if isinstance(node, tree.Effect) or (
            isinstance(node, Call) and not node.routine.has_result
        ):
            raise ValueError("this call has no result")
        return node

    def byte_at(self, place: Node) -> Node:
        return self.invoke(self.unit.data.byte_at, [place], {})

    def element(self, container: Node, index: Node) -> Node:
        if not isinstance(container, Known) or isinstance(container.value, bytes):
            if isinstance(container, Known) and isinstance(index, Known):
                return Known(container.value[index.value])
            if isinstance(index, Known) and index.value < 0:
                raise ValueError("a string takes no negative index")
            place = tree.binary(Op.ADD, self.word(container), self.word(index))
            return self.byte_at(tree.binary(Op.ADD, place, Number(1)))
        items = container.value
        if isinstance(items, Array):
            cell = self.unit.data.array(items)
            if isinstance(index, Known):
                return Place(Word(cell, range(len(items))[index.value]))
            return operators.indexed(cell, index)
        if isinstance(index, Known):
            return Known(items[index.value])
        if isinstance(items, Records):
            return operators.as_kind(index, items)
        if not isinstance(items, tuple | list | range):
            raise ValueError(f"a {type(items).__name__} cannot be indexed at run time")
        return operators.indexed(self.unit.data.table(items), index, kind_of(items[0]))

    def invoke(self, function: Any, positional: list[Node], named: dict[str, Node]) -> Node:
        if not isinstance(function, FunctionType):
            name = getattr(function, "__name__", function)
            raise ValueError(f"{name} cannot be called at run time")
        signature = inspect.signature(function)
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in signature.parameters.values()):
            raise ValueError(f"{function.__name__} takes * or ** arguments")
        given = signature.bind(*positional, **named).arguments
        if [name for name in given if name in named] != list(named) and not all(
            tree.commute(a, b) for a in named.values() for b in named.values() if a is not b
        ):
            raise ValueError("give these arguments in the order of the parameters")
        arguments = {}
        for name, parameter in signature.parameters.items():
            argument = given.get(name, Known(parameter.default))
            fixed = isinstance(argument, Known) and not fits_a_word(argument.value)
            arguments[name] = argument if fixed else self.word(argument)
        routine = self.unit.routine(function, arguments)
        passed = tuple(value for value in arguments.values() if not isinstance(value, Known))
        return Call(routine, passed, kind=routine.kind)

    def _truth(self, node: Node) -> Node:
        return Number(bool(node.value)) if isinstance(node, Known) else self.word(node)

    def _read(self, node: ast.expr) -> Node:
        match node:
            case ast.Constant(value):
                return Known(value)
            case ast.Name(name):
                return self._name(name)
            case ast.Attribute(owner, name):
                return self._attribute(self.read(owner), name)
            case ast.Subscript(container, index) if not isinstance(index, ast.Slice):
                return self.element(self.read(container), self.read(index))
            case ast.BinOp(left, op, right):
                return operators.binary(op, self.read(left), self.read(right), self.word)
            case ast.UnaryOp(op, operand):
                return operators.unary(op, self.read(operand), self.word)
            case ast.Compare(left, ops, rights):
                operands = [self.read(operand) for operand in (left, *rights)]
                return operators.chain(ops, operands, self.word)
            case ast.BoolOp(op, values):
                return self._either(isinstance(op, ast.Or), values)
            case ast.IfExp(test, chosen, other):
                if isinstance(decided := self.read(test), Known):
                    return self.read(chosen if decided.value else other)
                arms = self.value(chosen), self.value(other)
                return tree.Choose(self.word(decided), *arms, kind=arms[0].kind)
        return self._evaluate(node)

    def _name(self, name: str) -> Node:
        if name in self.names:
            return self.names[name]
        if name in self.source.variables:
            return self.unit.data.module_variable(self.source.globals, name)
        if name in self.source.locals or name not in self._constants:
            raise ValueError(f"{name} has no value here")
        return Known(self._constants[name])

    def _evaluate(self, node: ast.expr) -> Node:
        known = {name: v.value for name, v in self.names.items() if isinstance(v, Known)}
        varying = (self.names.keys() - known.keys()) | self.source.variables
        if any(
            isinstance(part, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
            or (isinstance(part, ast.Name) and part.id in varying)
            for part in ast.walk(node)
        ):
            raise ValueError(f"{type(node).__name__} is not in the language, but for constants")
        code = compile(ast.Expression(node), "<constant>", "eval")
        return Known(at_build_time(lambda: eval(code, self._constants | known)))

    def _either(self, stops_on: bool, values: list[ast.expr]) -> Node:
        first = self.read(values[0])
        if len(values) == 1 or (isinstance(first, Known) and bool(first.value) == stops_on):
            return first
        rest = self._either(stops_on, values[1:])
        if isinstance(first, Known):
            return rest
        return tree.Either(stops_on, self.word(first), self.word(rest))

    def _attribute(self, owner: Node, name: str) -> Node:
        if not isinstance(owner, Known) and owner.kind is None:
            raise ValueError(f"a number has no attribute {name}")
        sample: Any = owner.value if isinstance(owner, Known) else next(iter(owner.kind or ()))
        if isinstance(sample, Input | Output) and name == "value":
            return Place(self.unit.slot(sample))
        member = inspect.getattr_static(type(sample), name, None)
        if isinstance(member, property):
            return self._apply(member.fget, [owner], {}, for_effect=False)
        if (
            isinstance(member, Field)
            and isinstance(sample, Variables)
            and fits_a_word(getattr(sample, name))
        ):
            place = self.unit.data.field(sample, name)
            assert isinstance(place.operand, Word)
            known = isinstance(owner, Known)
            return place if known else operators.indexed(place.operand.cell, owner, place.kind)
        if isinstance(owner, Known):
            return Known(getattr(sample, name))
        if name == "index":
            return operators.as_kind(owner, None)
        if isinstance(member, FunctionType):
            return Known(MethodType(member, owner))
        if any(getattr(other, name) != getattr(sample, name) for other in owner.kind or ()):
            raise ValueError(f"{name} differs between records, so annotate it in their class")
        return Known(getattr(sample, name))

    def _call(self, node: ast.Call, for_effect: bool) -> Node:
        if any(isinstance(a, ast.Starred) for a in node.args) or not all(
            keyword.arg for keyword in node.keywords
        ):
            return self._evaluate(node)
        function = self.read(node.func)
        if not isinstance(function, Known):
            raise ValueError("the function to call must be known at build time")
        positional = [self.read(argument) for argument in node.args]
        named = {str(keyword.arg): self.read(keyword.value) for keyword in node.keywords}
        function = function.value
        if isinstance(function, Strobe):
            return tree.Effect(Op.STORE, self.unit.slot(function))
        if isinstance(function, MethodType):
            owner = function.__self__
            positional.insert(0, owner if isinstance(owner, Node) else Known(owner))
            function = function.__func__
        return self._apply(function, positional, named, for_effect)

    def _apply(
        self, function: Any, positional: list[Node], named: dict[str, Node], for_effect: bool
    ) -> Node:
        values = [a.value for a in positional if isinstance(a, Known)]
        options = {name: a.value for name, a in named.items() if isinstance(a, Known)}
        if not for_effect and len(values) + len(options) == len(positional) + len(named):
            try:
                return Known(at_build_time(lambda: function(*values, **options)))
            except NeedsRunTime:
                pass
        if intrinsic := self._intrinsics().get(function):
            return intrinsic(*positional, **named)
        return self.invoke(function, positional, named)

    def _intrinsics(self) -> dict[Any, Callable[..., Node]]:
        word, slot = self.word, self.unit.slot

        def extreme(largest: bool) -> Callable[..., Node]:
            def of(first: Node, second: Node, *more: Node) -> Node:
                values = map(word, (first, second, *more))
                return reduce(lambda a, b: tree.Extreme(largest, a, b), values)

            return of

        def ready(stream: Known) -> Node:
            return Place(slot(stream.value, status=True))

        def put(stream: Known, value: Node) -> Node:
            return tree.Let(Place(slot(stream.value, blocks=True)), word(value), NOTHING)

        def is_before(a: Node, b: Node) -> Node:
            difference = tree.binary(Op.SUBTRACT, word(a), word(b))
            return Not(Not(tree.binary(Op.AND, difference, Number(SIGN))))

        return {
            u32: word,
            int: word,
            bool: lambda value: Not(Not(word(value))),
            len: lambda text: self.byte_at(word(text)),
            min: extreme(largest=False),
            max: extreme(largest=True),
            before: is_before,
            rotate_left: lambda value, count: tree.rotate(word(value), operators.amount(count)),
            pause: lambda: tree.Effect(Op.SHIFT),
            InStream.ready: ready,
            InStream.peek: lambda stream: Place(slot(stream.value)),
            InStream.get: lambda stream: Place(slot(stream.value, blocks=True)),
            OutStream.ready: ready,
            OutStream.put: put,
        }
