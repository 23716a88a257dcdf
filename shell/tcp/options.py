"""Finds the maximum segment size among a segment's options."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from shell.tcp.sizing import MAX_SEGMENT_BYTES

#: What a peer can take if it names no size (RFC 9293, section 3.7.1).
DEFAULT_MSS = 536
NO_OPERATION, MSS = 1, 2
_MOST_OPTION_BYTES = 40
#: A size from here on is taken as that of a full frame.
_JUMBO_MSS = 0x600


class Options(wiring.Component):
    """Walks the options that follow ``start``, and skips those it does not know. Latency 2."""

    start: Signal
    valid: Signal
    byte: Signal
    mss: Signal

    def __init__(self) -> None:
        flags = dict.fromkeys(("start", "valid"), In(1))
        super().__init__({**flags, "byte": In(8), "mss": Out(range(_JUMBO_MSS))})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        at_kind, at_size, in_value, is_mss = Signal(), Signal(), Signal(), Signal()
        size = Signal(range(_MOST_OPTION_BYTES + 1), reset_less=True)
        mss = Signal(16, reset_less=True)
        with m.If(self.valid):
            # The size counts the kind and itself.
            over = at_size & (self.byte == 2) | in_value & (size == 3)
            m.d.sync += [
                at_kind.eq(at_kind & (self.byte == NO_OPERATION) | over),
                at_size.eq(at_kind & (self.byte >= MSS)),
                in_value.eq((at_size | in_value) & ~over),
                size.eq(Mux(at_size, self.byte, size - 1)),
            ]
            with m.If(at_kind):
                m.d.sync += is_mss.eq(self.byte == MSS)
            with m.If(in_value & is_mss):
                m.d.sync += mss.eq(Cat(self.byte, mss))
        with m.If(self.start):
            m.d.sync += [at_kind.eq(1), at_size.eq(0), in_value.eq(0), mss.eq(DEFAULT_MSS)]
        jumbo = mss[len(self.mss) :].any() | (mss & _JUMBO_MSS == _JUMBO_MSS)
        m.d.sync += self.mss.eq(Mux(jumbo, MAX_SEGMENT_BYTES, mss))
        return m
