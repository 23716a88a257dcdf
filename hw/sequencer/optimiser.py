"""Removes what is already known or never needed, and lets locals share words."""

from collections import Counter
from collections.abc import Iterator

from hw.sequencer import isa
from hw.sequencer.flow import ACCUMULATOR, BORROW, Code, Facts, Liveness, known, local, summaries
from hw.sequencer.isa import Cell, Instruction, Op, Slot, Word
from hw.sequencer.jumps import is_taken, straighten
from hw.sequencer.language import MASK
from hw.sequencer.tree import ARITHMETIC


def _simplified(step: Instruction, facts: Facts, substitute: bool) -> Instruction | None:
    op, operand, number = step.op, step.operand, facts.number
    if op == Op.STORE and operand in facts.accumulator:
        return None
    if op in (Op.LOAD, Op.INDEX) and not isinstance(operand, Slot) and facts.after(step) is facts:
        return None
    if substitute and op in isa.READS and local(operand):
        sources = [at for copy, at in facts.copies if copy == operand and not local(at)]
        if sources:
            operand = min(sources, key=lambda source: (isinstance(source, Word), str(source)))
            step = step._replace(operand=operand)
    if op == Op.INDEX and local(operand) and operand in facts.accumulator:
        return step._replace(operand=None)
    if number is None:
        return step
    if op in isa.UPDATES and isinstance(operand, int):
        return step._replace(op=Op.LOAD, operand=ARITHMETIC[op](number, operand) & MASK)
    taken = is_taken(step, number)
    if taken is None:
        return step
    return Instruction(Op.JUMP, target=step.target, origin=step.origin) if taken else None


def _use_facts(code: Code, substitute: bool) -> Code:
    # Code that never runs stays: the instruction before it would fall into something else.
    pairs = zip(code, known(code), strict=True)
    steps = (
        step if facts is None else _simplified(step, facts, substitute) for step, facts in pairs
    )
    return [step for step in steps if step]


def _drop_unneeded(code: Code) -> Code:
    live = Liveness(code)

    def is_needed(step: Instruction, after: int) -> bool:
        op, operand = step.op, step.operand
        if isinstance(operand, Slot) and operand.blocks:
            return True
        if op in isa.WRITES:
            made = live.bit(operand) | ACCUMULATOR * (op != Op.STORE)
            return not local(operand) or bool(after & made)
        if (op in isa.READS and op != Op.INDEX) or (op == Op.SHIFT and step.value):
            return bool(after & (ACCUMULATOR | BORROW * (op == Op.SUBTRACT)))
        return True

    return [step for step, after in zip(code, live.after, strict=True) if is_needed(step, after)]


def _pair(a: Instruction, b: Instruction) -> Code | None:
    """Something better than ``a`` and then ``b``."""
    plain = isinstance(a.operand, int) or (isinstance(a.operand, Word) and not a.operand.indexed)
    if a.op == Op.LOAD and plain and b.op == Op.INDEX and b.operand is not None:
        return [b, a]
    if a.op == Op.INDEX == b.op:
        return None if isinstance(a.operand, Slot) else [b]
    if b.op == Op.STORE and a.op in isa.UPDATES and a.operand == b.operand:
        return [a._replace(op=isa.UPDATES[a.op])]
    if a.op == Op.LOAD and b.op == Op.ADD_TO and a.operand in (1, MASK):
        return [b._replace(op=Op.INCREMENT if a.operand == 1 else Op.DECREMENT)]
    return None


def _fuse(a: Instruction, b: Instruction) -> Code | None:
    number = a.operand
    if (a.op, b.op) == (Op.LOAD, Op.STORE) and isinstance(number, int) and number in isa.SETTABLE:
        return [b._replace(op=Op.SET, value=number)]
    return None


def _peephole(code: Code, *, fuse: bool = False) -> Code:
    result: Code = []
    for step in code:
        better = (_fuse if fuse else _pair)(result[-1], step) if result else None
        if better is None:
            result.append(step)
        else:
            result[-1:] = better
    return result


def _share_locals(code: Code, *, only_copies: bool) -> Code:
    """Gives one word to locals that are copies of each other or, failing that, never overlap."""
    live, calls = Liveness(code), summaries(code)
    cells = [cell for cell in live.bits if cell]
    clashes = dict.fromkeys(cells, 0)
    copies: list[tuple[Cell, Cell]] = []
    for step, after, facts in zip(code, live.after, known(code), strict=True):
        if step.op == Op.CALL:
            for cell in calls[step.target].written & clashes.keys():
                clashes[cell] |= after
        elif step.op in isa.WRITES and (cell := local(step.operand)):
            equal = facts.accumulator if facts and step.op == Op.STORE else ()
            sources = sorted(filter(None, map(local, equal)), key=live.bits.__getitem__)
            clashes[cell] |= after & ~sum(live.bits[source] for source in sources)
            copies += [(source, cell) for source in sources]

    leader = {cell: cell for cell in cells}
    members = {cell: live.bits[cell] for cell in cells}

    def join(a: Cell, b: Cell) -> bool:
        a, b = leader[a], leader[b]
        if a is b or clashes[a] & members[b] or clashes[b] & members[a]:
            return False
        clashes[a] |= clashes[b]
        members[a] |= members.pop(b)
        leader.update({cell: a for cell, old in leader.items() if old is b})
        return True

    for (source, copy), _ in Counter(copies).most_common():
        join(source, copy)
    if not only_copies:
        words: list[Cell] = []
        for cell in list(members):
            if not any(join(word, cell) for word in words):
                cell.name = f"local {len(words)}"
                words.append(cell)
    return [
        step._replace(operand=Word(leader[cell])) if (cell := local(step.operand)) else step
        for step in code
    ]


def _settle(code: Code, labels: Iterator[int], *, substitute: bool = True) -> Code:
    for _ in range(20):
        earlier = code
        code = _peephole(_drop_unneeded(_use_facts(straighten(code, labels), substitute)))
        if code == earlier:
            break
    return code


def optimise(code: Code, labels: Iterator[int]) -> Code:
    # To put a copy's source in its place would hide the copies that can share a word.
    code = _share_locals(_settle(code, labels, substitute=False), only_copies=True)
    code = _share_locals(_settle(code, labels), only_copies=False)
    return _peephole(_settle(code, labels), fuse=True)
