"""The ECP5's digital temperature readout (Lattice FPGA-TN-02210)."""

from typing import Any

from amaranth import Array, Instance, Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from shell.manage.api import TEMPERATURE

#: From one measurement to the next. One takes 70 µs.
PERIOD_TICKS = 16
#: Degrees Celsius by code. The steps are fine only around -40, 25, 85 and 100.
DEGREES = (
    *(-58, -56, -54, -52, *range(-45, -35), -30, -20, -10, -4, 0, 4, 10, *range(21, 30)),
    *(40, 50, 60, 70, 76, *range(80, 90), *range(95, 109), 116, 120, 124, 128, 132),
)


class Thermometer(wiring.Component):
    """Measures the junction's temperature again and again."""

    tick: Signal
    o: Any

    def __init__(self) -> None:
        super().__init__({"tick": In(1), "o": Out(TEMPERATURE)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        age = Signal(range(PERIOD_TICKS))
        start = Signal()
        readout = Signal(8)
        code = Signal(range(len(DEGREES)))
        pins = {f"o_DTROUT{n}": readout[n] for n in range(len(readout))}
        m.submodules.dtr = Instance("DTR", i_STARTPULSE=start, **pins)
        with m.If(self.tick):
            m.d.sync += [age.eq(age + 1), start.eq(age == 0)]
            # The readout has no clock, but has long been steady when the next measurement starts.
            with m.If(age == 0):
                m.d.sync += [code.eq(readout), self.o.measured.eq(readout[7])]
        m.d.comb += [
            self.o.degrees.eq(Array(abs(degrees) for degrees in DEGREES)[code]),
            self.o.negative.eq(code < DEGREES.index(0)),
        ]
        return m
