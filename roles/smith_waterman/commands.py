"""``nacre extend`` and ``nacre align``."""

import gzip
import re
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, pairwise
from typing import IO, TYPE_CHECKING, Any

from host.command import Run, add_node_options, open_node, protect_inputs
from hw.files import atomic_output

from .aligner.options import add_options, options_from

if TYPE_CHECKING:
    from .driver import Extender


def extend(parser: ArgumentParser) -> Run:
    """Extend seeds as BWA's ksw_extend2 does, from a table of tasks.

    The table's columns are query, target and h0, and optionally match, mismatch, ambig, o_del,
    e_del, o_ins, e_ins, w, end_bonus and zdrop. Others are ignored.
    """
    parser.add_argument("tasks", metavar="TASKS.tsv", help="plain or gzip; - is standard input")
    _add_output(parser, "OUT.tsv")
    add_node_options(parser)
    return _extend


def align(parser: ArgumentParser) -> Run:
    """Align reads with BWA-MEM, whose seed extensions run on the board.

    The flags are those of bwa mem. A -p that is followed by KEY=VALUE is short for --parameter.
    """
    parser.add_argument("reference", metavar="REF.fa", help="FASTA, or the prefix of a BWA index")
    parser.add_argument(
        "reads", metavar="R1.fq", help="FASTQ or FASTA, plain or gzip; - is standard input"
    )
    parser.add_argument("mates", metavar="R2.fq", nargs="?", help="the second read of each pair")
    _add_output(parser, "OUT.sam")
    add_options(parser)
    add_node_options(parser, short_p=False)

    def rewrite(words: Sequence[str]) -> list[str]:
        """argparse cannot tell the two meanings of -p apart."""
        parser.set_defaults(command_line=f"{parser.prog} {shlex.join(words)}")
        return [
            "--parameter" if word == "-p" and re.fullmatch(r"\w+=[^/]*", following) else word
            for word, following in pairwise([*words, ""])
        ]

    parser.set_defaults(rewrite=rewrite)
    return _align


def _add_output(parser: ArgumentParser, name: str) -> None:
    parser.add_argument(
        "-o", "--output", metavar=name, default="-", help="default: standard output"
    )


def _extend(args: Namespace) -> None:
    from host.progress import progress

    from .inputs import open_source
    from .table import RESULT_HEADER, read_tasks, write_results

    protect_inputs(args, args.output, args.tasks)
    with open_source(args.tasks) as source, _open_output(args.output) as output:
        tasks_read = bytes_read = 0

        def read() -> Iterator:
            nonlocal tasks_read, bytes_read
            for tasks in read_tasks(source):
                tasks_read, bytes_read = tasks_read + len(tasks), source.position
                yield tasks

        chunks = read()
        # Most bad files are found out here, before a board is started.
        first = list(islice(chunks, 1))
        with (
            _open_extender(args) as (extender, _),
            progress("Extending", source.size, "tasks") as bar,
        ):
            finished = 0

            def advance(count: int) -> None:
                nonlocal finished
                finished += count
                bar.advance(count, bytes_read * finished // max(tasks_read, 1))

            output.write(RESULT_HEADER)
            for results in extender.stream(chain(first, chunks), advance):
                write_results(output, results)
            output.flush()
            bar.advance(0, source.size)


def _align(args: Namespace) -> None:
    from .aligner.align import Alignment

    reads = [args.reads] if args.mates is None else [args.reads, args.mates]
    options = options_from(args)
    protect_inputs(args, args.output, args.reference, *reads)
    with (
        _open_output(args.output) as output,
        Alignment(args.reference, *reads, options=options) as alignment,
        _open_extender(args) as (extender, stats),
    ):
        stats["reads"] = alignment.run(extender.extend, output, args.command_line)
        output.flush()


@contextmanager
def _open_output(path: str) -> Iterator[IO[bytes]]:
    if path == "-":
        yield sys.stdout.buffer
        return
    with atomic_output(path, "wb") as file:
        if not path.endswith(".gz"):
            yield file
            return
        with gzip.GzipFile("", "wb", 1, file) as packed:
            yield packed  # pyright: ignore[reportReturnType]


@contextmanager
def _open_extender(args: Namespace) -> Iterator[tuple["Extender", dict[str, Any]]]:
    from host.progress import note

    from .driver import ROLE, Extender

    with open_node(args, ROLE) as (node, stats):
        extender = Extender(node)
        yield extender, stats
        stats.update(tasks=extender.tasks, fallback=extender.fallback)
    if extender.fallback:
        limits = ", ".join(f"{name}={value}" for name, value in vars(extender.limits).items())
        note(
            f"{extender.fallback:,} of {extender.tasks:,} extensions ran on the CPU: "
            f"they are past this build's limits ({limits})."
        )
    else:
        note(f"All {extender.tasks:,} extensions ran on the board.")
