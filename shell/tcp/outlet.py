"""Joins a header from the program to a payload from a page."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.format import wire_bytes
from hw.logic import one_of
from hw.pipeline import Pipeline
from hw.stream import packet_stream
from shell.net.formats import PROTOCOL_TCP, PSH, SYN, TCP
from shell.tcp.inlet import HEADER_BYTES, TCP_START
from shell.tcp.memory import Memory, Prefetch
from shell.tcp.options import MSS
from shell.tcp.pages import ADDRESS_BITS, OFFSET_BITS

_WORDS = 6
_OPTION = range(HEADER_BYTES, HEADER_BYTES + 4)
#: Where each word starts. The checksum and the urgent pointer stay 0.
_WORD_STARTS = [*range(1, TCP.span("checksum", TCP_START).start, 4), _OPTION.start]


class Outlet(wiring.Component):
    """Sends one segment while the program prepares the next.

    While ``vacant``, the program gives six words with ``written``: the peer, the ports, the two
    numbers, flags and window, and the MSS that only a SYN carries. Then it pulses ``send``. With
    PSH, the payload runs from ``start``, whose top bit chooses the role's pages, to ``final``.
    ``promised`` has a bit for each user whose pages may have yet to be read. Latency 9;
    one byte a cycle.
    """

    word: Signal
    written: Signal
    start: Signal
    final: Signal
    send: Signal
    vacant: Signal
    promised: Signal
    reading: Signal
    read_address: Signal
    read_data: Any
    o: Any

    def __init__(self) -> None:
        super().__init__(
            {
                "word": In(32),
                "start": In(ADDRESS_BITS + 1),
                "final": In(OFFSET_BITS),
                **dict.fromkeys(("written", "send"), In(1)),
                "vacant": Out(1, init=1),
                "promised": Out(2),
                "reading": Out(2),
                "read_address": Out(ADDRESS_BITS),
                "read_data": In(8).array(2),
                "o": Out(packet_stream()),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.queue = queue = Prefetch(Memory.LATENCY + 1)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        chain = Signal(32 * _WORDS, reset_less=True)
        flags = chain[32 + 16 :][:8]
        position = Signal(_OPTION.stop)  # one-hot
        heading, has_option, has_payload = Signal(), Signal(), Signal()
        copying = Signal()
        final = Signal.like(self.final, reset_less=True)
        header_ends = position[HEADER_BYTES - 1] & ~has_option | position[-1]
        payload_ends = self.read_address[:OFFSET_BITS] == final

        with m.If(self.send):
            m.d.sync += self.vacant.eq(0)
        with m.If(~copying):
            m.d.sync += [self.read_address.eq(self.start), final.eq(self.final)]
        with m.Elif(queue.room):
            m.d.sync += self.read_address.eq(self.read_address + 1)
            with m.If(payload_ends):
                m.d.sync += [copying.eq(0), self.reading.eq(0)]
        with m.If(~heading):
            m.d.sync += [has_option.eq((flags & SYN).any()), has_payload.eq((flags & PSH).any())]
        with m.If(queue.room):
            begins = ~heading & ~self.vacant & ~copying
            m.d.sync += position.eq(Cat(begins, position))
            m.d.sync += position[_OPTION.start].eq(position[HEADER_BYTES - 1] & has_option)
            m.d.sync += heading.eq(begins | heading & ~header_ends)
            with m.If(header_ends):
                m.d.sync += [self.vacant.eq(1), copying.eq(has_payload)]
                m.d.sync += self.reading.eq(has_payload << self.start[-1])
        m.d.sync += self.promised.eq(self.reading | ~self.vacant << self.start[-1])
        m.d.comb += queue.issue.eq(queue.room & (heading | copying))

        # The words move up a shift register, so that only the four bytes of one need choosing.
        beat = Pipeline(m, reading=self.reading)
        words = Mux(has_option, TCP.size // 4 + 1, Const(TCP.size // 4, 4))
        offset = TCP.span("offset", TCP_START).start
        fixed = {0: PROTOCOL_TCP, offset: words << 4, _OPTION[0]: MSS, _OPTION[1]: len(_OPTION)}
        beat.step(
            lane=Cat(
                queue.room & Cat(position[at + n] for at in _WORD_STARTS).any() for n in range(4)
            ),
            fixed=one_of((position[at], byte) for at, byte in fixed.items()),
            last=header_ends & ~has_payload | copying & payload_ends,
        )
        with m.If(self.written | beat.lane[-1]):
            m.d.sync += chain.eq(Cat(self.word, chain))
        beat.step(header=beat.fixed | one_of(zip(beat.lane, wire_bytes(chain[-32:]), strict=True)))
        beat.skip(Memory.LATENCY - beat.stage)
        beat.step(byte=beat.header | one_of(zip(beat.reading, self.read_data, strict=True)))
        m.d.comb += queue.beat.eq(Cat(beat.byte[:8], beat.last))
        return m
