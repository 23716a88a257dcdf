"""Runs a virtual board until it is stopped."""

import argparse
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from hw.errors import NacreError
from hw.files import atomic_output
from sim import DEFAULT_BOARD


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m sim",
        description=__doc__,
        epilog="With --tap, a command after -- runs in the board's namespace, with the info file's "
        "path in $NACRE_INFO, and the board stops when it ends.",
    )
    add = parser.add_argument
    add("role", metavar="ROLE", help="a role's name, such as echo, or FILE.py:Name")
    add("--board", default=DEFAULT_BOARD, help="the board to size it for (default: %(default)s)")
    add(
        "-p",
        "--parameter",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a parameter of the role, or clock_mhz",
    )
    add("--info", type=Path, metavar="FILE", help="write the address and key here, for --node")
    add("--trace", type=Path, metavar="FILE", help="write every signal as VCD (slow and large)")
    add("--pcap", type=Path, metavar="FILE", help="write every frame, in simulated time")
    add("--round-trip-us", type=float, default=0, metavar="US", help="the network's delay")
    add("--tap", action="store_true", help="use a TAP device in a new namespace, not localhost")
    return parser


def _run(args: argparse.Namespace, command: list[str]) -> int:
    from hw.plugins import split_parameters
    from sim.board import VirtualBoard

    board = VirtualBoard(
        args.role,
        args.board,
        split_parameters(args.parameter),
        trace=args.trace,
        pcap=args.pcap,
        round_trip_us=args.round_trip_us,
        tap=args.tap,
    )
    with ExitStack() as stack:
        info = args.info or Path(
            stack.enter_context(TemporaryDirectory(prefix="nacre-")), "board.json"
        )
        # Opened first, so that a wrong path is found before a long compilation.
        with atomic_output(info, private=True) as file:
            stack.enter_context(board)
            file.write(board.info.text())
        stack.callback(_remove_info, info, board.info.text())
        if command:
            status = board.run(command).returncode
            return status if status >= 0 else 128 - status
        reach = f"python -m sim.enter {info} COMMAND" if args.tap else f"--node {info}"
        print(
            f"{args.role} is running on a virtual {args.board} at "
            f"{board.info.host}:{board.info.port}. Reach it with {reach}; Ctrl-C stops it.",
            file=sys.stderr,
        )
        board.wait()
    return 0


def _remove_info(path: Path, text: str) -> None:
    """Another board may have taken the file over."""
    if path.is_file() and path.read_bytes() == text.encode():
        path.resolve().unlink()


def main() -> int | str:
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    parser = _parser()
    args, command = parser.parse_args(words[:split]), words[split + 1 :]
    if command and not args.tap:
        parser.error("a command after -- needs --tap")
    files = [path.resolve() for path in (args.info, args.trace, args.pcap) if path]
    if len(set(files)) < len(files):
        parser.error("--info, --trace and --pcap must name different files")
    # A shell starts a background job with SIGINT ignored, and a board is often one.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        return _run(args, command)
    except KeyboardInterrupt:
        return 130 if command else 0
    except NacreError as error:
        return f"error: {error}"


if __name__ == "__main__":
    sys.exit(main())
