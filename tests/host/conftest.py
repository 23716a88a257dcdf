"""Virtual boards that the tests of a module share."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from sim.board import VirtualBoard

RUNNING_SUM = f"{Path(__file__).parents[2] / 'examples' / 'running_sum.py'}:RunningSum"


def _running(role, folders):
    with VirtualBoard(role) as board:
        board.info.write(file := folders.mktemp("board") / "board.json")
        yield SimpleNamespace(info=board.info, file=file, pid=board.pid)


@pytest.fixture(scope="module")
def echo_board(tmp_path_factory):
    yield from _running("echo", tmp_path_factory)


@pytest.fixture(scope="module")
def sum_board(tmp_path_factory):
    yield from _running(RUNNING_SUM, tmp_path_factory)
