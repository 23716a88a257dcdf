"""The ``nacre doctor`` command."""

from argparse import ArgumentParser, Namespace

from host.command import Run
from hw.errors import NacreError


def doctor(parser: ArgumentParser) -> Run:
    """Find out why a board does not answer, and what to do next.

    Tries discovery, the subnet, ARP, ping, the key, the secret and a known job, and shows the
    board's drop counters.
    """
    parser.add_argument(
        "--node",
        help="an info file, or a board's name or address (default: every board that hw.build "
        "has made a bitstream for)",
    )
    return _run


def _run(args: Namespace) -> None:
    from host.discovery import NotLocated
    from host.examination import examine, unfound
    from host.target import find_target
    from hw import nodes

    names = [args.node] if args.node else [node.name for node in nodes.stored()]
    if not names:
        raise NacreError(
            "no board is stored. Next: python -m hw.build BOARD --program, "
            "or give --node the info file of a virtual board"
        )
    ailing = []
    for name in names:
        try:
            target = find_target(name)
            title, findings = target.name, examine(name, target)
        except NotLocated as error:
            title, findings = f"the board {name}", [unfound(error)]
        print(f"Checking {title}", flush=True)
        advice = []
        for finding in findings:
            print(f"  {finding.step:<8} {finding.verdict:<8} {finding.detail}", flush=True)
            advice += [finding.advice] if finding.advice else []
        print(
            f"Next: {advice[0]}" if advice else f"All is well. Next: run a job with --node {name}"
        )
        ailing += [name] if advice else []
    if ailing:
        raise NacreError(f"not working: {', '.join(ailing)}")
