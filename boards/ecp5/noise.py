"""The one thing on an ECP5 that differs from one power-up to the next."""

from amaranth import Instance, Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import Out


class Noise(wiring.Component):
    """``o`` is the chip's own oscillator, of about 2.4 MHz, as the crystal's clock samples it.

    The two are unrelated, so the cycles in which ``o`` changes drift and jitter.
    """

    o: Signal

    def __init__(self) -> None:
        super().__init__({"o": Out(1)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        wave = Signal()
        m.submodules.oscillator = Instance("OSCG", p_DIV=128, o_OSC=wave)
        m.submodules.sampler = FFSynchronizer(wave, self.o)
        return m
