# amaranth: UnusedElaboratable=no
"""The shell's size and clock on the Colorlight's chip, the slowest that Nacre builds for."""

from benchmarks import unit
from benchmarks.udp_echo import UdpEcho
from boards.roles import find_board
from roles.echo.gateware import Echo
from shell.shell import Shell, buffer_sizes
from shell.timers import CLOCK_MHZ

BOARD = "colorlight"
SEEDS = (1, 2, 3)


def measure() -> dict[str, float | str]:
    """Sizes, and each clock at the worst of ``SEEDS``."""
    role = Echo()
    sizes = buffer_sizes(role, find_board(BOARD).part)
    designs = {
        "MAC to UDP echo": UdpEcho(),
        "whole shell": Shell(role, board=BOARD, clock_mhz=CLOCK_MHZ, **sizes),
    }
    figures: dict[str, float | str] = {}
    for name, design in designs.items():
        netlist, results = unit.run(design, BOARD, CLOCK_MHZ, seeds=SEEDS)
        for resource, label in (("lut4", "LUT4"), ("ff", "flip-flops"), ("bram", "block RAMs")):
            figures[f"{name}, {label}"] = netlist.part[resource]
        for clock in (clock for routed in results for clock in routed.clocks):
            label, mhz = f"{name}, {clock.name} clock (MHz)", round(clock.achieved_mhz or 0, 1)
            figures[label] = min(mhz, float(figures.get(label, mhz)))
    return figures


if __name__ == "__main__":
    for figure, value in measure().items():
        print(f"{figure}: {value}")
