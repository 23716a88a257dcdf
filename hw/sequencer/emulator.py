"""Runs a program's ROM in Python, and counts the cycles that the core would take.

Each stretch of instructions is translated into a Python function when it first runs.
"""

from collections.abc import Callable
from typing import Any

from hw.sequencer import isa
from hw.sequencer.isa import Op
from hw.sequencer.language import MASK, SIGN, InStream, OutStream, Strobe
from hw.sequencer.program import Program

#: From the accumulator, index and borrow to those, the next address and the cycles taken.
_Stretch = Callable[[int, int, bool], tuple[int, int, bool, int, int]]

_RESULTS = {
    Op.LOAD: "a = {}",
    Op.AND: "a &= {}",
    Op.OR: "a |= {}",
    Op.XOR: "a ^= {}",
    Op.ADD: f"a = a + {{}} & {MASK}",
    Op.SUBTRACT: f"a -= {{}}; b = a < 0; a &= {MASK}",
    Op.INDEX: "x = {}",
    Op.STORE: "pass",
    Op.INCREMENT: f"a = {{}} + 1 & {MASK}",
    Op.DECREMENT: f"a = {{}} - 1 & {MASK}",
}
_RESULTS |= {update: _RESULTS[op] for op, update in isa.UPDATES.items()}
_CONDITIONS = {
    Op.IF_EQUAL: "a == {}",
    Op.IF_BELOW: "a < {}",
    Op.IF_CLEAR: "not a & {}",
    Op.IF_ZERO: "not a",
    Op.IF_BORROW: "b",
    Op.IF_NEGATIVE: f"a >= {SIGN}",
}


def _is_immediate(op: Op, word: int) -> bool:
    return op in isa.READS and bool(word >> isa.IMMEDIATE & 1)


def _uses_port(word: int) -> bool:
    op = isa.decode(word >> isa.ARGUMENT_BITS)
    has_operand = op in isa.READS or op in isa.WRITES
    return has_operand and not _is_immediate(op, word) and bool(word >> isa.PORT & 1)


def _leave(address: int | str, cycles: int) -> str:
    return f"return a, x, b, {address}, {cycles}"


def _shift(word: int) -> tuple[str, int]:
    bits, octets, fill = isa.shift_parts(word)
    left = (8 * octets - bits) % 32
    result = f"a >> {bits} << {8 * octets}" if fill else f"(a << {left} | a >> {32 - left})"
    cycles = isa.SETTLE_CYCLES + max(bits - isa.FREE_BITS, 0) if word >> isa.SETTLE & 1 else 1
    return f"a = {result} & {MASK}", cycles


class Emulator:
    """A sequencer just out of reset. Its ports are the program's own port objects."""

    def __init__(self, program: Program, image: bytes | None = None) -> None:
        self.program = program
        self.memory = program.memory(image)
        self.cycles = 0
        self.address = 0
        self._registers = (0, 0, False)
        self._stretches: dict[int, tuple[_Stretch, bool]] = {}
        self._names = {f"port{n}": slot.port for n, slot in enumerate(program.slots)}
        self._names |= {"memory": self.memory, "stack": []}

    def read(self, owner: Any, key: str | int) -> int:
        return self.memory[self.program.address(owner, key)]

    def write(self, owner: Any, key: str | int, value: int) -> None:
        self.memory[self.program.address(owner, key)] = value & MASK

    def run(self, cycles: int, until: Callable[[], object] | None = None) -> bool:
        """Runs for at least ``cycles``, or until ``until()`` holds after an access to a port."""
        end, stretches = self.cycles + cycles, self._stretches
        (a, x, b), address, met = self._registers, self.address, False
        try:
            while self.cycles < end and not met:
                stretch, at_port = stretches.get(address) or self._translate(address)
                a, x, b, address, taken = stretch(a, x, b)
                self.cycles += taken
                met = at_port and until is not None and bool(until())
        finally:
            self._registers, self.address = (a, x, b), address
        return met

    def _translate(self, start: int) -> tuple[_Stretch, bool]:
        """An access to a port is a stretch of its own, so that ``cycles`` is exact there."""
        rom, at_port = self.program.rom, _uses_port(self.program.rom[start])
        lines, cycles, address = [], 0, start
        while address == start or not (at_port or _uses_port(rom[address])):
            word = rom[address]
            op = isa.decode(word >> isa.ARGUMENT_BITS)
            target = word % (1 << isa.ARGUMENT_BITS)
            if op in isa.NEAR:
                first = isa.DISTANCES.start
                target = address + ((word >> 8) - first) % len(isa.DISTANCES) + first
            address += 1
            if op in isa.BRANCHES:
                test = "not " * (word >> isa.NEGATE & 1) + _CONDITIONS[op].format(word & 0xFF)
                lines.append(f"if {test}: {_leave(target, cycles + isa.BRANCH_CYCLES)}")
                cycles += 1
            elif op == Op.RETURN:
                lines.append(_leave("stack.pop()", cycles + isa.BRANCH_CYCLES))
                break
            elif op in (Op.JUMP, Op.CALL):
                lines += [f"stack.append({address})"] * (op == Op.CALL)
                lines.append(_leave(target, cycles + isa.JUMP_CYCLES))
                break
            else:
                line, taken = _shift(word) if op == Op.SHIFT else self._move(op, word, address - 1)
                lines.append(line)
                cycles += taken
        lines.append(_leave(address, cycles))
        exec("\n    ".join(["def stretch(a, x, b):", *lines]), self._names)
        self._stretches[start] = (self._names["stretch"], at_port)  # pyright: ignore
        return self._stretches[start]

    def _move(self, op: Op, word: int, address: int) -> tuple[str, int]:
        number, wait = word % isa.DATA_WORDS, ""
        settles = op == Op.INDEX or (op in isa.WRITES and word >> isa.SETTLE & 1)
        if _uses_port(word):
            port, status, _ = self.program.slots[number]
            name, blocks = f"port{number}", word >> isa.BLOCKS & 1
            operand = f"int({name}.ready())" if status else f"{name}.value"
            if isinstance(port, InStream) and not status:
                operand, settles = f"{name}.{'get' if blocks else 'peek'}()", settles or blocks
            store = {Strobe: f"{name}()", OutStream: f"{name}.put(a)"}.get(type(port))
            if blocks:
                wait = f"if not {name}.ready(): {_leave(address, isa.BRANCH_CYCLES)}\n    "
        elif _is_immediate(op, word):
            operand, store = str(word % len(isa.IMMEDIATES)), None
            operand = "a" if op == Op.INDEX and word >> isa.PORT & 1 else operand
        else:
            indexed = f"x + {number} & {isa.DATA_WORDS - 1}"
            operand, store = f"memory[{indexed if word >> isa.INDEXED & 1 else number}]", None
        result = _RESULTS.get(op, f"a = {word >> isa.ARGUMENT_BITS & 15}").format(operand)
        if op in isa.WRITES:
            result += f"; {store or operand + ' = a'}"
        return wait + result, isa.SETTLE_CYCLES if settles else 1
