import random
import struct

import cocotb
from cocotb.triggers import First, RisingEdge, Timer

from shell.jobs.fragments import Fragmenter
from sim.bench import Bench, run_bench


@cocotb.test()
@cocotb.parametrize(gaps=[0, 0.3], stalls=[0, 0.3])
async def replies_are_cut_and_tagged(dut, gaps, stalls):
    bench = await Bench.start(dut)
    source, sink = bench.source("i", gaps=gaps), bench.sink("o", stalls=stalls)
    replies = [random.randbytes(length) for length in (1, 2, 1444, 1445, 1)]
    for reply in replies:
        source.send_packet(reply)
    for message, reply in enumerate(replies):
        for fragment, start in enumerate(range(0, len(reply), 1444)):
            tag = struct.pack(">IH?", message, fragment, start + 1444 >= len(reply))
            assert await sink.receive_packet() == reply[start : start + 1444] + tag
    await sink.expect_nothing()
    assert bench["replies"] == len(replies)


@cocotb.test()
@cocotb.parametrize(extra=[0, 1])
async def a_reply_too_long_to_be_numbered_is_noticed(dut, extra):
    bench = await Bench.start(dut)
    source, bench["o.ready"] = bench.source("i"), 1
    source.send_packet(bytes(2 * 1444 + extra))
    noticed = RisingEdge(bench.pin("endless"))
    assert (await First(noticed, Timer(25, "us")) is noticed) == extra


def test_fragmenter():
    run_bench(Fragmenter(max_fragments=2), __file__)
