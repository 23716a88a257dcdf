"""Tasks to requests and replies to results, in the layouts of :mod:`.formats`.

No step loops over tasks or indexes single bases. Sequences are cut into blocks of 32 bases, and
each block and each task's header gets a *slot* of 16 bytes and a count of those that it uses.
One masked copy then closes the gaps between the slots.
"""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from amaranth.lib.data import StructLayout
from numpy.typing import NDArray

from hw.errors import NacreError

from .formats import BASES_PER_GROUP, Limits, record_bytes
from .tasks import RESULT, N, Tasks

_BLOCK_BASES = 32
_BLOCK_GROUPS = _BLOCK_BASES // BASES_PER_GROUP
_SLOT_BYTES = 2 * _BLOCK_GROUPS
_SLOT = np.dtype((np.void, _SLOT_BYTES))
#: Item ``n`` is a slot whose first ``n`` bytes are true.
_USED = np.tri(_SLOT_BYTES + 1, _SLOT_BYTES, -1, dtype=bool).view(_SLOT).ravel()
_EACH_BYTE = 0x01010101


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
    scoring = _records(limits.scoring, fields)[order]
    if (mixed := scoring.min() != scoring.max()) or len(left_out):
        if mixed:
            by_scoring = np.argsort(scoring, kind="stable")
            order, scoring = order[by_scoring], scoring[by_scoring]
        needed = "query_start", "qlen", "target_start", "tlen", "w", "h0"
        fields = {name: fields[name][order] for name in needed}

    slots, used, heads, has_n = _sequence_slots(tasks.bases, fields)
    scoring_bytes, task_bytes = record_bytes(limits.scoring), record_bytes(limits.task)
    slots.view("<u8")[heads, 0] = _records(limits.task, {**fields, "has_n": has_n})
    used[heads] = task_bytes

    groups = -(-fields["qlen"] // BASES_PER_GROUP) - (-fields["tlen"] // BASES_PER_GROUP)
    starts = np.zeros(len(order) + 1, np.int64)
    np.cumsum(task_bytes + (groups << has_n), out=starts[1:])
    most_tasks = max(request_bytes // record_bytes(limits.result), 1)
    cuts = _cuts(starts, scoring, request_bytes - scoring_bytes, most_tasks)

    # A request's scoring shares the slot of its first task's header.
    firsts = heads[cuts[:-1]]
    slots[firsts, scoring_bytes : scoring_bytes + task_bytes] = slots[firsts, :task_bytes]
    slots[firsts, :scoring_bytes] = scoring[cuts[:-1], None].view(np.uint8)[:, :scoring_bytes]
    used[firsts] += scoring_bytes

    data = slots.ravel()[_USED.take(used).view(bool)]
    offsets = starts[cuts] + scoring_bytes * np.arange(len(cuts))
    return Requests(data, offsets, np.diff(cuts), order, left_out)


def unpack(replies: bytes | NDArray[np.uint8], limits: Limits) -> NDArray:
    """Replies, end to end, to an array of :data:`~.tasks.RESULT` in the same order."""
    size = record_bytes(limits.result)
    count, extra = divmod(len(replies), size)
    if extra:
        raise NacreError(f"the board sent {len(replies)} bytes, not whole results of {size} each")
    padded = np.concatenate([np.frombuffer(replies, np.uint8), np.zeros(size + 4, np.uint8)])
    results = np.empty(count, RESULT)
    for name, field in limits.result:
        byte, bit = divmod(field.offset, 8)
        kind = "<i4" if getattr(field.shape, "signed", False) else "<u4"
        words = np.ndarray(count, kind, padded, byte, (size,))
        results[str(name)] = (words << (32 - bit - field.width)) >> (32 - field.width)
    return results


def _records(layout: StructLayout, fields: Mapping[str, NDArray]) -> NDArray[np.int64]:
    assert layout.size < 64
    records = np.zeros(len(fields["qlen"]), "<i8")
    for name, field in layout:
        records |= fields[str(name)].astype(np.int64) << field.offset
    return records


def _sequence_slots(
    bases: NDArray[np.uint8], fields: Mapping[str, NDArray]
) -> tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.int64], NDArray[np.uint8]]:
    """The slots, the bytes used of each, the slot kept for each header, and ``has_n``."""
    # A header counts as one more block in front of the query.
    count = len(fields["qlen"])
    start, length = np.empty((2, 2 * count), np.int64)
    start[0::2], length[0::2] = fields["query_start"] - _BLOCK_BASES, fields["qlen"] + _BLOCK_BASES
    start[1::2], length[1::2] = fields["target_start"], fields["tlen"]
    blocks = (length + _BLOCK_BASES - 1) // _BLOCK_BASES
    first = np.cumsum(blocks) - blocks
    heads = first[0::2]
    sequence = np.repeat(np.arange(2 * count), blocks)
    place = np.arange(0, len(sequence) * _BLOCK_BASES, _BLOCK_BASES)
    place += (start - first * _BLOCK_BASES).take(sequence)
    valid = np.minimum((start + length).take(sequence) - place, _BLOCK_BASES)
    place[heads] = valid[heads] = 0
    used = (valid + BASES_PER_GROUP - 1) // BASES_PER_GROUP

    windows = np.ndarray(len(bases) - _BLOCK_BASES + 1, (np.void, _BLOCK_BASES), bases, 0, (1,))
    groups = windows[place].view("<u4").reshape(-1, _BLOCK_GROUPS)
    codes = _squeeze(groups & 3 * _EACH_BYTE, 2)
    slots = np.empty((len(place), _SLOT_BYTES), np.uint8)
    slots.view("<u8")[:, 0] = codes.view("<u8").ravel()

    # Few tasks hold an N, so only their slots are written again in the longer form.
    has_n = np.zeros(count, np.uint8)
    block, base = np.divmod(np.flatnonzero(groups.view(np.uint8) == N), _BLOCK_BASES)
    has_n[sequence[block[base < valid[block]]] // 2] = 1
    if has_n.any():
        again = np.flatnonzero(has_n.take(sequence // 2).view(bool))
        marks = _squeeze(groups[again] // N & _EACH_BYTE, 1)
        slots.view("<u2")[again] = codes[again] | marks.astype(np.uint16) << 8
        used[again] *= 2
    return slots, used, heads, has_n


def _squeeze(words: NDArray[np.uint32], bits: int) -> NDArray[np.uint8]:
    """Joins the ``bits`` low bits of each word's four bytes into one byte. Overwrites ``words``.

    One multiplication shifts all four into the top byte, and no partial products overlap.
    """
    words *= sum(1 << (24 - (8 - bits) * byte) for byte in range(4))
    words >>= 24
    return words.astype(np.uint8)


def _cuts(starts: NDArray[np.int64], scoring: NDArray, room: int, most: int) -> NDArray[np.int64]:
    """The first task of each request, and then the number of tasks."""
    bounds = starts.data
    cuts = [cut := 0]
    for end in [*(np.flatnonzero(scoring[1:] != scoring[:-1]) + 1).tolist(), len(scoring)]:
        while cut < end:
            cut = bisect_right(bounds, bounds[cut] + room, cut + 2, min(cut + most, end) + 1) - 1
            cuts.append(cut)
    return np.array(cuts)
