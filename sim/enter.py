"""Runs a command in the network namespace of a virtual board that was started with --tap."""

import argparse
import os
import sys

from hw.errors import NacreError
from sim.info import BoardInfo
from sim.tap import enter


def main() -> str:
    parser = argparse.ArgumentParser(prog="python -m sim.enter", description=__doc__)
    parser.add_argument("info", metavar="INFO", help="the board's info file")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="default: your shell")
    args = parser.parse_args()
    command = args.command or [os.environ.get("SHELL", "sh")]
    try:
        namespace = BoardInfo.read(args.info).namespace
        if namespace is None:
            raise NacreError(f"the board of {args.info} is on localhost; start it with --tap")
        enter(namespace)
        os.environ["NACRE_INFO"] = os.path.abspath(args.info)
        os.execvp(command[0], command)
    except NacreError as error:
        return f"error: {error}"
    except OSError as error:
        return f"error: cannot run {command[0]}: {error.strerror}"


if __name__ == "__main__":
    sys.exit(main())
