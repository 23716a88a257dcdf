"""The status LED."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from shell.net.mac import LINK
from shell.timers import TICK_BITS, every

SLOT_TICKS = 128
#: One period of each pattern, a slot to a character.
PATTERNS = {
    "no link": "#...............",
    "wrong speed": "#.#.............",
    "bad frames": "#.#.#.#.#.#.#.#.",
    "good": "###############.",
}
_SLOTS = len(PATTERNS["good"])


class StatusLed(wiring.Component):
    """Shows one of ``PATTERNS``. All of them blink, so a steady LED means that there is no clock.

    A damaged frame shows until the end of the next period, and so does a good one, which proves
    the link even if the PHY does not report it.
    """

    ticks: Signal
    link: Any
    good_frame: Signal
    bad_frame: Signal
    led: Signal

    def __init__(self) -> None:
        inputs = {"ticks": In(TICK_BITS), "link": In(LINK), "good_frame": In(1), "bad_frame": In(1)}
        super().__init__({**inputs, "led": Out(1)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        new_period = every(m, self.ticks, SLOT_TICKS * _SLOTS)
        slot = self.ticks[SLOT_TICKS.bit_length() - 1 :][: _SLOTS.bit_length() - 1]

        def lately(event: Signal) -> Signal:
            this_period = Signal()
            shown = Signal()
            m.d.sync += this_period.eq(event | this_period & ~new_period)
            m.d.sync += shown.eq(this_period | shown & ~new_period)
            return shown

        def lit(pattern: str) -> Any:
            return slot.matches(*(n for n, mark in enumerate(PATTERNS[pattern]) if mark == "#"))

        good, bad = lately(self.good_frame), lately(self.bad_frame)
        with m.If(self.link.up & ~self.link.gigabit & ~good):
            m.d.sync += self.led.eq(lit("wrong speed"))
        with m.Elif(bad):
            m.d.sync += self.led.eq(lit("bad frames"))
        with m.Else():
            m.d.sync += self.led.eq(Mux(self.link.up | good, lit("good"), lit("no link")))
        return m
