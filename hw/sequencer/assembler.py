"""Lays out code and data, and encodes the instructions."""

from collections.abc import Iterator
from itertools import accumulate

from hw.sequencer import isa
from hw.sequencer.data import Data
from hw.sequencer.flow import Code
from hw.sequencer.isa import Cell, Instruction, Op, Slot, Word
from hw.sequencer.language import MASK, Port
from hw.sequencer.program import Program
from hw.sequencer.source import CompileError


def _addresses(code: Code) -> tuple[Code, dict[int | None, int]]:
    steps: Code = []
    labels = {}
    for step in code:
        if step.op == Op.LABEL:
            labels[step.target] = len(steps)
        else:
            steps.append(step)
    return steps, labels


def _relays(steps: Code, labels: dict[int | None, int], own: set[int]) -> dict[int, int | None]:
    """For each near branch that falls short, an instruction in reach that goes on to its target.

    The branches in ``own`` are followed by a jump of their own, which others may use too.
    """
    addresses = list(accumulate((1 + (n in own) for n in range(len(steps))), initial=0))

    def serves(other: int, n: int) -> bool:
        if addresses[other] + (other in own) - addresses[n] not in isa.DISTANCES:
            return False
        if steps[other].op == Op.JUMP or other in own:
            return steps[other].target == steps[n].target
        return steps[other].op == Op.RETURN == steps[labels[steps[n].target]].op

    relays = {}
    for n, step in enumerate(steps):
        if step.op not in isa.NEAR or n in own:
            continue
        if addresses[labels[step.target]] - addresses[n] not in isa.DISTANCES:
            near = range(len(steps))[max(n + isa.DISTANCES.start, 0) : n + isa.DISTANCES.stop]
            relays[n] = next((other for other in near if serves(other, n)), None)
    return relays


def reach(code: Code, fresh: Iterator[int]) -> Code:
    """Sends each near branch whose target is too far through a jump: its own, or one close by."""
    own: set[int] = set()
    steps, labels = _addresses(code)
    while None in (found := _relays(steps, labels, own)).values():
        # The last of those with one target goes first: branches reach further forwards.
        own |= set({steps[n].target: n for n, relay in found.items() if relay is None}.values())
    relays = {n: (relay, relay in own) for n, relay in found.items() if relay is not None}

    names = {relay: next(fresh) for relay in relays.values()}
    marks: dict[tuple[int, bool], list[int | None]] = {key: [name] for key, name in names.items()}
    for label, n in labels.items():
        marks.setdefault((n, False), []).append(label)

    def marked(n: int, inside: bool) -> Code:
        return [Instruction(Op.LABEL, target=label) for label in marks.get((n, inside), [])]

    result: Code = []
    for n, step in enumerate(steps):
        result += marked(n, False)
        if n in own:
            skip = next(fresh)
            result += [step._replace(negate=not step.negate, target=skip), *marked(n, True)]
            result.append(Instruction(Op.JUMP, target=step.target, origin=step.origin))
            result.append(Instruction(Op.LABEL, target=skip))
        else:
            result.append(step._replace(target=names[relays[n]]) if n in relays else step)
    return result + marked(len(steps), False)


def _pool(steps: Code) -> Code:
    """Moves the numbers that no instruction can hold to data memory."""
    cells: dict[int, Cell] = {}
    result = []
    for step in steps:
        number = step.operand
        if isinstance(number, int) and step.op == Op.INDEX:
            step = step._replace(operand=number % isa.DATA_WORDS)
        elif isinstance(number, int) and number not in isa.IMMEDIATES:
            if step.op == Op.ADD and -number & MASK in isa.IMMEDIATES:
                step = step._replace(op=Op.SUBTRACT, operand=-number & MASK)
            else:
                cell = cells.setdefault(number, Cell(f"{number:#x}", [number]))
                step = step._replace(operand=Word(cell))
        result.append(step)
    return result


def _lay_out(cells: list[Cell]) -> dict[Cell, int]:
    if (size := sum(len(cell.init) for cell in cells)) > isa.DATA_WORDS:
        raise CompileError(f"the data take {size} words, and the RAM has {isa.DATA_WORDS}")
    taken = bytearray(isa.DATA_WORDS)
    bases = {}
    for cell in sorted(cells, key=lambda cell: (cell.at is None, -len(cell.init))):
        size = len(cell.init)
        base = taken.find(bytes(size)) if cell.at is None else cell.at
        if base < 0 or taken[base : base + size] != bytes(size):
            where = "among the arrays with fixed addresses" if cell.at is None else f"at {base}"
            raise CompileError(f"there is no room for {size} words {where}")
        taken[base : base + size] = b"\1" * size
        bases[cell] = base
    return bases


def _settling(steps: Code) -> list[bool]:
    """Which instructions hold up the next: those whose effect it might otherwise miss."""
    settles = [False] * len(steps)
    for n, step in reversed(list(enumerate(steps))):
        at = step.operand
        if step.op == Op.SHIFT:
            settles[n] = sum(isa.shift_parts(step.value)[:2]) != 1
        elif step.op in isa.WRITES:
            for later in range(n + 1, min(n + isa.SETTLE_CYCLES, len(steps))):
                op, operand = steps[later].op, steps[later].operand
                reads = op in isa.READS or op in isa.MODIFIES
                if isinstance(operand, Slot):
                    settles[n] = isinstance(at, Slot) and (reads or operand.blocks)
                else:
                    settles[n] = reads and isinstance(at, Word) and at.overlaps(operand)
                if settles[n] or settles[later] or op in (Op.CALL, *isa.ENDS):
                    break
        else:
            settles[n] = step.op == Op.INDEX or (isinstance(at, Slot) and at.blocks)
    return settles


def assemble(code: Code, data: Data, ports: list[Port]) -> Program:
    steps, labels = _addresses(code)
    steps = _pool(steps)
    words = (step.operand.cell for step in steps if isinstance(step.operand, Word))
    fixed = (cell for cell in data.cells if cell.at is not None)
    bases = _lay_out(list(dict.fromkeys([*fixed, *words])))
    used = (step.operand for step in steps if isinstance(step.operand, Slot))
    slots = list(dict.fromkeys(slot._replace(blocks=False) for slot in used))

    def encode(address: int, step: Instruction, settles: bool) -> int:
        word = step.op << isa.ARGUMENT_BITS | step.negate << isa.NEGATE
        if step.op in isa.NEAR:
            return word | (labels[step.target] - address) % len(isa.DISTANCES) << 8 | step.value
        if step.target is not None:
            return word | labels[step.target]
        if step.op not in isa.READS:
            word |= settles << isa.SETTLE
        if step.op == Op.SET:
            word |= step.value << isa.ARGUMENT_BITS
        match step.operand:
            case int(number):
                return word | 1 << isa.IMMEDIATE | number
            case Word(cell, offset, indexed):
                return word | indexed << isa.INDEXED | (bases[cell] + offset) % isa.DATA_WORDS
            case Slot(port, status, blocks):
                return word | 1 << isa.PORT | blocks << isa.BLOCKS | slots.index(Slot(port, status))
        return word | {Op.SHIFT: step.value, Op.INDEX: isa.FROM_ACCUMULATOR}.get(step.op, 0)

    # A word with an IntFlag in it is an IntFlag, which Amaranth would cut to that type's width.
    rom = list(map(int, map(encode, range(len(steps)), steps, _settling(steps))))
    return Program(rom, steps, labels, ports, slots, bases, data)
