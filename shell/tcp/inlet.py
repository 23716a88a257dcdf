"""Splits each segment that arrives: the header for the program, the payload for a ring."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hw.pipeline import registered
from hw.stream import ends, moves, packet_stream
from shell.net.formats import ENVELOPE, TCP
from shell.tcp.channel import ARRIVAL
from shell.tcp.ports import MANAGEMENT_PORT

#: Where TCP's header would start, since the envelope ends with the ports.
TCP_START = ENVELOPE.size - TCP.span("sequence").start
HEADER_BYTES = TCP_START + TCP.size
#: Whether to keep the payload, behind this tag, in the ring of the role or of management.
VERDICT = StructLayout({"tag": 7, "role": 1, "keep": 1})
_LULL_CYCLES = 8


class Inlet(wiring.Component):
    """Copies the payload to its user's ring while the program is still judging the header.

    ``header`` gives six words: the peer, the ports, and the rest of TCP's header. The program takes
    any options from ``option``, which holds the copy up, and then pulses ``judged``. To write a tag
    alone it pulses ``knock``, and judges the ``blank`` that follows.

    After ``crowded``, all but management's segments are dropped unseen until there is a lull, so
    that a flood which the program cannot follow does not keep the stack's buffer full.
    """

    i: Any
    header: Any
    option: Any
    verdict: Any
    arrivals: Any
    judged: Signal
    knock: Signal
    crowded: Signal
    blank: Signal
    decided: Signal

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(packet_stream()),
                "header": Out(stream.Signature(32)),
                "option": Out(stream.Signature(8)),
                "verdict": In(VERDICT),
                **dict.fromkeys(("judged", "knock", "crowded"), In(1)),
                **dict.fromkeys(("blank", "decided"), Out(1)),
                "arrivals": Out(ARRIVAL).array(2),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        position = Signal(HEADER_BYTES, init=1)  # one-hot
        filling, copying, more, presenting = Signal(), Signal(), Signal(), Signal()
        knocked, shedding, keep, empty = Signal(), Signal(), Signal(), Signal()
        start, commit = Signal(), Signal()
        m.d.comb += [
            self.i.ready.eq(filling | copying | self.option.ready & more),
            self.option.valid.eq(self.i.valid & more),
            self.option.payload.eq(self.i.p.data),
        ]
        beat = registered(m, self.i.payload, "beat")
        arrived = registered(m, self.i.valid & filling, "arrived")
        for_role, plain = self._glance(m, beat.data, Mux(arrived, position >> 1, 0))
        self._hold_header(m, beat.data, presenting, self.i.valid & filling)

        lull = Signal(_LULL_CYCLES)
        m.d.sync += lull.eq(Mux(self.i.valid | ~position[0] | presenting, 0, Cat(1, lull)))
        m.d.sync += shedding.eq(self.crowded | shedding & ~lull[-1])
        m.d.sync += [start.eq(0), commit.eq(0), knocked.eq(knocked | self.knock)]
        with m.If(ends(self.i)):
            m.d.sync += more.eq(0)
        with m.If(self.judged):
            m.d.sync += [self.decided.eq(1), keep.eq(self.verdict.keep)]
            m.d.sync += [presenting.eq(0), self.blank.eq(0)]
        with m.FSM():
            with m.State("idle"):
                m.d.sync += [start.eq(1), empty.eq(1)]
                with m.If(knocked):
                    m.d.sync += [knocked.eq(0), self.blank.eq(1)]
                    m.next = "body"
                with m.Elif(self.i.valid):
                    m.d.sync += [filling.eq(1), more.eq(1)]
                    m.next = "header"
            with m.State("header"):
                with m.If(self.i.valid):
                    m.d.sync += position.eq(position.rotate_left(1))
                    with m.If(position[-1]):
                        m.d.sync += filling.eq(0)
                        m.next = "sort"
            with m.State("sort"):
                with m.If(shedding & for_role):
                    m.d.sync += [self.decided.eq(1), keep.eq(0)]
                with m.Else():
                    m.d.sync += presenting.eq(1)
                m.next = "body"
            with m.State("body"):
                m.d.sync += copying.eq(more & ~ends(self.i) & (plain | self.decided))
                with m.If(copying):
                    m.d.sync += empty.eq(0)
                with m.If(~more & self.decided):
                    m.d.sync += commit.eq(keep)
                    m.next = "commit"
            with m.State("commit"):
                m.next = "settle"
            with m.State("settle"):
                m.d.sync += self.decided.eq(0)
                m.next = "idle"

        copied = registered(m, moves(self.i) & copying, "copied")
        stored = registered(m, Mux(commit, Cat(self.verdict.tag, 0, empty), beat.as_value()))
        for user, arrival in enumerate(self.arrivals):
            m.d.comb += arrival.beat.eq(stored)
            m.d.sync += [
                arrival.start.eq(start),
                arrival.payload.eq(copied & (for_role == user)),
                arrival.commit.eq(commit & (self.verdict.role == user)),
            ]
        return m

    def _glance(self, m: Module, byte: Any, at: Any) -> tuple[Signal, Signal]:
        """Whether the segment is for another port than management's, and has no options."""
        for_role, plain = Signal(), Signal()
        high, low = ENVELOPE.span("port")
        with m.If(at[high]):
            m.d.sync += for_role.eq(byte != MANAGEMENT_PORT >> 8)
        with m.If(at[low] & (byte != MANAGEMENT_PORT & 0xFF)):
            m.d.sync += for_role.eq(1)
        with m.If(at[TCP.span("offset", TCP_START).start]):
            m.d.sync += plain.eq(byte[4:] == TCP.size // 4)
        return for_role, plain

    def _hold_header(self, m: Module, byte: Any, presenting: Any, coming: Any) -> None:
        """A shift register, which needs no multiplexer: each word that is taken moves it on."""
        chain = Signal(8 * (HEADER_BYTES - 1), reset_less=True)
        taken = moves(self.header)
        since = Signal(3)
        shift = registered(m, coming | taken | since.any(), "shift")
        m.d.sync += since.eq(Cat(taken, since))
        with m.If(shift):
            m.d.sync += chain.eq(Cat(byte, chain))
        m.d.comb += self.header.payload.eq(chain[-32:])
        m.d.sync += self.header.valid.eq(presenting & ~self.judged & ~taken & ~shift)
