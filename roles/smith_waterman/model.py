"""A plain model of seed extension, in the gateware's terms, that also counts BWA's work.

Row 0 and column 0 are the edges that BWA fills in apart from its loop. ``h[c]`` is the score in
column ``c`` of the row above, and ``e[c]`` that of a deletion arriving in this row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from roles.smith_waterman.tasks import RANGES, N, Tasks


@dataclass
class Extension:
    """The six results of ``ksw_extend2``, and the cells that BWA visits to find them."""

    score: int
    qle: int = 0
    tle: int = 0
    gtle: int = 0
    gscore: int = -1
    max_off: int = 0
    cells: int = 0


def extend(
    query: Sequence[int],
    target: Sequence[int],
    *,
    h0: int,
    match: int,
    mismatch: int,
    ambig: int,
    o_del: int,
    e_del: int,
    o_ins: int,
    e_ins: int,
    w: int,
    end_bonus: int,
    zdrop: int,
) -> Extension:
    """Extends a seed of score ``h0``. Bases are codes; the rest are BWA's arguments."""
    qlen = len(query)
    reach = qlen * match + end_bonus
    w = min(w, *(max((reach - o) // e + 1, 1) for o, e in ((o_ins, e_ins), (o_del, e_del))))

    h = [h0] + [max(h0 - o_ins - c * e_ins, 0) for c in range(1, qlen + 1)]
    e = [0] * (qlen + 2)
    found = Extension(h0)
    first, last = 1, qlen
    for row, base in enumerate(target, 1):
        first, last = max(first, row - w), min(last, row + w, qlen)
        diagonal = h[first - 1]
        h[first - 1] = max(h0 - o_del - row * e_del, 0) if first == 1 else 0
        f = peak = peak_column = 0
        for c in range(first, last + 1):
            other = query[c - 1]
            gain = -ambig if N in (base, other) else match if base == other else -mismatch
            arrival = diagonal + gain if diagonal else 0
            diagonal, h[c] = h[c], max(arrival, e[c], f)
            if h[c] >= peak:
                peak, peak_column = h[c], c
            e[c] = max(max(e[c], arrival - o_del) - e_del, 0)
            f = max(f, arrival - o_ins) - e_ins
        found.cells += last + 1 - first

        if last == qlen and h[last] >= found.gscore:
            found.gscore, found.gtle = h[last], row
        if peak == 0:
            break
        if peak > found.score:
            found.score, found.qle, found.tle = peak, peak_column, row
            found.max_off = max(found.max_off, abs(peak_column - row))
        skew = (row - found.tle) - (peak_column - found.qle)
        if zdrop and found.score - peak - max(skew * e_del, -skew * e_ins) > zdrop:
            break

        while not (h[first - 1] or e[first]):
            first += 1
        while not h[last]:
            last -= 1
        last += 2
    return found


def extend_all(tasks: Tasks) -> Iterator[Extension]:
    for n in range(len(tasks)):
        arguments = {name: int(tasks[name][n]) for name in RANGES}
        yield extend(tasks.query(n).tolist(), tasks.target(n).tolist(), **arguments)
