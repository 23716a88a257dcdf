"""The processor: a pipeline of eight stages that never stalls.

======  =========================================================================
stage   does
======  =========================================================================
0, 1    reads the ROM
2       has the instruction, and adds the index register to its address
3       reads the RAM; jumps, calls, and waits by fetching again
4       reads the port
5       has the operand
6       computes, and decides a branch
7       writes the RAM or the port; takes a branch or a return
======  =========================================================================

Nothing here looks for hazards. The compiler marks each write whose effect is needed too soon.
"""

from collections.abc import Collection
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.cells.carry import Chains, Choice
from hw.pipeline import Pipeline
from hw.sequencer import isa
from hw.sequencer.isa import Op
from hw.sequencer.parts import gated, result, return_stack, shifter

_SUMS = {Op.ADD, Op.ADD_TO, Op.SUBTRACT, Op.IF_BELOW}
_ANDS, _ORS = {Op.AND, Op.AND_TO}, {Op.OR, Op.OR_TO}
_CHANGES_ACCUMULATOR = (isa.READS | isa.WRITES) - {Op.INDEX, Op.STORE}
_FAR = {Op.JUMP, Op.CALL} | isa.BRANCHES - isa.NEAR


def _among(word: Value, ops: Collection[Op]) -> Value:
    table = sum(1 << code for code in range(64) if isa.decode(code) in ops)
    return Const(table, 64).bit_select(word[isa.ARGUMENT_BITS :], 1)


class Core(wiring.Component):
    """Both memories have a latency of 2."""

    fetch_address: Signal
    instruction: Signal
    read_address: Signal
    read_data: Signal
    # Stage 3.
    names_port: Signal
    port_number: Signal
    # Stage 4: the port is to be set, so its value is not wanted; it is a stream that is not ready.
    sets: Signal
    port_busy: Signal
    # Stage 5: its value, or 0 if none was named.
    port_data: Signal
    # Stage 6: it is to be written, or its beat taken.
    moves_port: Signal
    # Stage 7.
    write_address: Signal
    write_enable: Signal
    accumulator: Signal

    def __init__(self, address_bits: int) -> None:
        self.address_bits = address_bits
        super().__init__(
            {
                "fetch_address": Out(address_bits),
                "instruction": In(isa.WORD_BITS),
                "read_address": Out(isa.ADDRESS_BITS),
                "read_data": In(32),
                "port_number": Out(isa.ADDRESS_BITS),
                "port_data": In(32),
                "port_busy": In(1),
                "write_address": Out(isa.ADDRESS_BITS),
                "write_enable": Out(1),
                "accumulator": Out(32),
                "moves_port": Out(1),
                "names_port": Out(1),
                "sets": Out(1),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        chains = Chains(m)
        pc, accumulator = self.fetch_address, self.accumulator
        index = Signal(isa.ADDRESS_BITS, reset_less=True)
        redirects, taken = Signal(), Signal()

        def alive(condition: Any, name: str) -> Signal:
            """``condition`` in the next stage, unless a branch has cancelled the instruction."""
            flag = Signal(name=name)
            m.d.sync += flag.eq(condition & ~taken)
            return flag

        # Stages 0 and 1.
        fetching = Signal(init=1)
        fetched = alive(alive(fetching & ~redirects, "reading") & ~redirects, "fetched")
        p = Pipeline(m, pc=pc)
        p.skip(2)

        # Stage 2. The word comes late, so each class takes in the code that rounds it off.
        word = self.instruction
        reads, writes = _among(word, isa.READS | {Op.SHIFT}), _among(word, isa.WRITES | {Op.RETURN})
        takes = reads & ~word[isa.IMMEDIATE] & word[isa.PORT] & word[isa.BLOCKS]
        settles = (writes | _among(word, {Op.SHIFT})) & word[isa.SETTLE]
        base = Choice(word[isa.INDEXED], index, 0)
        near = _among(word, isa.NEAR)
        valid = alive(fetched & ~redirects, "valid_3")
        p.put(word=word)
        p.step(
            address=chains.add(base, word[: isa.ADDRESS_BITS], isa.ADDRESS_BITS),
            waits=settles | takes | _among(word, {Op.INDEX}),
            jumps=_among(word, {Op.JUMP, Op.CALL}),
            near=near,
            far=_among(word, _FAR),
            distance=Mux(near, Cat(word[8:14], word[12] & word[13]), 0).as_signed(),
        )

        # Stage 3. An instruction that waits, or finds its stream busy, is its own target.
        word = p.word
        waiting = valid & p.waits
        target = chains.add(Choice(p.far, word[: len(pc)], p.pc), p.distance, len(pc))
        m.d.comb += [
            redirects.eq(waiting | valid & p.jumps),
            self.read_address.eq(p.address),
            self.port_number.eq(word),
        ]
        by_bit, by_byte, fills, holds = shifter(m, word, valid & _among(word, {Op.SHIFT}), taken)
        reads, writes = _among(word, isa.READS | {Op.SHIFT}), _among(word, isa.WRITES | {Op.RETURN})
        at_port = (reads & ~word[isa.IMMEDIATE] | writes) & word[isa.PORT]
        m.d.comb += self.names_port.eq(at_port)
        valid = alive(valid, "valid_4")
        p.put(target=target)
        p.step(
            immediate=reads & word[isa.IMMEDIATE],
            sets=_among(word, {Op.SET}),
            at_port=at_port,
            has_byte=reads & word[isa.IMMEDIATE] | p.near,
            blocks=at_port & word[isa.BLOCKS],
        )

        # Stage 4.
        word = p.word
        m.d.comb += self.sets.eq(p.sets)
        number = (
            gated(m, p.has_byte, word[:8], "byte")
            | gated(m, p.immediate, word[8 : isa.IMMEDIATE], "upper") << 8
            | gated(m, p.sets, word[isa.ARGUMENT_BITS :][:4], "nibble")
        )
        stepping = alive(by_bit | by_byte, "stepping")
        valid = alive(valid, "valid_5")
        p.put(fills=fills)
        p.step(
            from_memory=_among(word, isa.READS | isa.MODIFIES) & ~p.immediate & ~p.at_port,
            inverts=_among(word, {Op.SUBTRACT, Op.IF_BELOW, *_ANDS}),
            busy=p.blocks & self.port_busy,
            by_byte=by_byte,
        )

        # Stage 5. While the shifter steps, the adder gives all ones.
        word = p.word
        runs = valid & ~p.busy
        operand = Mux(p.from_memory, self.read_data, 0) | number | self.port_data
        operand ^= p.inverts.replicate(32)
        indexes = _among(word, {Op.INDEX})
        sums = _among(word, _SUMS) | indexes & word[isa.IMMEDIATE] & word[isa.PORT]
        negate = word[isa.NEGATE]

        def branches(*ops: Op) -> tuple[Signal, Signal]:
            """Whether the instruction branches if its condition holds, and if it does not."""
            these = valid & _among(word, ops)
            return alive(these & ~negate, "if_so"), alive(these & negate, "if_not")

        on_zero = branches(Op.IF_EQUAL, Op.IF_CLEAR, Op.IF_ZERO)
        on_below, on_borrow = branches(Op.IF_BELOW), branches(Op.IF_BORROW)
        on_negative = branches(Op.IF_NEGATIVE)
        returns = alive(valid & _among(word, {Op.RETURN}), "returns")
        calls = alive(valid & _among(word, {Op.CALL}), "calls")
        retries = alive(valid & p.busy, "retries")
        computes = alive(runs & _among(word, _CHANGES_ACCUMULATOR) | stepping, "computes")
        indexes = alive(runs & indexes, "indexes")
        borrows = alive(runs & _among(word, {Op.SUBTRACT}), "borrows")
        stores = alive(valid & _among(word, isa.WRITES) & ~p.at_port, "stores")
        moves = alive(runs & p.at_port & (p.blocks | _among(word, isa.WRITES)), "moves")
        p.step(
            operand=Mux(stepping, 0, operand),
            sums=sums & ~stepping,
            down=_among(word, {Op.DECREMENT}) | stepping,
            carry=_among(word, {Op.SUBTRACT, Op.IF_BELOW, Op.INCREMENT}) & ~stepping,
            merges=_among(word, {Op.XOR, Op.XOR_TO, *_ORS}) & ~stepping,
            shifts=stepping,
            second=Mux(stepping, p.by_byte, ~_among(word, _ANDS | _ORS)),
            masks=_among(word, {Op.IF_CLEAR}),
        )

        # Stage 6. The carry comes in through a bit below the others.
        operand = p.operand
        augend = Choice(p.sums, Cat(p.carry, accumulator), Cat(p.carry, p.down.replicate(32)))
        carried = chains.add(augend, Cat(p.carry, operand), 34)
        total, below = carried[1:33], ~carried[33]
        borrow = Signal(reset_less=True)
        with m.If(computes & ~taken):
            m.d.sync += accumulator.eq(result(accumulator, total, p))
        with m.If(indexes & ~taken):
            m.d.sync += index.eq(total)
        with m.If(borrows & ~taken):
            m.d.sync += borrow.eq(below)
        low, byte = accumulator[:8], operand[:8]
        zero = ~Mux(p.masks, low & byte, low ^ byte).any() & (p.masks | ~accumulator[8:].any())
        decided = (
            Mux(zero, *on_zero)
            | Mux(below, *on_below)
            | Mux(borrow, *on_borrow)
            | Mux(accumulator[-1], *on_negative)
        )
        m.d.sync += [
            taken.eq((decided | returns | retries) & ~taken),
            self.write_enable.eq(stores & ~taken),
        ]
        m.d.comb += self.moves_port.eq(moves & ~taken)
        back = return_stack(m, calls & ~taken, returns & ~taken, p.pc)
        p.step(target=Mux(returns, back, p.target))

        # Stage 7. After a wait the pipeline starts from that instruction, but does not run it.
        m.d.comb += self.write_address.eq(p.address)
        onward = chains.add(Choice(taken, p.target, pc), ~taken & ~holds, len(pc))
        m.d.sync += [
            pc.eq(Mux(redirects & ~taken, target, onward)),
            fetching.eq(taken | ~waiting & ~holds),
        ]
        return m
