"""What subcommands share.

A subcommand is an entry point in ``nacre.commands``: a function that adds its arguments to a
parser and returns the function that runs it. ``nacre --help`` imports the module of each, so heavy
imports belong inside that second function.
"""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from hw.files import atomic_output
from hw.plugins import split_parameters

if TYPE_CHECKING:
    from host.node import Node

Run = Callable[[Namespace], None]

DEFAULT_BOARD = "ecpix5-45"


def add_node_options(parser: ArgumentParser, short_p: bool = True) -> None:
    """Adds the options that :func:`open_node` reads. ``short_p`` false leaves ``-p`` free."""
    group = parser.add_argument_group("where it runs")
    group.add_argument(
        "--node",
        help="an info file, or the name or address of a board that hw.build has made a bitstream "
        "for (default: start a virtual board)",
    )
    group.add_argument("--board", help=f"the virtual board's type (default: {DEFAULT_BOARD})")
    group.add_argument(
        *(["-p"] if short_p else []),
        "--parameter",
        dest="parameters",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="a parameter of the virtual board's role; may be repeated",
    )
    group.add_argument("--stats", metavar="FILE", help="write cycles and counts to FILE, as JSON")


@contextmanager
def open_node(args: Namespace, role: str) -> Iterator[tuple["Node", dict[str, Any]]]:
    """The node that the options name, and a dictionary for the role's own ``--stats`` counts."""
    from host.connection import connect
    from host.progress import note

    parameters = split_parameters(args.parameters)
    counts: dict[str, Any] = {"fallback": 0}
    with ExitStack() as stack:
        # Opened first, so that a bad path is found before the work is done.
        stats = stack.enter_context(atomic_output(args.stats)) if args.stats else None
        if args.node is None:
            note(f"No --node was given: starting a virtual {args.board or DEFAULT_BOARD} board.")
        node = stack.enter_context(connect(args.node, role, args.board, parameters))
        yield node, counts
        if stats:
            report = {"version": 1, "cycles": node.cycles(), "clock_mhz": node.clock_mhz} | counts
            stats.write(json.dumps(report, indent=2) + "\n")
