from dataclasses import astuple

import pytest

from roles.smith_waterman import bwa, model, simulate
from roles.smith_waterman.tasks import DEFAULTS


@pytest.mark.parametrize("make, count", [(simulate.corner_tasks, 3000), (simulate.read_tasks, 100)])
def test_model_equals_bwa(make, count):
    tasks = make(count, seed=5)
    found = [astuple(extension)[:6] for extension in model.extend_all(tasks)]
    assert found == bwa.extend(tasks).tolist()


def test_cells_are_those_inside_the_band():
    scoring = DEFAULTS | {"w": 1, "o_del": 0, "o_ins": 0}
    assert model.extend([0] * 5, [0] * 5, h0=50, **scoring).cells == 2 + 3 + 3 + 3 + 2
