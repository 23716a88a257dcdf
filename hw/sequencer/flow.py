"""Analyses of a whole program: what calls do, what is known, and what is still needed."""

from functools import cache
from typing import NamedTuple

from hw.sequencer import isa
from hw.sequencer.isa import Cell, Instruction, Op, Operand, Word

Code = list[Instruction]


def places(code: Code) -> dict[int | None, int]:
    return {step.target: n for n, step in enumerate(code) if step.op == Op.LABEL}


def local(operand: Operand) -> Cell | None:
    return operand.cell if isinstance(operand, Word) and operand.cell.local else None


def reachable(code: Code, labels: dict[int | None, int], start: int, *, enter: bool) -> set[int]:
    """What may run from ``start`` until it returns; with ``enter``, within calls too."""
    seen: set[int] = set()
    waiting = [start]
    while waiting:
        n = waiting.pop()
        while n not in seen and n < len(code):
            seen.add(n)
            op, target = code[n].op, code[n].target
            if target is not None and op != Op.LABEL and (enter or op != Op.CALL):
                waiting.append(labels[target])
            if op in isa.ENDS:
                break
            n += 1
    return seen


def call_depth(code: Code) -> int:
    labels = places(code)

    @cache
    def depth(start: int) -> int:
        steps = (code[n] for n in reachable(code, labels, start, enter=False))
        return max((1 + depth(labels[s.target]) for s in steps if s.op == Op.CALL), default=0)

    return depth(0)


class Summary(NamedTuple):
    """What a call may do."""

    written: set[Cell]
    indexes: bool
    returns: list[int]


def summaries(code: Code) -> dict[int | None, Summary]:
    labels = places(code)

    @cache
    def summary(label: int | None) -> Summary:
        own = reachable(code, labels, labels[label], enter=False)
        steps = [code[n] for n in own]
        inner = [summary(step.target) for step in steps if step.op == Op.CALL]
        stores = (step.operand for step in steps if step.op in isa.WRITES)
        return Summary(
            {at.cell for at in stores if isinstance(at, Word)}.union(*(s.written for s in inner)),
            any(step.op == Op.INDEX for step in steps) or any(s.indexes for s in inner),
            [n for n in own if code[n].op == Op.RETURN],
        )

    return {step.target: summary(step.target) for step in code if step.op == Op.CALL}


class Facts(NamedTuple):
    """What equals the accumulator and the index register, and what locals are copies of."""

    accumulator: frozenset[Operand] = frozenset()
    base: frozenset[Operand] = frozenset()
    copies: frozenset[tuple[Word, Operand]] = frozenset()

    @property
    def number(self) -> int | None:
        return next((value for value in self.accumulator if isinstance(value, int)), None)

    def meet(self, other: "Facts | None") -> "Facts":
        if other is None or other is self:
            return self
        return Facts(
            self.accumulator & other.accumulator, self.base & other.base, self.copies & other.copies
        )

    def without(self, cells: set[Cell]) -> "Facts":
        def kept(operand: Operand) -> bool:
            return not isinstance(operand, Word) or operand.cell not in cells

        copies = frozenset(pair for pair in self.copies if kept(pair[0]) and kept(pair[1]))
        return Facts(
            frozenset(filter(kept, self.accumulator)), frozenset(filter(kept, self.base)), copies
        )

    def after(self, step: Instruction) -> "Facts":
        op, operand = step.op, step.operand
        named = frozenset([operand] if isinstance(operand, int | Word) else [])
        if op in (Op.LOAD, Op.INDEX):
            named |= {b if a == operand else a for a, b in self.copies if operand in (a, b)}
        if op == Op.LOAD:
            return self if named & self.accumulator else self._replace(accumulator=named)
        if op == Op.INDEX:
            source = self.accumulator if operand is None else named
            if source & self.base:
                return self
            return Facts(_direct(self.accumulator), _direct(source), self.copies)
        if op != Op.STORE:
            facts = (
                self.without({operand.cell})
                if op in isa.WRITES and isinstance(operand, Word)
                else self
            )
            return facts._replace(accumulator=named if op in isa.WRITES else frozenset())
        if not isinstance(operand, Word) or operand in self.accumulator:
            return self
        _, index, copies = self.without({operand.cell})
        if self.base & self.accumulator:
            index |= _direct(named)
        if operand.cell.local:
            copies |= {(operand, at) for at in _direct(self.accumulator)}
        # Whatever the store overwrites gets the accumulator's value, so those facts all stand.
        return Facts(self.accumulator | named, index, copies)


def _direct(operands: frozenset[Operand]) -> frozenset[Operand]:
    return frozenset(at for at in operands if not (isinstance(at, Word) and at.indexed))


def known(code: Code) -> list[Facts | None]:
    """What holds before each instruction; ``None`` for one that never runs."""
    calls = summaries(code)
    arriving: dict[int | None, Facts] = {}
    before: list[Facts | None] = [None] * len(code)
    changed = True
    while changed:
        changed = False
        facts: Facts | None = Facts()
        for n, step in enumerate(code):
            op = step.op
            if op == Op.LABEL and step.target in arriving:
                facts = arriving[step.target].meet(facts)
            if facts is not None:
                facts = facts.meet(before[n]) if op == Op.LABEL else facts
            changed |= before[n] != facts
            before[n] = facts
            if facts is None or op == Op.LABEL:
                continue
            if step.target is None:
                facts = None if op == Op.RETURN else facts.after(step)
                continue
            taken = facts
            if op in (Op.IF_ZERO, Op.IF_EQUAL) and facts.number is None:
                equal = facts._replace(accumulator=facts.accumulator | {step.value})
                taken, facts = (facts, equal) if step.negate else (equal, facts)
            arriving[step.target] = taken.meet(arriving.get(step.target))
            if op == Op.JUMP:
                facts = None
            elif op == Op.CALL:
                facts = _returned(facts, calls[step.target], before)
    return before


def _returned(facts: Facts, call: Summary, before: list[Facts | None]) -> Facts | None:
    exits = [at.base for n in call.returns if (at := before[n]) is not None]
    _, index, copies = facts.without(call.written)
    if not exits:
        return None
    return Facts(frozenset(), frozenset.intersection(*exits) if call.indexes else index, copies)


ACCUMULATOR, BORROW = 1, 2
_REPLACE = {Op.LOAD, Op.SET, Op.INCREMENT, Op.DECREMENT}


class Liveness:
    """Which registers and locals are needed after each instruction, as sets of bits."""

    def __init__(self, code: Code) -> None:
        cells = dict.fromkeys(cell for step in code if (cell := local(step.operand)))
        self.bits: dict[Cell | None, int] = {cell: 4 << n for n, cell in enumerate(cells)}
        self.after = [0] * len(code)
        effects = [self._effect(step) for step in code]
        entering: dict[int | None, int] = {}
        changed = True
        while changed:
            changed, live = False, 0
            for n in reversed(range(len(code))):
                op, target = code[n].op, code[n].target
                if op in isa.ENDS:
                    live = 0
                self.after[n] = live
                if op == Op.LABEL:
                    changed |= entering.get(target, 0) != live
                    entering[target] = live
                else:
                    used, made = effects[n]
                    live = live & ~made | used | entering.get(target, 0)

    def bit(self, operand: Operand) -> int:
        return self.bits.get(local(operand), 0)

    def _effect(self, step: Instruction) -> tuple[int, int]:
        """What the instruction uses, and what it replaces."""
        op, bit = step.op, self.bit(step.operand)
        match op:
            case Op.JUMP | Op.LABEL:
                return 0, 0
            case Op.CALL:
                return 0, ACCUMULATOR
            case Op.RETURN:
                return ACCUMULATOR * step.value, 0
            case Op.IF_BORROW:
                return BORROW, 0
            case Op.INDEX:
                return ACCUMULATOR if step.operand is None else bit, 0
            case Op.STORE:
                return ACCUMULATOR, bit
            case Op.SET:
                return 0, ACCUMULATOR | bit
        made = ACCUMULATOR | BORROW * (op == Op.SUBTRACT)
        return bit | ACCUMULATOR * (op not in _REPLACE), made
