"""Splits each segment that arrives: the header for the program, the payload for a ring."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hw.pipeline import equal_later, registered
from hw.stream import ends, moves, packet_stream
from shell.net.formats import ACK, ENVELOPE, IPV4, MAX_FRAME_BYTES, TCP
from shell.tcp.channel import ARRIVAL
from shell.tcp.options import Options
from shell.tcp.ports import CONNECTION_BITS, MANAGEMENT_PORT
from shell.tcp.tables import lookup

#: Where TCP's header would start, since the envelope ends with the ports.
TCP_START = ENVELOPE.size - TCP.span("sequence").start
HEADER_BYTES = TCP_START + TCP.size
LENGTH_BITS = MAX_FRAME_BYTES.bit_length()
#: Whether to keep the payload, behind a tag with these events, for the user of this record.
VERDICT = StructLayout({"record": CONNECTION_BITS, "events": 3, "keep": 1})
_LENGTH = TCP.span("checksum", TCP_START)
_LULL_CYCLES = 8
#: Outlasts the wait for a full frame that follows a bare acknowledgment on a busy wire.
_LINGER_CYCLES = 256


class Inlet(wiring.Component):
    """Copies the payload to its user's ring while the program is still judging the header.

    ``header`` gives five words: the peer, the ports, the two numbers, and flags and window.
    ``length``, ``mss`` and ``for_role`` hold until the program pulses ``judged``. To write a tag
    alone it pulses ``knock``, and judges the ``blank`` that follows. The first ``role_connections``
    records are the role's.

    After ``crowded``, all but management's segments are dropped unseen until there is a lull, so
    that a flood which the program cannot follow does not keep the stack's buffer full. Nor
    can it follow a bare acknowledgment between every two full segments, as Linux sends them. Such
    a one is dropped if the next segment comes at once, which will say the same.
    """

    i: Any
    header: Any
    verdict: Any
    arrivals: Any
    length: Signal
    mss: Signal
    for_role: Signal
    judged: Signal
    knock: Signal
    crowded: Signal
    blank: Signal
    decided: Signal

    def __init__(self, role_connections: int) -> None:
        self.role_connections = role_connections
        super().__init__(
            {
                "i": In(packet_stream()),
                "header": Out(stream.Signature(32)),
                "verdict": In(VERDICT),
                **dict.fromkeys(("length", "mss"), Out(LENGTH_BITS)),
                **dict.fromkeys(("judged", "knock", "crowded"), In(1)),
                **dict.fromkeys(("for_role", "blank", "decided"), Out(1)),
                "arrivals": Out(ARRIVAL).array(2),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.options = options = Options()
        position = Signal(HEADER_BYTES, init=1)  # one-hot
        header_left = Signal(range(64), reset_less=True)
        filling, skipping, copying, more = Signal(), Signal(), Signal(), Signal()
        presenting, knocked, shedding, keep = Signal(), Signal(), Signal(), Signal()
        start, commit = Signal(), Signal()
        beat = registered(m, self.i.payload, "beat")
        m.d.comb += [
            self.i.ready.eq(filling | skipping | copying),
            options.start.eq(filling),
            options.valid.eq(registered(m, self.i.valid & skipping)),
            options.byte.eq(beat.data),
            self.mss.eq(options.mss),
        ]
        # Through a gap a field takes junk, and then its own byte last of all.
        words, malformed = self._glance(m, beat.data, registered(m, position, "at"))
        held = Signal(init=1)
        chain = self._hold_header(m, beat.data, presenting, self.i.valid & filling & held)
        sorting, in_bulk = Signal(), Signal()
        lingered = Signal(range(_LINGER_CYCLES + 1))
        passing = self._moves_on(m, chain, sorting) & in_bulk & ~more

        lull = Signal(_LULL_CYCLES)
        m.d.sync += lull.eq(Mux(self.i.valid | ~start, 0, Cat(1, lull)))
        m.d.sync += shedding.eq(self.crowded | shedding & ~lull[-1])
        m.d.sync += [in_bulk.eq(in_bulk & ~lull[-1]), lingered.eq(0)]
        m.d.sync += [start.eq(0), commit.eq(0), knocked.eq(knocked | self.knock)]
        with m.If(ends(self.i)):
            m.d.sync += more.eq(0)
        with m.If(self.judged):
            m.d.sync += [self.decided.eq(1), keep.eq(self.verdict.keep)]
            m.d.sync += [presenting.eq(0), self.blank.eq(0)]
        with m.FSM():
            with m.State("idle"):
                m.d.sync += [start.eq(1), held.eq(1), keep.eq(0)]
                with m.If(knocked):
                    m.d.sync += [knocked.eq(0), self.blank.eq(1)]
                    m.next = "body"
                with m.Elif(self.i.valid):
                    m.d.sync += [filling.eq(1), more.eq(1)]
                    m.next = "header"
            with m.State("header"):
                m.d.sync += header_left.eq(words << 2)
                with m.If(self.i.valid):
                    m.d.sync += position.eq(position.rotate_left(1))
                    with m.If(position[_LENGTH.start - 1]):
                        m.d.sync += held.eq(0)
                    with m.If(position[-1]):
                        m.d.sync += filling.eq(0)
                        m.next = "sort"
            with m.State("sort"):
                m.next = "body"
                m.d.comb += sorting.eq(1)
                m.d.sync += in_bulk.eq(self.length[-1] | passing)
                with m.If(malformed | shedding & self.for_role):
                    m.d.sync += self.decided.eq(1)
                with m.Elif(passing):
                    m.next = "linger"
                with m.Elif(words == TCP.size // 4):
                    m.d.sync += presenting.eq(1)
                with m.Else():
                    m.d.sync += skipping.eq(1)
                    m.next = "options"
            with m.State("linger"):
                m.d.sync += lingered.eq(lingered + 1)
                with m.If(self.i.valid | lingered[-1]):
                    m.d.sync += [self.decided.eq(self.i.valid), presenting.eq(~self.i.valid)]
                    m.next = "body"
            with m.State("options"):
                with m.If(self.i.valid):
                    m.d.sync += header_left.eq(header_left - 1)
                    with m.If(header_left == TCP.size + 1):
                        m.d.sync += [skipping.eq(0), presenting.eq(1)]
                        m.next = "body"
            with m.State("body"):
                m.d.sync += copying.eq(more & ~ends(self.i))
                with m.If(~more & self.decided):
                    m.d.sync += commit.eq(keep)
                    m.next = "commit"
            with m.State("commit"):
                m.next = "settle"
            with m.State("settle"):
                m.d.sync += self.decided.eq(0)
                m.next = "idle"
        self._store(m, beat, start, registered(m, self.i.valid & copying, "copied"), commit)
        return m

    def _glance(self, m: Module, byte: Value, at: Value) -> tuple[Value, Value]:
        """Reads the port and the lengths. Returns the header's words, and if they cannot be so."""
        words = Signal(4, reset_less=True)
        total = Signal(16, reset_less=True)
        other = Signal(2, reset_less=True)
        for n, (place, own) in enumerate(
            zip(ENVELOPE.span("port"), MANAGEMENT_PORT.to_bytes(2), strict=True)
        ):
            with m.If(at[place]):
                m.d.sync += other[n].eq(byte != own)
        with m.If(at[TCP.span("offset", TCP_START).start]):
            m.d.sync += words.eq(byte[4:])
        for place, part in zip(_LENGTH, (total[8:], total[:8]), strict=True):
            with m.If(at[place]):
                m.d.sync += part.eq(byte)
        headers = registered(m, lookup(words, lambda n: n + IPV4.size // 4), "headers")
        rest = registered(m, total[2:LENGTH_BITS] - headers, "rest")
        m.d.comb += self.length.eq(Cat(total[:2], rest))
        m.d.sync += self.for_role.eq(other.any())
        return words, rest[-1] | registered(m, lookup(words, lambda n: n < TCP.size // 4))

    def _hold_header(self, m: Module, byte: Value, presenting: Value, coming: Value) -> Value:
        """A shift register, which needs no multiplexer: each word that is taken moves it on."""
        chain = Signal(8 * (_LENGTH.start - 1), reset_less=True)
        taken = moves(self.header)
        since = Signal(3)
        shift = registered(m, coming | taken | since.any(), "shift")
        m.d.sync += since.eq(Cat(taken, since))
        with m.If(shift):
            m.d.sync += chain.eq(Cat(byte, chain))
        m.d.comb += self.header.payload.eq(chain[-32:])
        m.d.sync += self.header.valid.eq(presenting & ~self.judged & ~taken & ~shift)
        return chain

    def _moves_on(self, m: Module, chain: Value, sorting: Value) -> Value:
        """Whether the header is a plain ACK from the last one's port, and not a duplicate."""

        def last_bytes(name: str) -> Value:
            end = TCP.span(name, TCP_START).stop
            return chain[8 * (_LENGTH.start - end) :][:16]

        port, number = last_bytes("source"), last_bytes("acknowledgment")
        last_port, last_number = (Signal(16, reset_less=True) for _ in range(2))
        with m.If(sorting):
            m.d.sync += [last_port.eq(port), last_number.eq(number)]
        plain = registered(m, last_bytes("flags")[:8] == ACK, "plain")
        return registered(
            m, plain & equal_later(m, port, last_port) & ~equal_later(m, number, last_number)
        )

    def _store(self, m: Module, beat: Any, start: Value, copied: Value, commit: Value) -> None:
        first = self.role_connections
        empty = Signal()
        m.d.sync += empty.eq(start | empty & ~copied)
        to_role = lookup(self.verdict.record, lambda n: n < first)
        number = lookup(
            self.verdict.record, lambda n: n if n < first else n - first, CONNECTION_BITS
        )
        tag = Cat(number, self.verdict.events, 0, empty)
        stored = registered(m, Mux(commit, tag, beat.as_value()), "stored")
        for user, arrival in enumerate(self.arrivals):
            m.d.comb += arrival.beat.eq(stored)
            m.d.sync += [
                arrival.start.eq(start),
                arrival.payload.eq(copied & (self.for_role == user)),
                arrival.commit.eq(commit & (to_role == user)),
            ]
