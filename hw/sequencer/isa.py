"""The instruction set: its encoding, its timing, and the form in which the compiler holds it.

A word is an :class:`Op` in bits 12 to 17, and an argument. The state is the accumulator, the index
register, the borrow of the last subtraction, and a stack of return addresses.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from hw.sequencer.language import Port

WORD_BITS = 18
ARGUMENT_BITS = 12
ADDRESS_BITS = 9
DATA_WORDS = 1 << ADDRESS_BITS
STACK_DEPTH = 16


class Op(IntEnum):
    # The accumulator meets an operand: a number, a word of memory or a port.
    LOAD = 0
    AND = 1
    OR = 2
    XOR = 3
    ADD = 4
    SUBTRACT = 5
    INDEX = 6
    SHIFT = 7
    # The result goes to the operand as well as the accumulator.
    STORE = 8
    AND_TO = 9
    OR_TO = 10
    XOR_TO = 11
    ADD_TO = 12
    RETURN = 13
    INCREMENT = 14
    DECREMENT = 15
    SET = 16  # plus a number below 16
    # The accumulator is tested against a byte, in bits 0 to 7. Bits 8 to 13 are a distance.
    IF_EQUAL = 32
    IF_BELOW = 40
    IF_CLEAR = 48
    # The argument is an address.
    IF_ZERO = 56
    IF_BORROW = 57
    IF_NEGATIVE = 58
    JUMP = 59
    CALL = 63
    #: Marks a place while compiling, and takes no word.
    LABEL = 64


# Bits of a word.
NEGATE = 14  # a branch's condition
IMMEDIATE = 11  # in an instruction that only reads: the bits below are the operand
SETTLE = 11  # in one that writes or shifts: the next instruction waits for it
PORT = 10
INDEXED = 9  # with memory
BLOCKS = 9  # with a port
FILL = 7  # in a shift: zeros come in. Bits 0 to 4 count bits to the right, 5 and 6 bytes leftwards.
#: The argument with which INDEX takes the accumulator.
FROM_ACCUMULATOR = 1 << IMMEDIATE | 1 << PORT

IMMEDIATES = range(1 << IMMEDIATE)
SETTABLE = range(16)
TESTABLE = range(256)
DISTANCES = range(-16, 48)

# Cycles from the start of one instruction to that of the next, where it is not 1.
JUMP_CYCLES = 4
SETTLE_CYCLES = 5
BRANCH_CYCLES = 8
#: A shift by more bits than this holds up the next instruction further, a cycle for each.
FREE_BITS = 3

UPDATES = {Op.AND: Op.AND_TO, Op.OR: Op.OR_TO, Op.XOR: Op.XOR_TO, Op.ADD: Op.ADD_TO}
READS = {Op.LOAD, Op.SUBTRACT, Op.INDEX, *UPDATES}
MODIFIES = {Op.INCREMENT, Op.DECREMENT, *UPDATES.values()}
WRITES = {Op.STORE, Op.SET, *MODIFIES}
NEAR = {Op.IF_EQUAL, Op.IF_BELOW, Op.IF_CLEAR}
BRANCHES = {Op.IF_ZERO, Op.IF_BORROW, Op.IF_NEGATIVE, *NEAR}
ENDS = {Op.JUMP, Op.RETURN}


@dataclass(eq=False)
class Cell:
    """Consecutive words of data memory, with their values at power-up."""

    name: str
    init: list[int] = field(default_factory=lambda: [0])
    #: A function's own word, which may be shared once its value is no longer needed.
    local: bool = False
    at: int | None = None


class Word(NamedTuple):
    cell: Cell
    offset: int = 0
    indexed: bool = False

    def overlaps(self, other: object) -> bool:
        if not isinstance(other, Word) or other.cell is not self.cell:
            return False
        return self.indexed or other.indexed or self.offset == other.offset

    def __str__(self) -> str:
        place = f"[{'index+' * self.indexed}{self.offset}]"
        return self.cell.name + place * (len(self.cell.init) > 1)


class Slot(NamedTuple):
    """A port's value or, with ``status``, whether a stream is ready."""

    port: Port
    status: bool = False
    blocks: bool = False

    def __str__(self) -> str:
        return f"port {self.port.name}{'.ready' * self.status}"


Operand = int | Word | Slot | None


class Instruction(NamedTuple):
    op: Op
    operand: Operand = None
    #: What is set, tested against or shifted by. In RETURN, whether there is a result.
    value: int = 0
    negate: bool = False
    #: The number of a label.
    target: int | None = None
    #: The function that it came from. It is last, so that ``[:-1]`` is what it does.
    origin: str = ""


def shift(*, bits: int = 0, octets: int = 0, fill: bool = False) -> int:
    """The argument of SHIFT."""
    return bits | octets << 5 | fill << FILL


def shift_parts(argument: int) -> tuple[int, int, bool]:
    return argument & 31, argument >> 5 & 3, bool(argument >> FILL & 1)


def rotation(left: int) -> int:
    """The quickest SHIFT that rotates. It must end within the cycles that it waits for."""
    ways = (((8 * octets - left) % 32, octets) for octets in range(4))
    bits, octets = min(way for way in ways if min(way[0], FREE_BITS) + way[1] <= SETTLE_CYCLES)
    return shift(bits=bits, octets=octets)


def decode(code: int) -> Op:
    """The operation of a word whose upper six bits are ``code``."""
    if code < Op.IF_EQUAL:
        return Op(min(code, Op.SET))
    if code < Op.IF_ZERO:
        return Op(code & ~7)
    return Op.CALL if code == Op.CALL else Op(code & ~4)
