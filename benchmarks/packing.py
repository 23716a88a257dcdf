"""The host's CPU time for seed extensions: packing and unpacking arrays, and parsing a table.

The tasks are simulated, unless a table of them is named on the command line.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from roles.smith_waterman import simulate, table
from roles.smith_waterman.driver import BATCH_TASKS
from roles.smith_waterman.formats import Limits, record_bytes
from roles.smith_waterman.inputs import open_source
from roles.smith_waterman.packing import pack, unpack
from roles.smith_waterman.tasks import RANGES, Tasks
from shell.protocol import PAYLOAD_BYTES

DISTINCT_TASKS = 10_000
#: Enough that their bases come from memory, not from the processor's cache.
TASKS = 1_000_000


def _millions_a_second(count: int, work: Callable[[], object]) -> float:
    """The median of five runs."""
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return round(count / float(np.median(times)) / 1e6, 2)


def _arrays(samples: list[Tasks]) -> dict[str, np.ndarray]:
    """The arguments of ``Tasks.from_arrays`` for the samples, repeated up to about TASKS."""
    arrays = {n: np.concatenate([s[n] for s in samples]) for n in ("qlen", "tlen", *RANGES)}
    arrays["queries"] = np.concatenate([s.query(i) for s in samples for i in range(len(s))])
    arrays["targets"] = np.concatenate([s.target(i) for s in samples for i in range(len(s))])
    return {name: np.tile(array, -(-TASKS // len(arrays["h0"]))) for name, array in arrays.items()}


def _packing(name: str, samples: list[Tasks]) -> dict[str, float | str]:
    arrays, limits = _arrays(samples), Limits()
    tasks = Tasks.from_arrays(**arrays)
    size = record_bytes(limits.result)
    replies = np.random.default_rng(0).integers(256, size=BATCH_TASKS * size, dtype=np.uint8)

    def pack_and_unpack() -> int:
        sent = 0
        for start in range(0, len(tasks), BATCH_TASKS):
            requests = pack(tasks.take(slice(start, start + BATCH_TASKS)), limits, PAYLOAD_BYTES)
            unpack(replies[: len(requests.order) * size], limits)
            sent += len(requests.data)
        return sent

    return {
        f"pack and unpack, {name} (M tasks/s)": _millions_a_second(len(tasks), pack_and_unpack),
        f"check and copy into Tasks, {name} (M tasks/s)": _millions_a_second(
            len(tasks), lambda: Tasks.from_arrays(**arrays)
        ),
        f"request size, {name} (bytes a task)": round(pack_and_unpack() / len(tasks), 1),
    }


def _parsing(sample: Tasks) -> float:
    rows = "".join("\t".join(map(str, sample.row(i).values())) + "\n" for i in range(len(sample)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tasks.tsv")
        path.write_text("\t".join(sample.row(0)) + "\n" + rows * 20)

        def parse() -> int:
            with open_source(path) as source:
                return sum(map(len, table.read_tasks(source)))

        return _millions_a_second(20 * len(sample), parse)


def measure(path: str | None = None) -> dict[str, float | str]:
    if path:
        with open_source(path) as source:
            return _packing(Path(path).name, list(table.read_tasks(source)))
    samples = {length: simulate.read_tasks(DISTINCT_TASKS, length) for length in (101, 150)}
    figures: dict[str, float | str] = {}
    for length, sample in samples.items():
        figures |= _packing(f"{length}-base reads", [sample])
    return figures | {"parse a table, 101-base reads (M tasks/s)": _parsing(samples[101])}


if __name__ == "__main__":
    for figure, value in measure(*sys.argv[1:2]).items():
        print(f"{figure}: {value}")
