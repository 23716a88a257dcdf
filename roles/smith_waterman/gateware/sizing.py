"""How many PEs a chip holds. Block RAM runs out long before logic does."""

from hw.cells.ram import blocks
from roles.smith_waterman.formats import Limits
from roles.smith_waterman.gateware import layouts
from roles.smith_waterman.gateware.layouts import CONTEXTS, GROUP, SEAT, TAG_BITS, TURNS

#: Enough for a gigabit link's worth of tasks from reads of 150 bases.
FULL_LINK_PES = 40


def cluster_sizes(pes: int) -> list[int]:
    """As few clusters as will do, as equal as can be."""
    count = -(-pes // TURNS)
    return [len(range(first, pes, count)) for first in range(count)]


def block_rams(limits: Limits, pes: int) -> int:
    """The 18-kbit block RAMs that the role takes."""
    cell_bits = limits.column_bits + (CONTEXTS - 1).bit_length()
    pe = blocks(layouts.cell(limits), cell_bits) + blocks(GROUP, cell_bits - 2)
    per_seat = layouts.header(limits), layouts.progress(limits), layouts.sweep(limits)
    cluster = (
        sum(blocks(layout, SEAT.size) for layout in per_seat)
        + blocks(GROUP, SEAT.size + limits.row_bits - 2)
        + blocks(layouts.outcome(limits), TAG_BITS)
    )
    clusters = len(cluster_sizes(pes))
    return pes * pe + clusters * cluster + blocks(layouts.receipt(clusters), TAG_BITS + 1)


def most_pes(limits: Limits, available: int) -> int:
    """The PEs that fill the link or ``available`` block RAMs; one, if even that is too many."""
    fitting = (pes for pes in range(1, FULL_LINK_PES + 1) if block_rams(limits, pes) <= available)
    return max(fitting, default=1)
