"""The sequencer's size and clock on the slowest part, and how much of it the programs fill."""

from benchmarks import unit
from hw.sequencer import Sequencer
from hw.sequencer.core import Core
from shell.manage.program import program
from shell.tcp.engine import Tcp

BOARD, MHZ = "colorlight", 140


def measure() -> dict[str, float]:
    bare, _ = unit.run(Core(address_bits=10), BOARD, MHZ, seeds=())
    figures: dict[str, float] = {"core alone (lut4)": bare.part["lut4"]}
    for name, compiled in {"management": program(), "tcp": Tcp(8, 4, 12).program}.items():
        netlist, (routed,) = unit.run(Sequencer(compiled), BOARD, MHZ)
        figures |= {
            f"{name} instructions": compiled.words,
            f"{name} data words": compiled.data_words,
            f"{name} with its ports (lut4)": netlist.part["lut4"],
            f"{name} closes at (MHz)": round(routed.clocks[0].achieved_mhz or 0, 1),
        }
    return figures
