"""Compiles the statements of one function."""

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hw.sequencer import operators, tree
from hw.sequencer.data import fits_a_word
from hw.sequencer.expressions import Expressions, Unit
from hw.sequencer.generate import Generator, is_direct
from hw.sequencer.isa import Op, Slot
from hw.sequencer.language import MASK, SIGN, Output
from hw.sequencer.source import Source
from hw.sequencer.tree import Below, Known, Node, Not, Number, Place, Routine


class _Loop(NamedTuple):
    onward: int
    out: int


class Function:
    def __init__(self, unit: Unit, source: Source, labels: Iterator[int]) -> None:
        self.source = source
        self.expressions = Expressions(unit, source)
        self.out = Generator(source.name, labels)
        self.routine = Routine(self.out.label(), code=self.out.code)
        self.loops: list[_Loop] = []

    def compile(self, arguments: dict[str, Node]) -> Routine:
        for name, argument in arguments.items():
            if not isinstance(argument, Known):
                argument = tree.temporary(name, argument.kind)
                self.routine.parameters.append(argument)
            self.expressions.names[name] = argument
        if self.routine.carried:
            self.out.apply(Op.STORE, self.routine.carried)
        self.block(self.source.definition.body)
        self.out.emit(Op.RETURN)
        return self.routine

    def block(self, statements: list[ast.stmt]) -> bool:
        """Whether the end of the block may be reached."""
        for statement in statements:
            try:
                if not self.statement(statement):
                    return False
            except (ValueError, TypeError) as error:
                raise self.source.error(statement, str(error)) from error
        return True

    def statement(self, node: ast.stmt) -> bool:
        read, out = self.expressions.read, self.out
        match node:
            case ast.Pass() | ast.Global() | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value):
                out.load(read(value, for_effect=True))
            case ast.Assert(test):
                if self.expressions.test(test) == Number(0):
                    raise ValueError("this does not hold")
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, held in zip(targets, list(map(self.hold, values)), strict=True):
                    self.assign(target, held)
            case ast.Assign([target], value) | ast.AnnAssign(target, value=ast.expr() as value):
                self.assign(target, read(value))
            case ast.Assign(targets, value):
                held = self.hold(value)
                for target in targets:
                    self.assign(target, held)
            case ast.AugAssign(target, op, value):
                self.update(self.place(target), op, read(value))
            case ast.If():
                return self.conditional(node)
            case ast.While(test):
                self.loop(node, lambda done: out.branch(self.expressions.test(test), False, done))
            case ast.For():
                self.iterate(node)
            case ast.Break() | ast.Continue():
                loop = self.loops[-1]
                out.jump(loop.out if isinstance(node, ast.Break) else loop.onward)
                return False
            case ast.Return(value):
                self.leave(read(value) if value else tree.NOTHING)
                return False
            case _:
                raise ValueError(f"{type(node).__name__} is not in the language")
        return True

    def hold(self, node: ast.expr) -> Node:
        value = self.expressions.read(node)
        return value if isinstance(value, Known) else self.out.hold(self.expressions.word(value))

    def place(self, target: ast.expr) -> Place:
        if not isinstance(target, ast.Name | ast.Attribute | ast.Subscript):
            raise ValueError("assign to one variable at a time")
        place = self.expressions.read(target)
        if not isinstance(place, Place):
            raise ValueError(f"{ast.unparse(target)} is not a variable")
        if isinstance(place.operand, Slot) and not isinstance(place.operand.port, Output):
            raise ValueError(f"{place.operand.port.name} is an input")
        return place

    def assign(self, target: ast.expr, value: Node) -> None:
        names = self.expressions.names
        if isinstance(target, ast.Name) and target.id in self.source.locals - names.keys():
            if isinstance(value, Known) and (
                self.source.assignments[target.id] == 1 or not fits_a_word(value.value)
            ):
                names[target.id] = value
                return
            names[target.id] = tree.temporary(target.id, self.expressions.word(value).kind)
        place, value = self.place(target), self.expressions.word(value)
        if place.kind is not value.kind:
            raise ValueError(f"{ast.unparse(target)} holds numbers or one set's records, not both")
        self.out.assign(place, value)

    def update(self, place: Place, op: ast.operator, value: Node) -> None:
        index = place.index
        if index and (not is_direct(index) or tree.uses_ports(index) or tree.calls(value)):
            place = Place(place.operand, self.out.hold(index))
        self.out.assign(place, operators.binary(op, place, value, self.expressions.word))

    def leave(self, result: Node) -> None:
        if isinstance(result, tree.Call) and not result.routine.has_result:
            self.out.load(result)
            result = tree.NOTHING
        if result != tree.NOTHING:
            result = self.expressions.word(result)
            if self.routine.has_result and self.routine.kind is not result.kind:
                raise ValueError("a function returns numbers or one set's records, not both")
            self.routine.has_result, self.routine.kind = True, result.kind
            self.out.load(result)
        self.out.emit(Op.RETURN, value=result != tree.NOTHING)

    def conditional(self, node: ast.If) -> bool:
        test = self.expressions.test(node.test)
        if isinstance(test, Number):
            return self.block(node.body if test.value else node.orelse)
        otherwise, end = self.out.label(), self.out.label()
        self.out.branch(test, False, otherwise)
        goes_on = self.block(node.body)
        self.out.jump(end)
        self.out.mark(otherwise)
        goes_on |= self.block(node.orelse)
        self.out.mark(end)
        return goes_on

    def loop(
        self,
        node: ast.While | ast.For,
        enter: Callable[[int], None],
        advance: Callable[[int], None] | None = None,
    ) -> None:
        """``enter`` may go to the label that ends the loop, and ``advance`` to that of its top."""
        top, onward, done, out = (self.out.label() for _ in range(4))
        self.out.mark(top)
        enter(done)
        self.loops.append(_Loop(onward, out))
        self.block(node.body)
        self.loops.pop()
        self.out.mark(onward)
        (advance or self.out.jump)(top)
        self.out.mark(done)
        self.block(node.orelse)
        self.out.mark(out)

    def iterate(self, node: ast.For) -> None:
        expressions = self.expressions
        match node.iter:
            case ast.Call(function, arguments) if expressions.read(function) == Known(range):
                bounds = [expressions.read(argument) for argument in arguments]
                if not all(isinstance(bound, Known) for bound in bounds):
                    return self.count_between(node, *[Known(0)] * (len(bounds) == 1), *bounds)
        items = expressions.read(node.iter)
        if not isinstance(items, Known) or isinstance(items.value, bytes):
            self.spell(node, expressions.word(items))
        elif isinstance(items.value, range):
            self.count(node, items.value, lambda counter: counter)
        else:
            self.count(node, range(len(items.value)), lambda n: expressions.element(items, n))

    def count(self, node: ast.For, span: range, item: Callable[[Node], Node]) -> None:
        if not span:
            self.block(node.orelse)
            return
        unread = isinstance(node.target, ast.Name) and node.target.id not in self.source.read
        if unread := unread and ast.unparse(node.target) in self.source.locals:
            span = range(len(span), 0, -1)
        counter = tree.temporary("counter")
        self.out.assign(counter, Number(span.start & MASK))

        def enter(_done: int) -> None:
            if not unread:
                self.assign(node.target, item(counter))

        def advance(top: int) -> None:
            self.update(counter, ast.Add(), Known(span.step))
            self.out.branch(tree.equal(counter, Number(span[-1] + span.step & MASK)), False, top)

        self.loop(node, enter, advance)

    def count_between(
        self, node: ast.For, start: Node, stop: Node, step: Node | None = None
    ) -> None:
        step = step or Known(1)
        if not isinstance(step, Known) or not step.value:
            raise ValueError("a range's step must be a constant other than 0")
        counter = tree.temporary("counter")
        self.out.assign(counter, self.expressions.word(start))
        limit = self.out.hold(self.expressions.word(stop))
        # Downwards the comparison wraps, so that a range can stop at -1.
        above = tree.binary(Op.AND, tree.binary(Op.SUBTRACT, limit, counter), Number(SIGN))

        def enter(done: int) -> None:
            self.out.branch(Below(counter, limit) if step.value > 0 else above, False, done)
            self.assign(node.target, counter)

        def advance(top: int) -> None:
            self.update(counter, ast.Add(), step)
            self.out.jump(top)

        self.loop(node, enter, advance)

    def spell(self, node: ast.For, text: Node) -> None:
        place, byte_at = tree.temporary("place"), self.expressions.byte_at
        self.out.assign(place, text)
        last = self.out.hold(tree.binary(Op.ADD, byte_at(place), place))

        def enter(done: int) -> None:
            self.out.branch(Not(tree.equal(place, last)), False, done)
            self.update(place, ast.Add(), Known(1))
            self.assign(node.target, byte_at(place))

        self.loop(node, enter)
