"""A gigabit MAC, on the inner side of RGMII's double-rate registers."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import data, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from hw.crossing import CrossingFifo
from hw.pipeline import registered
from hw.stream import packet_stream
from shell.net.checksum import CRC_RESIDUE, CRC_START, crc_step
from shell.net.formats import FCS_BYTES, MAC_FAULTS, MAX_FRAME_BYTES, MIN_FRAME_BYTES, flags

_PREAMBLE, _START = 0x55, 0xD5
_PREAMBLE_BYTES = 8
_GAP_BYTES = 12
_GIGABIT = 0b10

LINK = flags("up", "gigabit")
#: A frame's bytes, which cannot wait; then, in a later cycle, ``end`` with the ``faults``.
FRAMES = wiring.Signature(
    {"valid": Out(1), "data": Out(8), "end": Out(1), "faults": Out(flags(*MAC_FAULTS))}
)
_SYMBOL = data.StructLayout({"data": 8, "end": 1, "error": 1})


class MacReceiver(wiring.Component):
    """Strips preamble and frame check sequence, judges the frame, and reads the link's state.

    ``rx_data`` and ``rx_ctl`` belong to the domain ``eth_rx``, and have the rising edge's sample
    in their low halves. Latency about 14; one byte a cycle.
    """

    rx_data: Signal
    rx_ctl: Signal
    o: Any
    link: Any

    def __init__(self) -> None:
        super().__init__({"rx_data": In(8), "rx_ctl": In(2), "o": Out(FRAMES), "link": Out(LINK)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        # Two clocks within 100 ppm drift by under a byte in a frame; each gap makes up for it.
        m.submodules.elastic = elastic = CrossingFifo("eth_rx", "sync", _SYMBOL, elastic=True)
        self._delimit(m, elastic.i)
        m.d.comb += elastic.o.ready.eq(1)

        symbol = registered(m, elastic.o.payload, "symbol")
        is_byte = registered(m, elastic.o.valid & ~elastic.o.p.end, "is_byte")
        is_end = registered(m, elastic.o.valid & elastic.o.p.end, "is_end")
        crc = Signal(32, init=CRC_START)
        length = Signal(range(MAX_FRAME_BYTES + 1))
        recent = Signal(8 * FCS_BYTES, reset_less=True)
        filled = Signal(FCS_BYTES)
        runt = Signal(init=1)
        oversize = Signal()

        m.d.sync += [
            self.o.valid.eq(is_byte & filled[-1]),
            self.o.data.eq(recent[-8:]),
            self.o.end.eq(is_end),
        ]
        with m.If(is_byte):
            m.d.sync += [
                crc.eq(crc_step(crc, crc[:8] ^ symbol.data)),
                length.eq(length + 1),
                recent.eq(Cat(symbol.data, recent)),
                filled.eq(Cat(1, filled)),
                runt.eq(runt & ~_reached(length, MIN_FRAME_BYTES - 1)),
                oversize.eq(oversize | _reached(length, MAX_FRAME_BYTES)),
            ]
        with m.If(is_end):
            m.d.sync += [each.eq(each.init) for each in (crc, length, filled, runt, oversize)]
            m.d.sync += [
                self.o.faults.phy_error.eq(symbol.error),
                self.o.faults.runt.eq(runt),
                self.o.faults.oversize.eq(oversize),
                self.o.faults.bad_fcs.eq(crc != CRC_RESIDUE),
            ]
        return m

    def _delimit(self, m: Module, symbols: Any) -> None:
        """All that runs on the PHY's clock. It needs no reset: one idle cycle clears it."""
        byte = Signal(8, reset_less=True)
        control = Signal(2, reset_less=True)
        started, error, was_carrier = (
            Signal(name=n, reset_less=True) for n in ("started", "error", "was_carrier")
        )
        carrier = control[0]
        m.d.eth_rx += [
            byte.eq(self.rx_data),
            control.eq(self.rx_ctl),
            was_carrier.eq(carrier),
            started.eq(carrier & (started | (byte == _START))),
            error.eq(carrier & (error | ~control[1])),
        ]
        m.d.comb += [
            symbols.p.data.eq(byte),
            symbols.p.end.eq(~carrier),
            symbols.p.error.eq(error | ~started),
            symbols.valid.eq(Mux(carrier, started, was_carrier)),
        ]

        # RGMII 2.0, section 3.4.1: between frames the data lines tell the link's state.
        link = Signal(LINK, reset_less=True)
        with m.If(control == 0):
            m.d.eth_rx += [link.up.eq(byte[0]), link.gigabit.eq(byte[1:3] == _GIGABIT)]
        m.submodules.link = FFSynchronizer(link.as_value(), self.link.as_value())


def _reached(count: Signal, value: int) -> Any:
    """First true when a count from 0 gets to ``value``; it tests only that value's ones."""
    return Cat(count[n] for n in range(len(count)) if value >> n & 1).all()


class MacTransmitter(wiring.Component):
    """Adds preamble, padding and frame check sequence, and keeps the least gap between frames.

    A packet on ``i`` must have no gaps. ``tx_data`` and ``tx_ctl`` have the rising edge's value in
    their low halves. Latency 10; one byte a cycle.
    """

    i: Any
    tx_data: Signal
    tx_ctl: Signal
    sent: Signal

    def __init__(self) -> None:
        super().__init__(
            {"i": In(packet_stream()), "tx_data": Out(8), "tx_ctl": Out(2), "sent": Out(1)}
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        # One-hot timers cost flip-flops alone.
        preamble = Signal(_PREAMBLE_BYTES)
        trailer = Signal(FCS_BYTES + _GAP_BYTES - 1)
        idle = Signal(init=1)
        in_body = Signal()
        in_fcs = Signal()
        length = Signal(range(MIN_FRAME_BYTES))
        long_enough = Signal()

        body_ends = in_body & long_enough & (self.i.p.last | ~self.i.ready)
        m.d.sync += [
            idle.eq(idle & ~self.i.valid | trailer[-1]),
            preamble.eq(Cat(idle & self.i.valid, preamble)),
            self.i.ready.eq(preamble[-1] | self.i.ready & ~self.i.p.last),
            in_body.eq(preamble[-1] | in_body & ~body_ends),
            length.eq(Mux(in_body, length + 1, 0)),
            long_enough.eq(
                in_body & (long_enough | _reached(length, MIN_FRAME_BYTES - FCS_BYTES - 2))
            ),
            trailer.eq(Cat(body_ends, trailer)),
            in_fcs.eq(body_ends | in_fcs & ~trailer[FCS_BYTES - 1]),
        ]

        byte = registered(m, Mux(self.i.ready, self.i.p.data, 0), "byte")
        summing, closing = registered(m, in_body, "summing"), registered(m, in_fcs, "closing")
        opening = registered(m, preamble.any(), "opening")
        framing = Mux(registered(m, preamble[-1]), _START, _PREAMBLE)
        crc = Signal(32, reset_less=True)
        m.d.sync += [
            crc.eq(Mux(opening, CRC_START, crc_step(crc, Mux(summing, crc[:8] ^ byte, 0)))),
            self.tx_data.eq(Mux(opening, framing, Mux(closing, ~crc[:8], byte))),
            self.tx_ctl.eq((opening | summing | closing).replicate(2)),
        ]
        m.d.comb += self.sent.eq(trailer[0])
        return m
