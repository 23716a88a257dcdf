"""Ethernet's CRC and the Internet checksum, a byte a cycle."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.pipeline import registered

CRC_START = 0xFFFF_FFFF
#: The register after a frame and its own frame check sequence.
CRC_RESIDUE = 0xDEBB_20E3
_POLYNOMIAL = 0xEDB8_8320


def crc_step(crc: Value, feedback: Value) -> Value:
    """The register after one byte, where ``feedback`` is that byte XOR the register's lowest.

    Sharing the feedback halves the logic of the flat equations; at 0 the register just shifts.
    """
    taps = []
    for bit in range(8):
        remainder = 1 << bit
        for _ in range(8):
            remainder = remainder >> 1 ^ _POLYNOMIAL * (remainder & 1)
        taps.append(remainder)
    mixed = (Cat(feedback[b] for b in range(8) if taps[b] >> n & 1).xor() for n in range(32))
    return Cat(mixed) ^ (crc >> 8)


class Checksum(wiring.Component):
    """The one's complement sum of RFC 1071, of the bytes that come with ``enable``.

    ``odd`` marks a byte at an odd offset. Each carry goes in with the next addition, so ``sum``
    is final ``LATENCY`` cycles after the last byte. ``clear`` spares the byte of its own cycle.
    """

    LATENCY = 4

    data: Signal
    odd: Signal
    enable: Signal
    clear: Signal
    sum: Signal

    def __init__(self) -> None:
        strobes = dict.fromkeys(("odd", "enable", "clear"), In(1))
        super().__init__({"data": In(8), **strobes, "sum": Out(16)})

    def add(self, data: Any, odd: Any, enable: Any, clear: Any) -> list[Any]:
        """The statements that drive the inputs."""
        return [self.data.eq(data), self.odd.eq(odd), self.enable.eq(enable), self.clear.eq(clear)]

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        low = registered(m, Mux(self.enable & self.odd, self.data, 0), "low")
        high = registered(m, Mux(self.enable & ~self.odd, self.data, 0), "high")
        carry = Signal()
        total = Cat(carry, self.sum) + Cat(Const(1), low, high)
        m.d.sync += Cat(self.sum, carry).eq(Mux(self.clear, 0, total[1:]))
        return m
