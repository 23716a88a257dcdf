from dataclasses import asdict

import pytest
from amaranth.back import rtlil

from boards.roles import find_board, fit_role
from roles.smith_waterman.formats import Limits
from roles.smith_waterman.gateware import SmithWaterman, sizing

RAISED = Limits(max_query=1023, max_target=2047, max_score=2047)


@pytest.mark.parametrize("pes, limits", [(2, Limits()), (9, Limits()), (3, RAISED)])
def test_block_rams_are_counted_as_built(pes, limits):
    design = rtlil.convert(SmithWaterman(pes, **asdict(limits)), platform=find_board("ecpix5-45"))
    assert design.count("cell \\DP16KD ") == sizing.block_rams(limits, pes)


@pytest.mark.parametrize(
    "board, limits, pes",
    [
        ("colorlight", Limits(), 12),
        ("ecpix5-45", Limits(), 24),
        ("ecpix5-85", Limits(), 40),
        ("ecpix5-45", RAISED, 8),
    ],
)
def test_the_default_fills_the_board_or_the_link(board, limits, pes):
    assert fit_role("smith_waterman", board, asdict(limits)).role.pes == pes
