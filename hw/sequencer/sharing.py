"""Keeps one copy of instructions that a program repeats."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from hw.sequencer import isa
from hw.sequencer.flow import Code
from hw.sequencer.isa import Instruction, Op
from hw.sequencer.jumps import straighten

_LONGEST = 16


def _share_some_tails(code: Code, labels: Iterator[int]) -> Code:
    # For each way of going on, the places that do so. A label comes first: it needs no jump.
    ways: dict[Hashable, list[int]] = defaultdict(list)
    for n, step in enumerate(code):
        if step.op == Op.LABEL and n and code[n - 1].op not in isa.ENDS:
            ways[step.target].insert(0, n)
        elif step.op in isa.ENDS:
            ways[step.target].append(n)

    def common(kept: int, copy: int) -> int:
        length = 0
        while min(kept, copy) > length:
            a, b = kept - length - 1, copy - length - 1
            if code[a][:-1] != code[b][:-1] or code[a].op in (Op.LABEL, *isa.ENDS):
                break
            length += 1
        return length

    marks: dict[int, int] = {}
    replaced: dict[int, Code] = {}
    for ends in ways.values():
        originals = ends[:1]
        for copy in ends[1:]:
            length, kept = max((common(kept, copy), -kept) for kept in originals)
            kept = -kept
            if not length:
                originals.append(copy)
                continue
            label = marks.setdefault(kept - length, next(labels))
            replaced |= {n: [] for n in range(copy - length, copy)}
            replaced[copy] = [Instruction(Op.JUMP, target=label, origin=code[copy].origin)]
    result = []
    for n, step in enumerate(code):
        if n in marks:
            result.append(Instruction(Op.LABEL, target=marks[n]))
        result += replaced.get(n, [step])
    return result


def share_tails(code: Code, labels: Iterator[int]) -> Code:
    """Where two paths end alike, one jumps into the other."""
    while True:
        shorter = straighten(_share_some_tails(code, labels), labels)
        if _words(shorter) >= _words(code):
            return code
        code = shorter


def _words(code: Code) -> int:
    return sum(step.op != Op.LABEL for step in code)


def _best_repeat(code: Code) -> tuple[int, int, list[int]]:
    """The words saved by the best subroutine, its length, and where it would be called."""
    keys: dict[Hashable, int] = {}
    straight = [
        keys.setdefault(step[:-1], len(keys))
        if step.op == Op.CALL or (step.target is None and step.op != Op.RETURN)
        else None
        for step in code
    ]
    best: tuple[int, int, list[int]] = (0, 0, [])
    groups = [list(range(len(code)))]
    for length in range(1, _LONGEST + 1):
        longer: dict[Hashable, list[int]] = defaultdict(list)
        for number, starts in enumerate(groups):
            for start in starts:
                if (key := straight[start + length - 1]) is not None:
                    longer[number, key].append(start)
        groups = [starts for starts in longer.values() if len(starts) > 1]
        for starts in groups:
            apart: list[int] = []
            for start in starts:
                if not apart or start >= apart[-1] + length:
                    apart.append(start)
            returns = code[starts[0] + length - 1].op != Op.CALL
            best = max(best, (len(apart) * (length - 1) - length - returns, length, apart))
    return best


def outline(code: Code, labels: Iterator[int], excess: int) -> Code:
    """Makes subroutines of repeats until ``excess`` words are saved, or none is left."""
    while excess > 0:
        saved, length, starts = _best_repeat(code)
        if saved <= 0:
            break
        label = next(labels)
        *body, last = code[starts[0] : starts[0] + length]
        leave = Instruction(Op.RETURN, value=True, origin=last.origin)
        body += [last._replace(op=Op.JUMP)] if last.op == Op.CALL else [last, leave]
        code = [*code, Instruction(Op.LABEL, target=label), *body]
        for start in reversed(starts):
            call = Instruction(Op.CALL, target=label, origin=code[start].origin)
            code[start : start + length] = [call]
        excess -= saved
    return code
