"""A core with its program's memories and ports."""

from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.build import Platform
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from hw.cells.ram import Ram
from hw.logic import one_of
from hw.pipeline import registered
from hw.sequencer import isa
from hw.sequencer.core import Core
from hw.sequencer.isa import Slot
from hw.sequencer.language import Input, InStream, Output, OutStream, Port, Strobe
from hw.sequencer.parts import gated
from hw.sequencer.program import Program

BLOCK_WORDS = 1024
#: The most words that block RAMs hold side by side, with contents and an output register.
_BANK_WORDS = 2 * BLOCK_WORDS


def _members(port: Port) -> dict[str, Any]:
    match port:
        case Input():
            return {port.name: In(port.width)}
        case Output():
            strobe = {f"{port.name}_written": Out(1)} if port.strobe else {}
            return {port.name: Out(port.width, init=port.init), **strobe}
        case InStream():
            return {port.name: In(stream.Signature(port.width))}
        case OutStream():
            return {port.name: Out(stream.Signature(port.width))}
    return {port.name: Out(1)}


def _from(m: Module, address: Value, start: int, word: Value, lower: Value) -> Value:
    """``word`` if the address of two cycles ago was ``start`` or more, and else ``lower``."""
    if not start:
        return word
    beyond = address[exact_log2(BLOCK_WORDS) :] >= start // BLOCK_WORDS
    return Mux(registered(m, registered(m, beyond), f"from_{start}"), word, lower)


class Sequencer(wiring.Component):
    """Runs ``program`` from reset, with a member for each of its ports.

    ``image`` replaces the data at power-up. Words that do not fit ``rom_blocks`` block RAMs are
    made of LUTs, as with ``lut_ram`` the data are. Every output comes from a register.
    """

    def __init__(
        self,
        program: Program,
        *,
        image: bytes | None = None,
        rom_blocks: int = 4,
        lut_ram: bool = False,
    ) -> None:
        self._rom_blocks = rom_blocks
        #: For the program and its data.
        self.block_rams = min(-(-program.words // BLOCK_WORDS), rom_blocks) + (not lut_ram)
        self._program = program
        self._data = program.memory(image)
        self._lut_ram = lut_ram
        super().__init__({k: v for port in program.ports for k, v in _members(port).items()})

    def __getattr__(self, name: str) -> Any:
        """Tells a type checker that the members depend on the program."""
        raise AttributeError(f"the sequencer has no port {name!r}")

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.core = core = Core(max(ceil_log2(self._program.words), 7))
        self._rom(m, core)
        (self._distributed_ram if self._lut_ram else self._block_ram)(m, core)
        self._ports(m, core)
        return m

    def _rom(self, m: Module, core: Core) -> None:
        rom, address = self._program.rom, core.fetch_address
        in_blocks = rom[: self._rom_blocks * BLOCK_WORDS]
        word: Any = None
        for start in range(0, len(in_blocks), _BANK_WORDS):
            words = in_blocks[start : start + _BANK_WORDS]
            bank = Ram(isa.WORD_BITS, ceil_log2(max(len(words), BLOCK_WORDS)), words)
            m.submodules[f"rom_{start}"] = bank
            m.d.comb += bank.read_address.eq(address)
            word = _from(m, address, start, bank.read_data, word)
        if rest := rom[len(in_blocks) :]:
            m.submodules.rom_rest = table = memory.Memory(
                shape=isa.WORD_BITS, depth=len(rest), init=rest, attrs={"rom_style": "logic"}
            )
            read = table.read_port(domain="comb")
            m.d.comb += read.addr.eq(registered(m, address, "address"))
            word = _from(m, address, len(in_blocks), registered(m, read.data, "rest"), word)
        m.d.comb += core.instruction.eq(word)

    def _block_ram(self, m: Module, core: Core) -> None:
        """Each byte has nine bits, as in a RAM of 2,048 bytes, so that the same patch serves."""
        init = [sum((word >> 8 * n & 0xFF) << 9 * n for n in range(4)) for word in self._data]
        m.submodules.data = ram = Ram(36, isa.ADDRESS_BITS, init)
        written = Cat(Cat(core.accumulator.word_select(n, 8), 0) for n in range(4))
        m.d.comb += [
            *ram.write(core.write_address, written, core.write_enable),
            ram.read_address.eq(core.read_address),
            core.read_data.eq(Cat(ram.read_data.word_select(n, 9)[:8] for n in range(4))),
        ]

    def _distributed_ram(self, m: Module, core: Core) -> None:
        depth = max(self._program.data_words, 2)
        m.submodules.data = ram = memory.Memory(
            shape=32, depth=depth, init=self._data[:depth], attrs={"ram_style": "distributed"}
        )
        write, read = ram.write_port(), ram.read_port(domain="comb")
        m.d.comb += [
            write.en.eq(core.write_enable),
            write.addr.eq(core.write_address),
            write.data.eq(core.accumulator),
            read.addr.eq(registered(m, core.read_address, "address")),
            core.read_data.eq(registered(m, read.data, "word")),
        ]

    def _ports(self, m: Module, core: Core) -> None:
        slots, steps = self._program.slots, self._program.steps
        width = ceil_log2(len(slots))
        used = [(step.op, step.operand) for step in steps if isinstance(step.operand, Slot)]
        read = {slot[:2] for op, slot in used if op in isa.READS | isa.MODIFIES}
        values: list[Value] = [Const(0)]
        busy: list[tuple[Any, Any]] = [(0, Const(0))]
        for number, (port, status, _) in enumerate(slots):
            value = member = getattr(self, port.name)
            matches = core.names_port & (core.port_number[:width] == number)
            named = registered(m, matches, f"{port.name}_named")
            if isinstance(port, InStream | OutStream):
                ready = member.valid if isinstance(port, InStream) else ~member.valid
                value = ready if status else member.payload
                busy += [] if status else [(named, ~ready)]
            if (port, status) in read:
                wanted = named & ~core.sets if isinstance(port, Output) else named
                values.append(gated(m, wanted, value, f"{port.name}_read"))
            if not status and not isinstance(port, Input):
                moves = gated(
                    m, core.moves_port, registered(m, registered(m, named)), f"{port.name}_moves"
                )
                self._drive(m, port, moves, core.accumulator)
        m.d.comb += [core.port_data.eq(reduce(or_, values)), core.port_busy.eq(one_of(busy))]

    def _drive(self, m: Module, port: Port, moves: Value, value: Value) -> None:
        member = getattr(self, port.name)
        match port:
            case Strobe():
                m.d.sync += member.eq(moves)
            case InStream():
                m.d.sync += member.ready.eq(moves)
            case OutStream():
                m.d.sync += member.valid.eq(moves | member.valid & ~member.ready)
                with m.If(moves):
                    m.d.sync += member.payload.eq(value)
            case Output():
                with m.If(moves):
                    m.d.sync += member.eq(value)
                if port.strobe:
                    m.d.sync += getattr(self, f"{port.name}_written").eq(moves)
