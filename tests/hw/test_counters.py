import random
import struct

import cocotb
import pytest

from hw.counters import MAX_COUNTERS, ROUND, Counters
from sim.bench import Bench, run_bench

TEXT = b"nine long"


async def read(bench, sink):
    bench["start"] = 1
    await bench.cycles(1)
    bench["start"] = 0
    *counts, text = struct.unpack(f">{MAX_COUNTERS}I12s", await sink.receive_packet())
    assert text == TEXT + b"   "
    await bench.cycles(2)
    return counts


@cocotb.test()
@cocotb.parametrize(stalls=[0, 0.8])
async def no_event_is_lost_while_reports_are_read(dut, stalls):
    bench = await Bench.start(dut)
    sink = bench.sink("report", stalls=stalls)
    counts = await read(bench, sink)

    async def happen():
        for _ in range(140):
            bench["events"] = events = random.getrandbits(MAX_COUNTERS) | 1
            for n in range(MAX_COUNTERS):
                counts[n] += events >> n & 1
            await bench.cycles(1)
            bench["events"] = 0
            await bench.cycles(ROUND - 1 + random.randrange(2))

    happening, earlier = cocotb.start_soon(happen()), list(counts)
    while not happening.done():
        seen = await read(bench, sink)
        assert all(a <= b <= c for a, b, c in zip(earlier, seen, counts, strict=True))
        earlier = seen
    assert await read(bench, sink) == counts


def test_counters():
    run_bench(Counters(MAX_COUNTERS, TEXT), __file__)


def test_too_many_are_refused():
    with pytest.raises(ValueError, match="not 28"):
        Counters(28)
