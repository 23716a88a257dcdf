from itertools import pairwise

from sim.impairment import Impairment


def test_frames_are_lost_and_overtaken_at_the_given_rates_and_none_stays_behind():
    link = Impairment(0.02, 0.05, seed=0)
    out = link.carry([n.to_bytes(2) for n in range(10_000)], 0) + link.carry([], 10_000)
    assert len(set(out)) == len(out) and 150 < 10_000 - len(out) < 250
    assert 400 < sum(later < earlier for earlier, later in pairwise(out)) < 550

    link = Impairment(0, 0.999, seed=0)
    assert (link.carry([b"alone"], 0), link.carry([], 10_000)) == ([], [b"alone"])
