import random

import cocotb

from hw.slice import HalfRateSlice
from sim.bench import Bench, run_bench


@cocotb.test()
@cocotb.parametrize(gaps=[0, 0.5], stalls=[0, 0.5], length=[1, 40])
async def beats_pass_in_order(dut, gaps, stalls, length):
    bench = await Bench.start(dut)
    source, sink = bench.source("i", gaps=gaps), bench.sink("o", stalls=stalls)
    beats = [random.getrandbits(12) for _ in range(length)]
    source.send(beats)
    assert await sink.receive(length) == beats
    if not gaps and not stalls:
        assert sink.transfers[-1] - sink.transfers[0] == 2 * (length - 1)
    await sink.expect_nothing()


def test_half_rate_slice():
    run_bench(HalfRateSlice(12), __file__)
