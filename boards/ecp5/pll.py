"""The ECP5's phase-locked loop, and the choice of its dividers."""

from dataclasses import dataclass

from amaranth import Instance, Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.errors import NacreError

_DETECTOR_MHZ = (10, 400)
_OSCILLATOR_MHZ = (400, 800)
_OUTPUT_MHZ = (10, 400)
_DIVIDERS = range(1, 129)


@dataclass(frozen=True)
class PllPlan:
    """Dividers for one output. The loop has an output of its own, which makes the steps fine."""

    input_mhz: float
    input_divider: int
    loop_divider: int
    output_divider: int

    @property
    def oscillator_mhz(self) -> float:
        return self.input_mhz * self.loop_divider / self.input_divider

    @property
    def output_mhz(self) -> float:
        return self.oscillator_mhz / self.output_divider


def plan_pll(input_mhz: float, wanted_mhz: float) -> PllPlan:
    """The plan for the fastest clock that is not above ``wanted_mhz``, to two decimal places."""
    low, high = _OUTPUT_MHZ
    if not low <= wanted_mhz <= high:
        raise NacreError(f"clock_mhz must be from {low} to {high}, not {wanted_mhz:g}")
    ceiling = wanted_mhz + 0.006
    plans = []
    for input_divider in _DIVIDERS:
        detector = input_mhz / input_divider
        if not _DETECTOR_MHZ[0] <= detector <= _DETECTOR_MHZ[1]:
            continue
        for loop_divider in _DIVIDERS:
            oscillator = detector * loop_divider
            if _OSCILLATOR_MHZ[0] <= oscillator <= _OSCILLATOR_MHZ[1]:
                output_divider = int(oscillator // ceiling) + 1
                plans.append(PllPlan(input_mhz, input_divider, loop_divider, output_divider))
    if not plans:
        raise NacreError(f"the PLL cannot lock to an input of {input_mhz:g} MHz")
    # Among equals, a fast detector and an oscillator in mid-range give the least jitter.
    return max(
        plans,
        key=lambda plan: (
            round(plan.output_mhz, 6),
            -plan.input_divider,
            -abs(plan.oscillator_mhz - sum(_OSCILLATOR_MHZ) / 2),
        ),
    )


class Pll(wiring.Component):
    """Makes the clock ``o`` from the clock ``i``; ``o`` is sound only while ``locked``."""

    i: Signal
    o: Signal
    locked: Signal

    def __init__(self, plan: PllPlan) -> None:
        self.plan = plan
        super().__init__({"i": In(1), "o": Out(1), "locked": Out(1)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        plan = self.plan
        m.submodules.pll = Instance(
            "EHXPLLL",
            a_ICP_CURRENT="6",
            a_LPF_RESISTOR="16",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=plan.input_divider,
            p_CLKFB_DIV=plan.loop_divider,
            p_FEEDBK_PATH="INT_OS3",
            p_CLKOS3_ENABLE="ENABLED",
            p_CLKOS3_DIV=1,
            p_CLKOS3_CPHASE=0,
            p_CLKOP_ENABLE="ENABLED",
            p_CLKOP_DIV=plan.output_divider,
            p_CLKOP_CPHASE=plan.output_divider - 1,
            i_CLKI=self.i,
            i_RST=0,
            i_STDBY=0,
            o_CLKOP=self.o,
            o_LOCK=self.locked,
        )
        return m
