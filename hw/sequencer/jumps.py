"""Straightens the flow of control."""

from collections.abc import Iterator

from hw.sequencer import isa
from hw.sequencer.flow import Code, places, reachable
from hw.sequencer.isa import Instruction, Op
from hw.sequencer.language import SIGN


def is_taken(branch: Instruction, accumulator: int) -> bool | None:
    """Whether a branch is taken, or ``None`` if the accumulator does not decide it."""
    holds = {
        Op.IF_ZERO: accumulator == 0,
        Op.IF_EQUAL: accumulator == branch.value,
        Op.IF_BELOW: accumulator < branch.value,
        Op.IF_CLEAR: accumulator & branch.value == 0,
        Op.IF_NEGATIVE: accumulator >= SIGN,
    }.get(branch.op)
    return None if holds is None else holds != branch.negate


def following(code: Code, n: int) -> int:
    """The first instruction from ``n`` on that is not a label."""
    while n < len(code) - 1 and code[n].op == Op.LABEL:
        n += 1
    return n


def prune(code: Code) -> Code:
    """Without what never runs, and with one label for each place that something goes to."""
    kept = reachable(code, places(code), 0, enter=True)
    code = [step for n, step in enumerate(code) if n in kept]
    first: dict[int, int | None] = {}
    names = {
        label: first.setdefault(following(code, n), label) for label, n in places(code).items()
    }
    code = [
        step._replace(target=names[step.target])
        if step.op != Op.LABEL and names.get(step.target) != step.target
        else step
        for step in code
    ]
    wanted = {step.target for step in code if step.op != Op.LABEL}
    return [step for step in code if step.op != Op.LABEL or step.target in wanted]


def _thread(code: Code) -> Code:
    labels = places(code)

    def landing(step: Instruction) -> int:
        return following(code, labels[step.target])

    result = []
    dropped = -1
    for n, step in enumerate(code):
        if n == dropped:
            continue
        if step.target is None or step.op == Op.LABEL:
            result.append(step)
            continue
        seen = set()
        while code[landing(step)].op == Op.JUMP and step.target not in seen:
            seen.add(step.target)
            step = step._replace(target=code[landing(step)].target)
        there, onward = landing(step), following(code, n + 1)
        if step.op == Op.CALL:
            if code[there].op == Op.RETURN:
                continue
            if code[there].target is None and code[following(code, there + 1)].op == Op.RETURN:
                step = code[there]
            elif code[onward].op == Op.RETURN:
                step = step._replace(op=Op.JUMP)
        elif there == onward:
            continue
        elif step.op == Op.JUMP:
            step = code[there] if code[there].op == Op.RETURN else step
        elif code[n + 1].op == Op.JUMP and there == following(code, n + 2):
            step, dropped = step._replace(negate=not step.negate, target=code[n + 1].target), n + 1
        result.append(step)
    return result


def _decide(code: Code, fresh: Iterator[int]) -> Code:
    """Sends a number straight to where the branch that it is bound for would."""
    labels = places(code)
    jumps: dict[int, Instruction] = {}
    added: dict[int, int] = {}
    for n, step in enumerate(code[:-1]):
        if step.op != Op.LOAD or not isinstance(step.operand, int):
            continue
        there = following(code, labels[code[n + 1].target] if code[n + 1].op == Op.JUMP else n + 1)
        taken = is_taken(code[there], step.operand)
        if taken is not None:
            target = code[there].target if taken else added.setdefault(there, next(fresh))
            jumps[n] = Instruction(Op.JUMP, target=target, origin=step.origin)
    result = []
    for n, step in enumerate(code):
        result.append(step)
        if n in jumps:
            result.append(jumps[n])
        if n in added:
            result.append(Instruction(Op.LABEL, target=added[n]))
    return result


def _pull(code: Code) -> Code:
    """Puts a run of code that nothing falls into in the place of a jump to it."""
    runs: list[Code] = [[]]
    for step in code:
        runs[-1].append(step)
        if step.op in isa.ENDS:
            runs.append([])
    runs = [run for run in runs if run]
    starts = {run[0].target: run for run in runs[1:] if run[0].op == Op.LABEL}
    for run in runs:
        while run and run[-1].op == Op.JUMP:
            pulled = starts.get(run[-1].target)
            # Moving a long run could put near branches out of reach.
            if not pulled or pulled is run or len(pulled) > 12:
                break
            run[-1:] = pulled
            pulled.clear()
    return [step for run in runs for step in run]


def straighten(code: Code, fresh: Iterator[int]) -> Code:
    for _ in range(8):  # A loop of nothing but jumps would go round for ever.
        code, earlier = prune(_thread(prune(_decide(code, fresh)))), code
        if code == earlier:
            break
    return prune(_pull(code))
