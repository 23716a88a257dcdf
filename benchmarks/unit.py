"""The size, clock and worst paths of one component, placed and routed alone on a board's chip.

python -m benchmarks.unit shell.net.mac:Receiver --board colorlight --mhz 125
"""

import argparse
import pkgutil
import sys
from collections.abc import Iterable, Mapping, Sequence

from amaranth.lib import wiring

from boards.roles import find_board
from hw import plugins
from hw.errors import NacreError
from hw.flow import routing, synthesis
from hw.flow.progress import SILENT, ConsoleProgress, Progress
from hw.flow.unit import out_of_context


def run(
    component: wiring.Component,
    board: str = "ecpix5-45",
    mhz: float | Mapping[str, float] = 200,
    *,
    seeds: Iterable[int] = (1,),
    time_limit: float = 600,
    synthesis_options: Sequence[str] = synthesis.OPTIONS,
    routing_options: Sequence[str] = routing.OPTIONS,
    progress: Progress = SILENT,
) -> tuple[synthesis.Synthesis, list[routing.Routed]]:
    """The synthesis, whose ``part`` is the component's own size, and the result of each seed."""
    design = out_of_context(component, find_board(board), mhz)
    netlist = synthesis.synthesise(design, progress, synthesis_options)
    netlist.check()
    return netlist, [
        routing.route(netlist, seed, progress, time_limit, routing_options) for seed in seeds
    ]


def describe(netlist: synthesis.Synthesis, results: list[routing.Routed], ends: int = 10) -> str:
    """The size, each seed's clocks, and the best seed's worst path and ``ends`` worst registers."""
    lines = [", ".join(f"{count:,} {name}" for name, count in netlist.part.items())]
    for routed in results:
        clocks = (f"{clock.name} {clock.achieved_mhz or 0:.1f} MHz" for clock in routed.clocks)
        lines.append(f"seed {routed.seed}: {', '.join(clocks)}")
    for clock in max(results, key=lambda routed: routed.margin).clocks if results else []:
        lines += [f"\nWorst path of {clock.name}:", clock.worst_path(netlist.design)]
        lines.append("Latest arrivals, before set-up time:")
        for time, names in clock.endpoints[:ends]:
            lines.append(f"  {time:6.2f} ns  {netlist.design.describe(names)}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.unit", description=__doc__)
    add = parser.add_argument
    add("component", help="FILE.py:Name or module:Name; a class, or a function that returns one")
    add("-p", action="append", default=[], metavar="KEY=VALUE", help="an argument of it")
    add("--board", default="ecpix5-45")
    add("--mhz", type=float, default=200, help="the target of every clock")
    add("--clock", action="append", default=[], metavar="DOMAIN=MHZ", help="the target of one")
    add("--seeds", type=int, default=1, help="how many to try; 0 gives the size alone")
    add("--ends", type=int, default=10, help="how many of the worst registers to list")
    add("--time-limit", type=float, default=600, metavar="SECONDS", help="for each seed")
    add("--synth", type=str.split, default=synthesis.OPTIONS, help="synth_ecp5's options")
    add("--nextpnr", type=str.split, default=routing.OPTIONS, help="nextpnr's options")
    args = parser.parse_args()
    try:
        spec = args.component
        maker = plugins.find("component", spec) if ".py:" in spec else pkgutil.resolve_name(spec)
        given = plugins.parse_parameters(maker, plugins.split_parameters(args.p))
        clocks = {name: float(mhz) for name, mhz in plugins.split_parameters(args.clock).items()}
        netlist, results = run(
            plugins.construct(maker, given),
            args.board,
            {"sync": args.mhz} | clocks,
            seeds=range(1, args.seeds + 1),
            time_limit=args.time_limit,
            synthesis_options=args.synth,
            routing_options=args.nextpnr,
            progress=ConsoleProgress(),
        )
    except NacreError as error:
        sys.exit(f"error: {error}")
    print(describe(netlist, results, args.ends))


if __name__ == "__main__":
    main()
