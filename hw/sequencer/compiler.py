"""From a Python function, and all that it calls, to a :class:`Program`."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any

from hw.sequencer import isa
from hw.sequencer.assembler import assemble, reach
from hw.sequencer.data import Data
from hw.sequencer.flow import Code, call_depth
from hw.sequencer.isa import Instruction, Op, Slot
from hw.sequencer.language import Port, Ports
from hw.sequencer.optimiser import optimise
from hw.sequencer.program import Program
from hw.sequencer.sharing import outline, share_tails
from hw.sequencer.source import CompileError, Source
from hw.sequencer.statements import Function
from hw.sequencer.tree import Known, Node, Routine


class _Unit:
    def __init__(self, ports: list[Port]) -> None:
        self.ports = ports
        self.data = Data()
        self.labels = itertools.count()
        self.routines: dict[Hashable, Routine] = {}
        self._open: list[Hashable] = []
        self._kept: list[Any] = []

    def slot(self, port: Port, *, status: bool = False, blocks: bool = False) -> Slot:
        if port not in self.ports:
            raise ValueError("this port is in none of the Ports given to compile_program")
        return Slot(port, status, blocks)

    def routine(self, function: FunctionType, arguments: dict[str, Node]) -> Routine:
        """The function's code for these build-time arguments and these kinds of the others."""
        key = (function, *map(self._identity, arguments.values()))
        if key in self._open or len(self._open) > 4 * isa.STACK_DEPTH:
            raise ValueError(f"{function.__name__} is recursive")
        if key not in self.routines:
            self._open.append(key)
            self.routines[key] = Function(self, Source(function), self.labels).compile(arguments)
            self._open.pop()
        return self.routines[key]

    def _identity(self, argument: Node) -> Hashable:
        if not isinstance(argument, Known):
            return argument.kind
        self._kept.append(argument.value)  # So that no other object takes its id.
        return (argument.value,) if isinstance(argument.value, Hashable) else id(argument.value)

    def link(self, entry: Routine) -> Code:
        """All the code, with each routine that is called once in the place of its call."""
        stop = next(self.labels)
        start = [
            Instruction(Op.CALL, target=entry.label),
            Instruction(Op.LABEL, target=stop),
            Instruction(Op.JUMP, target=stop),
        ]
        bodies = {routine.label: routine.code for routine in self.routines.values()}
        every = itertools.chain(start, *bodies.values())
        callers = Counter(step.target for step in every if step.op == Op.CALL)

        def expand(body: Code) -> Code:
            code = []
            for step in body:
                if step.op != Op.CALL or step.target is None or callers[step.target] > 1:
                    code.append(step)
                    continue
                end = Instruction(Op.LABEL, target=next(self.labels))
                for inner in expand(bodies[step.target]):
                    leave = end._replace(op=Op.JUMP, origin=inner.origin)
                    code.append(leave if inner.op == Op.RETURN else inner)
                code.append(end)
            return code

        code = expand(start)
        for label, body in bodies.items():
            if callers[label] > 1:
                code += [Instruction(Op.LABEL, target=label), *expand(body)]
        return code


def compile_program(entry: Callable[[], object], *ports: Ports, rom_words: int = 2048) -> Program:
    """The program that runs ``entry`` after reset, and stops if that returns.

    Variables start with the values that they have now. A program of more than ``rom_words`` has
    repeated sequences made into subroutines, which costs cycles, until it fits.
    """
    if not 1 <= rom_words <= 1 << isa.ARGUMENT_BITS:
        raise ValueError(f"rom_words must be 1 to {1 << isa.ARGUMENT_BITS}, not {rom_words}")
    members = (member for group in ports for member in vars(group).values())
    named = list(dict.fromkeys(member for member in members if isinstance(member, Port)))
    for name, count in Counter(port.name for port in named).items():
        if count > 1:
            raise CompileError(f"{count} ports are named {name}")
    function = entry.__func__ if isinstance(entry, MethodType) else entry
    if not isinstance(function, FunctionType):
        raise CompileError(f"{entry!r} is not a function")
    owners = [Known(entry.__self__)] if isinstance(entry, MethodType) else []
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    if len(names) != len(owners):
        raise CompileError(f"{function.__name__} is the entry, so it can take no arguments")

    unit = _Unit(named)
    code = unit.link(unit.routine(function, dict(zip(names, owners, strict=True))))
    code = share_tails(optimise(code, unit.labels), unit.labels)
    while (words := sum(step.op != Op.LABEL for step in reach(code, unit.labels))) > rom_words:
        shorter = outline(code, unit.labels, words - rom_words)
        if shorter is code:
            raise CompileError(f"the program takes {words} words, and the ROM has {rom_words}")
        code = shorter
    if (depth := call_depth(code)) > isa.STACK_DEPTH:
        raise CompileError(f"calls nest {depth} deep, and the stack holds {isa.STACK_DEPTH}")
    return assemble(reach(code, unit.labels), unit.data, named)
