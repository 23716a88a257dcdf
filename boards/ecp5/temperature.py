"""The ECP5's digital temperature readout (Lattice FPGA-TN-02210)."""

from amaranth import Cat, Instance, Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

#: From one measurement to the next. One takes 70 µs.
PERIOD_TICKS = 16


class Thermometer(wiring.Component):
    """``o`` has the junction's temperature code in its low six bits, under a bit for "measured"."""

    tick: Signal
    o: Signal

    def __init__(self) -> None:
        super().__init__({"tick": In(1), "o": Out(7)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        age = Signal(range(PERIOD_TICKS))
        start = Signal()
        readout = Signal(8)
        pins = {f"o_DTROUT{n}": readout[n] for n in range(len(readout))}
        m.submodules.dtr = Instance("DTR", i_STARTPULSE=start, **pins)
        with m.If(self.tick):
            m.d.sync += [age.eq(age + 1), start.eq(age == 0)]
            # The readout has no clock, but has long been steady when the next measurement starts.
            with m.If(age == 0):
                m.d.sync += self.o.eq(Cat(readout[:6], readout[7]))
        return m
