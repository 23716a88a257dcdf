"""Peak memory of ``nacre extend`` and its virtual board together, on a table and on ten times it.

The rows are as long as real ones, but their queries are short, so that the simulator keeps up.
Arguments go to ``nacre extend``.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from roles.smith_waterman import simulate

ROWS = 50_000
_BLOCK_ROWS = 1000
_COMMAND = [sys.executable, "-c", "import sys, host.cli; sys.exit(host.cli.main())", "extend"]


def _peak_kib(pid: int, parent_command: bytes = b"") -> int:
    """The sum of the most that this process, and each now below it, has had in memory."""
    total = 0
    with suppress(OSError):
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
        if command == parent_command:
            return 0  # Between vfork and exec, its memory is its parent's.
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            total += int(found[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        total += sum(_peak_kib(int(child), command) for child in children)
    return total


def _peak_megabytes(folder: Path, block: str, blocks: int, options: Sequence[str]) -> int:
    table, output = folder / "tasks.tsv", folder / "results.tsv"
    with table.open("w") as file:
        file.writelines(["query\ttarget\th0\n", *[block] * blocks])
    peak = 0
    with subprocess.Popen([*_COMMAND, table, "-o", output, *options]) as process:
        while process.poll() is None:
            peak = max(peak, _peak_kib(process.pid))
            time.sleep(0.1)
    if process.returncode or output.read_text().count("\n") != 1 + block.count("\n") * blocks:
        raise RuntimeError("nacre extend did not answer every row")
    return round(peak * 1024 / 1e6)


def measure(options: Sequence[str] = ()) -> dict[str, float | str]:
    tasks = simulate.read_tasks(_BLOCK_ROWS, 150)
    rows = map(tasks.row, range(len(tasks)))
    block = "".join(f"{str(row['query'])[:1]}\t{row['target']}\t{row['h0']}\n" for row in rows)
    with tempfile.TemporaryDirectory() as folder:
        # The first run may have to compile the simulator.
        _peak_megabytes(Path(folder), block, 0, options)
        return {
            f"nacre extend, {count:,} rows (peak MB)": _peak_megabytes(
                Path(folder), block, count // _BLOCK_ROWS, options
            )
            for count in (ROWS, 10 * ROWS)
        }


if __name__ == "__main__":
    for figure, value in measure(sys.argv[1:]).items():
        print(f"{figure}: {value}")
