"""Tasks to requests and replies to results, in the layouts of :mod:`.formats`.

No step loops over tasks or indexes single bases: sequences move in blocks of 32 bases, each
squeezed into one 64-bit word.
"""

import functools
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from amaranth import Shape
from amaranth.lib.data import StructLayout
from numpy.typing import NDArray

from hw.errors import NacreError

from .formats import BASES_PER_GROUP, Limits, record_bytes
from .tasks import RESULT, N, Tasks

_BLOCK_BASES = 32
_BLOCK_GROUPS = _BLOCK_BASES // BASES_PER_GROUP
_EACH_BYTE = 0x01010101

# glibc returns freed memory to the kernel unless it has seen a larger block freed, and faulting
# each batch's temporary arrays in again would take longer than packing. This one is never touched.
np.empty(12 << 20, np.uint8)


@dataclass(frozen=True)
class _Record:
    """A layout as plain numbers, which are quicker to ask: each field's offset, width and sign."""

    size: int
    fields: dict[str, tuple[int, int, bool]]


@functools.cache
def _record(limits: Limits, name: str) -> _Record:
    layout: StructLayout = getattr(limits, name)
    fields = {str(key): (f.offset, f.width, Shape.cast(f.shape).signed) for key, f in layout}
    return _Record(record_bytes(layout), fields)


@dataclass(frozen=True)
class Requests:
    """Request ``i`` is ``data[offsets[i] : offsets[i + 1]]``, and holds ``counts[i]`` tasks."""

    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    counts: NDArray[np.int64]
    #: For each task sent, in the order of the replies, its index among those given to ``pack``.
    order: NDArray[np.intp]
    #: The indexes of the tasks that are past the limits, and so in no request.
    left_out: NDArray[np.intp]

    def messages(self) -> list[bytes]:
        return [self.data[start:end].tobytes() for start, end in pairwise(self.offsets)]


def wire_fields(tasks: Tasks, limits: Limits) -> dict[str, NDArray]:
    """The tasks' columns with ``w``, ``tlen`` and ``zdrop`` as the gateware takes them."""
    reach = tasks["qlen"] * tasks["match"] + tasks["end_bonus"]
    longest_gap = np.minimum(
        (reach - tasks["o_ins"]) / tasks["e_ins"], (reach - tasks["o_del"]) / tasks["e_del"]
    )
    w = np.minimum(tasks["w"], np.maximum(longest_gap + 1, 1).astype(np.int32))
    zdrop = np.minimum(tasks["zdrop"], limits.max_score)
    return tasks.columns | {
        "w": np.minimum(w, limits.max_target),
        # Later rows lie wholly outside the band. The first row sets gscore even with no cell.
        "tlen": np.minimum(tasks["tlen"], np.maximum(tasks["qlen"] + w, 1)),
        "zdrop": np.where(zdrop == 0, limits.max_score, zdrop),
    }


def _fits(fields: Mapping[str, NDArray], limits: Limits) -> NDArray[np.bool_]:
    fits = fields["h0"] + fields["qlen"] * fields["match"] <= limits.max_score
    for names, limit in (
        (["qlen"], limits.max_query),
        (["tlen"], limits.max_target),
        (["mismatch", "o_del", "o_ins"], limits.max_penalty),
        (["match", "ambig", "e_del", "e_ins"], limits.max_step),
    ):
        for name in names:
            fits &= fields[name] <= limit
    return fits


def fits(tasks: Tasks, limits: Limits) -> NDArray[np.bool_]:
    """Which tasks a build with these limits takes."""
    return _fits(wire_fields(tasks, limits), limits)


def pack(tasks: Tasks, limits: Limits, request_bytes: int) -> Requests:
    """Groups the tasks that fit by scoring, and fills requests of up to ``request_bytes``.

    Replies stay within that size too. A task too long for it gets a longer request to itself.
    """
    fields = wire_fields(tasks, limits)
    taken = _fits(fields, limits)
    order, left_out = np.flatnonzero(taken), np.flatnonzero(~taken)
    if not len(order):
        nothing = np.zeros(0, np.int64)
        return Requests(np.zeros(0, np.uint8), np.zeros(1, np.int64), nothing, order, left_out)
    scoring_record, task_record = _record(limits, "scoring"), _record(limits, "task")
    scoring = _join(scoring_record, fields)[order]
    if (mixed := scoring.min() != scoring.max()) or len(left_out):
        if mixed:
            by_scoring = np.argsort(scoring, kind="stable")
            order, scoring = order[by_scoring], scoring[by_scoring]
        needed = "query_start", "qlen", "target_start", "tlen", "w", "h0"
        fields = {name: fields[name][order] for name in needed}

    sequences = _Sequences(tasks.bases, fields)
    query_bytes, target_bytes = sequences.sizes[0::2], sequences.sizes[1::2]
    starts = np.zeros(len(order) + 1, np.int64)
    np.cumsum(task_record.size + query_bytes + target_bytes, out=starts[1:])
    most_tasks = max(request_bytes // _record(limits, "result").size, 1)
    cuts = _cuts(starts, scoring, request_bytes - scoring_record.size, most_tasks)
    counts = np.diff(cuts)

    # Each request's scoring moves all that follows along.
    shifts = scoring_record.size * np.arange(len(cuts))
    offsets = starts[cuts] + shifts
    heads = starts[:-1] + np.repeat(shifts[1:], counts)
    queries = heads + task_record.size
    data = np.empty(offsets[-1] + _BLOCK_GROUPS, np.uint8)
    sequences.write(data, _interleave(queries, queries + query_bytes))
    _write(data, heads, _join(task_record, fields | {"has_n": sequences.has_n}), task_record.size)
    _write(data, offsets[:-1], scoring[cuts[:-1]], scoring_record.size)
    return Requests(data[: offsets[-1]], offsets, counts, order, left_out)


def unpack(replies: bytes | NDArray[np.uint8], limits: Limits) -> NDArray:
    """Replies, end to end, to an array of :data:`~.tasks.RESULT` in the same order."""
    record = _record(limits, "result")
    count, extra = divmod(len(replies), record.size)
    if extra:
        raise NacreError(f"the board sent {len(replies)} bytes, which are not whole results")
    padded = np.concatenate([np.frombuffer(replies, np.uint8), np.zeros(record.size + 4, np.uint8)])
    results = np.empty(count, RESULT)
    for name, (offset, width, signed) in record.fields.items():
        byte, bit = divmod(offset, 8)
        words = np.ndarray(count, "<i4" if signed else "<u4", padded, byte, (record.size,)).copy()
        results[name] = (words << (32 - bit - width)) >> (32 - width)
    return results


class _Sequences:
    """Each task's query and then its target, as blocks. ``sizes`` are their bytes on the wire."""

    def __init__(self, bases: NDArray[np.uint8], fields: Mapping[str, NDArray]) -> None:
        start = _interleave(fields["query_start"], fields["target_start"])
        length = _interleave(fields["qlen"], fields["tlen"])
        blocks = (length + _BLOCK_BASES - 1) // _BLOCK_BASES
        # For each block, its sequence and its number within that.
        self._owner = np.repeat(np.arange(len(length)), blocks)
        self._rank = np.arange(len(self._owner))
        self._rank -= (np.cumsum(blocks) - blocks).take(self._owner)
        picked = _windows(bases, _BLOCK_BASES)[start.take(self._owner) + self._rank * _BLOCK_BASES]

        self._marks = np.packbits(picked.view(np.uint8) == N, bitorder="little").view("<u4")
        marked = np.flatnonzero(self._marks != 0)
        # A last block runs on into other sequences, whose N do not count.
        left = length[self._owner[marked]] - self._rank[marked] * _BLOCK_BASES
        marked = marked[self._marks[marked] % (1 << np.minimum(left, _BLOCK_BASES)) != 0]
        self.has_n = np.zeros(len(fields["qlen"]), np.bool_)
        self.has_n[self._owner[marked] // 2] = True

        self._codes = _squeeze(picked.view("<u4")).reshape(-1, _BLOCK_GROUPS)
        self._doubled = _interleave(self.has_n, self.has_n)
        self.sizes = (length + BASES_PER_GROUP - 1) // BASES_PER_GROUP << self._doubled

    def write(self, data: NDArray[np.uint8], places: NDArray[np.int64]) -> None:
        """Writes each sequence at its place, and spoils the bytes between them."""
        # A last block overruns its sequence. NumPy assigns in order, so the next one mends that.
        blocks = places.take(self._owner) + self._rank * _BLOCK_GROUPS
        _write(data, blocks, self._codes.view("<i8").ravel(), _BLOCK_GROUPS)

        # Few tasks hold an N. Theirs are written again, a group at a time, in the longer form.
        again = np.flatnonzero(self._doubled.take(self._owner))
        owner, group = self._owner[again, None], np.arange(_BLOCK_GROUPS)
        offset = 2 * (self._rank[again, None] * _BLOCK_GROUPS + group)
        marks = self._marks[again, None] >> BASES_PER_GROUP * group & (1 << BASES_PER_GROUP) - 1
        within = offset < self.sizes[owner]
        _write(data, (places[owner] + offset)[within], (self._codes[again] | marks << 8)[within], 2)


def _interleave(even: NDArray, odd: NDArray) -> NDArray:
    both = np.empty(2 * len(even), even.dtype)
    both[0::2], both[1::2] = even, odd
    return both


def _windows(data: NDArray[np.uint8], size: int) -> NDArray:
    """A view whose item ``i`` is the ``size`` bytes from ``data[i]`` on."""
    return np.ndarray(len(data) - size + 1, (np.void, size), data, 0, (1,))


def _join(record: _Record, fields: Mapping[str, NDArray]) -> NDArray[np.int64]:
    assert record.size < 8
    words = np.zeros(len(fields["qlen"]), "<i8")
    for name, (offset, _, _) in record.fields.items():
        words |= fields[name].astype(np.int64) << offset
    return words


def _write(data: NDArray[np.uint8], places: NDArray, words: NDArray, size: int) -> None:
    """Writes the ``size`` low bytes of each word at its place."""
    _windows(data, size)[places] = np.ndarray(len(words), (np.void, size), words, 0, (8,))


def _squeeze(groups: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """Joins the two low bits of each group's four bytes into one byte. Overwrites ``groups``.

    One multiplication shifts all four into the top byte, and no partial products overlap.
    """
    groups &= 3 * _EACH_BYTE
    groups *= sum(1 << (24 - 6 * byte) for byte in range(BASES_PER_GROUP))
    groups >>= 24
    return groups.astype(np.uint8)


def _cuts(starts: NDArray[np.int64], scoring: NDArray, room: int, most: int) -> NDArray[np.int64]:
    """The first task of each request, and then the number of tasks."""
    bounds = starts.data
    cuts = [cut := 0]
    for end in [*(np.flatnonzero(scoring[1:] != scoring[:-1]) + 1).tolist(), len(scoring)]:
        while cut < end:
            cut = bisect_right(bounds, bounds[cut] + room, cut + 2, min(cut + most, end) + 1) - 1
            cuts.append(cut)
    return np.array(cuts)
