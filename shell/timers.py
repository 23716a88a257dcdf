"""The one prescaler that all slow timers hang on."""

from amaranth import Module, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.pipeline import registered

CLOCK_MHZ = 125
#: A tick is a millisecond on a real board.
TICK_CYCLES = 1000 * CLOCK_MHZ
TICK_BITS = 16


class Prescaler(wiring.Component):
    """``tick`` pulses, and ``ticks`` goes up by one, every ``tick_cycles`` cycles.

    ``hurry`` brings the next tick at once. An idle virtual board keeps time with it.
    """

    hurry: Signal
    tick: Signal
    ticks: Signal

    def __init__(self, tick_cycles: int = TICK_CYCLES) -> None:
        if tick_cycles < 2:
            raise ValueError(f"tick_cycles must be at least 2, not {tick_cycles}")
        self.tick_cycles = tick_cycles
        super().__init__({"hurry": In(1), "tick": Out(1), "ticks": Out(TICK_BITS)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        # Counting down past zero makes the sign bit the tick, with no comparison.
        left = Signal(range(-1, self.tick_cycles), init=self.tick_cycles - 2)
        m.d.sync += left.eq(left - 1)
        m.d.comb += self.tick.eq(left[-1])
        with m.If(self.tick):
            m.d.sync += [left.eq(left.init), self.ticks.eq(self.ticks + 1)]
        with m.Elif(self.hurry):
            m.d.sync += left[-1].eq(1)
        return m


def every(m: Module, ticks: Value, period: int) -> Value:
    """A pulse once in ``period`` ticks, which is a power of two."""
    bit = ticks[period.bit_length() - 1]
    return registered(m, bit != registered(m, bit), f"every_{period}")
