"""Cuts replies into fragments."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.headers import Builder
from hw.stream import ends, moves, packet_stream
from shell.protocol import MAX_REPLY_BYTES, PAYLOAD_BYTES, TAG


class Fragmenter(wiring.Component):
    """Makes packets of at most ``PAYLOAD_BYTES`` of a reply, each followed by its tag.

    ``finished`` pulses after each packet. ``replies`` counts whole replies, a cycle later still.
    ``endless`` pulses when a reply goes on after ``max_fragments``.
    Latency 0; one byte a cycle, and 4 idle cycles for each packet.
    """

    i: Any
    o: Any
    finished: Signal
    endless: Signal
    replies: Signal

    def __init__(self, max_fragments: int = MAX_REPLY_BYTES // PAYLOAD_BYTES) -> None:
        self.max_fragments = max_fragments
        ports = {"i": In(packet_stream()), "o": Out(packet_stream()), "endless": Out(1)}
        super().__init__({**ports, "finished": Out(1), "replies": Out(TAG.layout["message"].width)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.tag = tag = Builder(TAG)
        length = Signal(range(PAYLOAD_BYTES))
        fragment = Signal.like(tag.i.p.fragment)
        copying = Signal(init=1)
        one_left = Signal()
        whole = Signal()
        m.d.comb += [
            tag.i.p.message.eq(self.replies),
            tag.i.p.fragment.eq(fragment),
            tag.i.p.last.eq(whole),
            self.o.p.data.eq(Mux(copying, self.i.p.data, tag.o.p.data)),
            self.o.p.last.eq(~copying & tag.o.p.last),
            self.o.valid.eq(copying & self.i.valid | tag.o.valid),
            self.i.ready.eq(copying & self.o.ready),
            tag.o.ready.eq(self.o.ready),
        ]
        m.d.sync += [tag.i.valid.eq(0), self.finished.eq(ends(tag.o))]
        m.d.sync += self.endless.eq(self.finished & ~whole & (fragment == self.max_fragments - 1))
        with m.If(moves(self.i)):
            m.d.sync += [length.eq(length + 1), one_left.eq(length == PAYLOAD_BYTES - 2)]
            m.d.sync += whole.eq(self.i.p.last)
            with m.If(self.i.p.last | one_left):
                m.d.sync += [copying.eq(0), tag.i.valid.eq(1)]
        with m.If(self.finished):
            m.d.sync += [each.eq(each.init) for each in (length, copying, one_left)]
            m.d.sync += fragment.eq(Mux(whole, 0, fragment + 1))
            with m.If(whole):
                m.d.sync += self.replies.eq(self.replies + 1)
        return m
