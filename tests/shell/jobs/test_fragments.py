import random
import struct

import cocotb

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


def test_fragmenter():
    run_bench(Fragmenter(), __file__)
