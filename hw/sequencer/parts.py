"""Pieces of the core, each shaped to take few LUTs."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import memory

from hw.pipeline import Pipeline, registered
from hw.sequencer import isa


def gated(m: Module, wanted: Any, value: Any, name: str) -> Value:
    """``value`` or 0, a cycle later. The register's reset does it, so a multiplexer is just ORs."""
    return registered(m, Mux(wanted, value, 0), name, src_loc_at=1)


def shifter(m: Module, word: Value, starts: Value, cancel: Value) -> tuple[Any, Any, Any, Any]:
    """In stage 4: it steps by a bit; by a byte; zeros come in; fetching must wait."""
    bits, octets, fills = Signal(5), Signal(2), Signal(reset_less=True)
    by_bit = bits.any()
    by_byte = ~by_bit & octets.any()
    with m.If(cancel):
        m.d.sync += Cat(bits, octets).eq(0)
    with m.Elif(starts):
        m.d.sync += Cat(bits, octets, fills).eq(word)
    with m.Else():
        m.d.sync += [bits.eq(_less(bits, by_bit)), octets.eq(_less(octets, by_byte))]
    return by_bit, by_byte, fills, bits[isa.FREE_BITS.bit_length() :].any()


def return_stack(m: Module, push: Value, pop: Value, pc: Value) -> Value:
    """The newest return address. It is written a cycle late, when ``pc`` has moved on by 1."""
    m.submodules.stack = stack = memory.Memory(shape=len(pc), depth=isa.STACK_DEPTH, init=[])
    write, read = stack.write_port(), stack.read_port(domain="comb")
    top = Signal(range(isa.STACK_DEPTH))
    with m.If(push | pop):
        m.d.sync += top.eq(Mux(pop, _less(top, 1), ~_less(~top, 1)))
    m.d.comb += [
        write.en.eq(registered(m, push, "pushes")),
        write.addr.eq(top),
        write.data.eq(pc),
        read.addr.eq(top),
    ]
    return read.data


def result(accumulator: Value, total: Value, p: Pipeline) -> Value:
    """Six functions in two LUTs a bit. The first picks, for each bit, one of a pair of functions.

    For the logical ones the adder just passes the operand, inverted for AND. In a shift it gives
    ones, which make the first pair 1 and 0, so that the shifted bit picks itself.
    """
    by_bit = Cat(accumulator[1:], accumulator[0] & ~p.fills)
    by_byte = Cat(Mux(p.fills, 0, accumulator[24:]), accumulator[:24])
    picks = Mux(p.shifts, Mux(p.second, by_byte, by_bit), p.second.replicate(32))
    first = Mux(p.merges, accumulator | total, accumulator & ~total)
    return picks & Mux(p.merges, accumulator ^ total, total) | ~picks & first


def _less(count: Value, by: Any) -> Value:
    """``count - by`` for a ``by`` of one bit, in less logic than a carry chain."""
    return Cat(count[n] ^ (by & ~count[:n].any()) for n in range(len(count)))
