"""The PHY model of the native loop, and the shell's rate as it measures it."""

import random

import pytest

from benchmarks import line_rate
from benchmarks.peer import Session, arp_request, power_up
from boards.roles import find_board, fit_role
from hw.errors import NacreError
from roles.echo.gateware import Echo
from sim import design
from sim import model as wire
from sim.design import compile_design


@pytest.fixture(scope="module")
def session():
    with power_up("echo") as model:
        yield Session(model)


def test_jobs_and_pings_are_answered_at_line_rate(session):
    rng = random.Random(0)
    for shares, sizes in (
        (line_rate.job_shares, line_rate.JOB_SIZES),
        (line_rate.ping_shares, line_rate.PING_SIZES),
    ):
        found = shares(session, [*sizes[:20], *rng.sample(sizes, 20), sizes[-1]])
        assert {size: share for size, share in found.items() if share < 1} == {}


def test_frames_and_their_times_do_not_depend_on_how_the_run_is_cut(session):
    rng, runs = random.Random(0), []
    for longest in (3000, 40):
        origin = session.model.cycle
        sent = [session.model.send(arp_request(), delay) for delay in (0, 0, 500)]
        assert [frame.start - origin for frame in sent] == [0, 84, 500]
        frames = []
        while session.model.cycle < origin + 3000:
            frames += session.model.run(rng.randint(1, longest))
        runs.append([(frame.data, frame.start - origin) for frame in frames])
    assert len(runs[0]) == 3 and runs[0] == runs[1]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("GAP_BYTES", 200, "too short a gap"), ("PREAMBLE", b"\x55" * 8 + b"\xd5", "wrong preamble")],
)
def test_a_frame_that_breaks_the_wire_s_rules_is_an_error(monkeypatch, name, value, message):
    with power_up("echo") as model:
        for _ in range(2):
            model.send(arp_request())
        monkeypatch.setattr(wire, name, value)
        with pytest.raises(NacreError, match=message):
            model.run(2000)


def test_a_design_is_compiled_once():
    board = find_board("ecpix5-45")
    first, second = (compile_design(fit_role("echo", board), board) for _ in range(2))
    assert first == second


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
def test_a_self_contained_role_is_elaborated_once_for_each_choice(monkeypatch, tmp_path):
    elaborated = []

    class Promising(Echo):
        self_contained = True

        def elaborate(self, platform):
            elaborated.append(type(self))
            return super().elaborate(platform)

    class Heir(Promising):
        pass

    monkeypatch.setenv("NACRE_CACHE", str(tmp_path))
    monkeypatch.setattr(design, "source_key", lambda role: "unchanged")
    board = find_board("colorlight")
    choices = [(Promising, 100), (Promising, 100), (Promising, 125), (Heir, 100), (Heir, 100)]
    texts = [design._elaborated(fit_role(r, board, {"clock_mhz": n}), board) for r, n in choices]
    assert elaborated == [Promising, Promising, Heir, Heir]
    assert texts[0] == texts[1] != texts[2]
