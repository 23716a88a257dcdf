"""What the parts of the array say to each other.

The matrix has a row 0 and a column 0 in front of BWA's, so BWA's cell (i, j) is (i + 1, j + 1)
here. Given ``h0`` in the corner, the ordinary recurrences fill in both edges.
"""

from amaranth import signed
from amaranth.lib.data import ArrayLayout, StructLayout

from roles.smith_waterman.formats import BASES_PER_GROUP, Limits

#: Tasks that a PE takes in turns, a row each, so that it is busy while rows are being planned.
CONTEXTS = 4
#: A cluster serves each of its PEs once in this many cycles. It is the most PEs that a cluster
#: can have, and the fewest cycles that a row takes.
TURNS = 8
#: A cluster keeps up to ``2 ** TAG_BITS`` results while an earlier task is still running.
TAG_BITS = 9

#: The penalties that PEs get as negative scores.
NEGATED = ("mismatch", "ambig")

BASE = StructLayout({"code": 2, "is_n": 1})
GROUP = ArrayLayout(BASE, BASES_PER_GROUP)
#: Where a task lives in a cluster.
SEAT = StructLayout({"context": range(CONTEXTS), "pe": range(TURNS)})


def weights(limits: Limits) -> StructLayout:
    """The scoring, as the PEs use it."""
    fields = dict(limits.scoring.members)
    for name in NEGATED:
        fields[name] = signed(limits.scoring[name].width + 1)
    return StructLayout(fields)


def load(limits: Limits) -> StructLayout:
    """A step of loading a task: a group of its query or of its target, or at last its header."""
    return StructLayout(
        {
            "query": 1,
            "target": 1,
            "header": 1,
            "index": limits.row_bits - 2,
            "group": GROUP,
            "task": limits.task,
        }
    )


def sweep(limits: Limits) -> StructLayout:
    """The order to compute one row."""
    return StructLayout(
        {
            "origin": limits.column_bits,  # the column before the sweep's first
            "brake": limits.column_bits,  # three columns before its last
            "lead": range(TURNS),  # idle columns that make a short row last TURNS cycles
            "base": BASE,  # the target's
            "seed": 1,  # this is row 0, which starts from h0 and reads nothing
            "h0": limits.score_bits,
            "clipped": 1,  # the first cell has left the band, so it is dead
            "margin": 1,  # the first cell is in column 0, so it is no candidate for the maximum
        }
    )


def summary(limits: Limits) -> StructLayout:
    """All that has to be known about a finished row."""
    return StructLayout(
        {
            "valid": 1,
            "context": range(CONTEXTS),
            "peak": limits.score_bits,
            "peak_column": limits.column_bits,
            "first_live": limits.column_bits,
            "last_live": limits.column_bits,
            "final": limits.score_bits,  # the last cell's score
            # The most that the earlier cells could score in the last column, if all matched.
            "promise": limits.score_bits,
        }
    )


def cell(limits: Limits) -> StructLayout:
    """A column of a PE's row: H of the row above and E of this one."""
    return StructLayout({"h": limits.score_bits, "e": limits.score_bits})


def header(limits: Limits) -> StructLayout:
    """What the planner keeps of a task's header, and the task's place among the results."""
    sizes = {name: limits.task[name].shape for name in ("qlen", "tlen", "w")}
    return StructLayout({**sizes, "tag": TAG_BITS})


def progress(limits: Limits) -> StructLayout:
    """A task's results so far, and the row that a PE is working on."""
    return StructLayout(
        {
            "row": limits.row_bits,
            "seed": 1,  # it is row 0
            "full": 1,  # it runs to the query's end
            "result": limits.result,
        }
    )


def outcome(limits: Limits) -> StructLayout:
    return StructLayout({"done": 1, "result": limits.result})


def receipt(clusters: int) -> StructLayout:
    """Which cluster took a task, one-hot, and whether the task was its request's last."""
    return StructLayout({"cluster": clusters, "last": 1})
