import random

import cocotb
import pytest

from hw.crossing import CrossingFifo
from sim.bench import Bench, run_bench


@cocotb.test()
@cocotb.parametrize(gaps=[0, 0.5], stalls=[0, 0.5, 0.9])
async def every_beat_crosses(dut, gaps, stalls):
    bench = await Bench.start(dut)
    source, sink = bench.source("i", gaps=gaps), bench.sink("o", stalls=stalls, domain="far")
    packets = [random.randbytes(length) for length in (1, 2, 15, 16, 17, 100)]
    for packet in packets:
        source.send_packet(packet)
    assert [await sink.receive_packet() for _ in packets] == packets
    await sink.expect_nothing()
    if not gaps and not stalls:
        slower = source if bench.parameters["far"] >= 125 else sink
        assert slower.transfers[-1] - slower.transfers[0] == len(slower.transfers) - 1


@cocotb.test()
async def a_reset_of_either_domain_loses_and_repeats_nothing(dut):
    bench = await Bench.start(dut)
    source = bench.source("i")
    source.send_packet(b"before")
    await source.drain()
    for domain in ("sync", "far"):
        await bench.reset(domain)
    sink = bench.sink("o", domain="far")
    assert await sink.receive_packet() == b"before"
    await sink.expect_nothing()


@pytest.mark.parametrize("far", [31, 124.9, 125, 260])
def test_crossing_fifo(far):
    clocks = {"sync": 125, "far": far}
    run_bench(CrossingFifo("sync", "far"), __file__, clocks=clocks, parameters=clocks)
