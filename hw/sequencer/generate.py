"""Instructions for expressions. Reloads and needless stores are left for the optimiser."""

from collections.abc import Callable, Iterator
from itertools import combinations

from hw.sequencer import isa
from hw.sequencer.isa import Instruction, Op, Operand, Slot, Word
from hw.sequencer.language import MASK, SIGN
from hw.sequencer.tree import (
    Below,
    Binary,
    Call,
    Choose,
    Effect,
    Either,
    Extreme,
    Known,
    Let,
    Node,
    Not,
    Number,
    Place,
    Rotate,
    calls,
    commute,
    temporary,
    uses_ports,
)

#: The shifts that one instruction does, by their leftward rotation and the mask that follows it.
_SHIFTS = {
    **{(32 - n, MASK >> n): isa.shift(bits=n, fill=True) for n in range(1, 17)},
    **{(8 * n, MASK << 8 * n & MASK): isa.shift(octets=n, fill=True) for n in (1, 2, 3)},
}


def is_direct(node: Node | None) -> bool:
    return isinstance(node, Number) or (isinstance(node, Place) and node.index is None)


def is_operand(node: Node) -> bool:
    """Whether an instruction can name it, with no need of the accumulator."""
    return is_direct(node) or (isinstance(node, Place) and is_direct(node.index))


class Generator:
    def __init__(self, origin: str, labels: Iterator[int]) -> None:
        self.code: list[Instruction] = []
        self.origin = origin
        self.label: Callable[[], int] = labels.__next__

    def emit(
        self,
        op: Op,
        operand: Operand = None,
        value: int = 0,
        negate: bool = False,
        target: int | None = None,
    ) -> None:
        self.code.append(Instruction(op, operand, value, negate, target, self.origin))

    def mark(self, label: int) -> None:
        self.emit(Op.LABEL, target=label)

    def jump(self, label: int) -> None:
        self.emit(Op.JUMP, target=label)

    def apply(self, op: Op, node: Node) -> None:
        if isinstance(node, Number):
            self.emit(op, node.value)
            return
        assert isinstance(node, Place)
        if node.index is not None:
            self.apply(Op.INDEX, node.index)
        self.emit(op, node.operand)

    def hold(self, node: Node) -> Node:
        """Evaluates ``node`` now, and gives an operand that keeps its value."""
        if isinstance(node, Number):
            return node
        place = temporary(kind=node.kind)
        self.assign(place, node)
        return place

    def load(self, node: Node) -> None:
        match node:
            case Number() | Place() if is_operand(node):
                self.apply(Op.LOAD, node)
            case Place(operand, Node() as index):
                self.apply(Op.LOAD, Place(operand, self.hold(index)))
            case Binary(Op.AND, Rotate(Place(Word(), None) as value, 1), Number(0xFFFF_FFFE)):
                self.combine(Op.ADD, value, value)
            case Binary(Op.AND, Rotate(value, left), Number(mask)) if (left, mask) in _SHIFTS:
                self.load(value)
                self.emit(Op.SHIFT, value=_SHIFTS[left, mask])
            case Binary(op, left, right):
                self.combine(op, left, right)
            case Rotate(value, left):
                self.load(value)
                self.emit(Op.SHIFT, value=isa.rotation(left))
            case Extreme():
                self.extreme(node)
            case Not(Not(value)) if not isinstance(value, Below | Not | Either):
                self.load(Either(False, value, Number(1)))
            case Below() | Not():
                self.load(Choose(node, Number(1), Number(0)))
            case Either(stops_on, left, right):
                end = self.label()
                self.load(left)
                self.emit(Op.IF_ZERO, negate=stops_on, target=end)
                self.load(right)
                self.mark(end)
            case Choose(test, chosen, other):
                otherwise, end = self.label(), self.label()
                self.branch(test, False, otherwise)
                self.load(chosen)
                self.jump(end)
                self.mark(otherwise)
                self.load(other)
                self.mark(end)
            case Let(place, value, body):
                self.assign(place, value)
                self.load(body)
            case Effect(op, operand):
                self.emit(op, operand)
            case Call():
                self.call(node)
            case _:
                assert isinstance(node, Known), node

    def combine(self, op: Op, left: Node, right: Node) -> None:
        if not is_operand(right):
            if not commute(left, right):
                left = self.hold(left)
            if op != Op.SUBTRACT and is_operand(left):
                left, right = right, left
            else:
                right = self.hold(right)
        self.load(left)
        self.apply(op, right)

    def extreme(self, node: Extreme) -> None:
        """``right`` plus the difference from it, or plus 0."""
        left, right, end = node.left, node.right, self.label()
        if not is_operand(right) or uses_ports(right):
            left = left if commute(left, right) else self.hold(left)
            if is_operand(left) and not uses_ports(left):
                left, right = right, left
            else:
                right = self.hold(right)
        if isinstance(left, Number):
            left, right = right, left
        if isinstance(right, Number) and right.value in isa.TESTABLE:
            self.load(left)
            self.emit(Op.IF_BELOW, None, right.value, node.largest, end)
            self.load(right)
            self.mark(end)
            return
        self.combine(Op.SUBTRACT, left, right)
        self.emit(Op.IF_BORROW, negate=node.largest, target=end)
        self.load(Number(0))
        self.mark(end)
        self.apply(Op.ADD, right)

    def call(self, node: Call) -> None:
        pairs = list(zip(node.routine.parameters, node.arguments, strict=True))
        ordered = all(commute(a, b) for a, b in combinations(node.arguments, 2))
        # A call among the arguments may be to the same routine, and use its parameters.
        if not ordered or any(map(calls, node.arguments)):
            pairs = [(parameter, self.hold(argument)) for parameter, argument in pairs]
        for parameter, argument in sorted(pairs, key=lambda pair: pair[0] is node.routine.carried):
            if parameter is node.routine.carried:
                self.load(argument)
            else:
                self.assign(parameter, argument)
        self.emit(Op.CALL, target=node.routine.label)

    def assign(self, place: Place, value: Node) -> None:
        if place.index is not None and not is_direct(place.index):
            if not commute(value, place.index):
                value = self.hold(value)
            place = Place(place.operand, self.hold(place.index))
        match value:
            case Binary(Op.AND, Rotate() as inner, Number(mask)) if (
                isinstance(place.operand, Slot) and place.operand.port.mask & ~mask == 0
            ):
                value = inner
            case Binary(Op.ADD, left, Number(1 | 0xFFFF_FFFF as step)) if left == place:
                return self.apply(Op.INCREMENT if step == 1 else Op.DECREMENT, place)
            case Binary(op, left, right) if op in isa.UPDATES:
                if left == place and commute(left, right):
                    left, right = right, left
                if right == place:
                    self.load(left)
                    return self.apply(isa.UPDATES[op], place)
        self.load(value)
        self.apply(Op.STORE, place)

    def branch(self, test: Node, when: bool, target: int) -> None:
        """Goes to ``target`` if the truth of ``test`` is ``when``."""
        match test:
            case Number(value):
                if bool(value) == when:
                    self.jump(target)
            case Not(value):
                self.branch(value, not when, target)
            case Either(stops_on, left, right):
                skip = self.label()
                self.branch(left, stops_on, target if stops_on == when else skip)
                self.branch(right, when, target)
                self.mark(skip)
            case Let(place, value, body):
                self.assign(place, value)
                self.branch(body, when, target)
            case Below(left, Number(1)):
                self.branch(left, not when, target)
            case Below(Number(limit), right) if limit < MASK:
                self.branch(Below(right, Number(limit + 1)), not when, target)
            case Below(left, Number(limit)) if limit in isa.TESTABLE:
                self.load(left)
                self.emit(Op.IF_BELOW, None, limit, not when, target)
            case Below(left, right) if (
                is_operand(left) and not is_operand(right) and commute(left, right)
            ):
                skip = self.label()
                self.combine(Op.SUBTRACT, right, left)
                self.emit(Op.IF_BORROW, target=skip if when else target)
                self.emit(Op.IF_ZERO, negate=when, target=target)
                self.mark(skip)
            case Below(left, right):
                self.combine(Op.SUBTRACT, left, right)
                self.emit(Op.IF_BORROW, negate=not when, target=target)
            case Binary(Op.AND, left, Number(mask)) if mask == SIGN:
                self.load(left)
                self.emit(Op.IF_NEGATIVE, negate=not when, target=target)
            case Binary(Op.AND | Op.XOR as op, left, Number(value)) if value in isa.TESTABLE:
                self.load(left)
                self.emit(Op.IF_CLEAR if op == Op.AND else Op.IF_EQUAL, None, value, when, target)
            case Binary(Op.AND, Rotate(value, left), Number(mask)):
                turned = (mask >> left | mask << 32 - left) & MASK
                if mask in isa.TESTABLE and turned not in isa.IMMEDIATES and turned != SIGN:
                    self.load(Rotate(value, left))
                    self.emit(Op.IF_CLEAR, None, mask, when, target)
                else:
                    self.branch(Binary(Op.AND, value, Number(turned)), when, target)
            case _:
                self.load(test)
                self.emit(Op.IF_ZERO, negate=when, target=target)
