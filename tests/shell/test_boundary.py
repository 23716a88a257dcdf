import random

import cocotb
import pytest
from cocotb.triggers import FallingEdge, RisingEdge
from cocotb.utils import get_sim_time

from shell.boundary import RESET_CYCLES, Boundary
from sim.bench import Bench, run_bench


async def out_of_reset(dut):
    bench = await Bench.start(dut)
    await bench.cycles(8, "role")
    assert bench["role_reset"]
    await FallingEdge(bench.pin("role_reset"))
    return bench


async def both_ways(bench, gaps=0, stalls=0):
    ways = [
        (bench.source("i", gaps=gaps), bench.sink("request", stalls=stalls, domain="role")),
        (bench.source("reply", gaps=gaps, domain="role"), bench.sink("o", stalls=stalls)),
    ]
    for source, sink in ways:
        packets = [random.randbytes(length) for length in (1, 2, 17, 50)]
        for packet in packets:
            source.send_packet(packet)
        assert [await sink.receive_packet() for _ in packets] == packets
        await sink.expect_nothing()


@cocotb.test()
@cocotb.parametrize(gaps=[0, 0.5], stalls=[0, 0.7])
async def packets_cross_both_ways(dut, gaps, stalls):
    await both_ways(await out_of_reset(dut), gaps, stalls)


@cocotb.test()
@cocotb.parametrize(stuck=[1, 7, 40], again=[False, True])
async def a_restart_resets_the_role_and_leaves_nothing_behind(dut, stuck, again):
    bench = await out_of_reset(dut)
    await bench.cycles(8)
    for port, domain in (("i", "sync"), ("reply", "role")):
        await bench.cycles(2, domain)  # Equal clocks have their edges in one time step.
        bench[f"{port}.valid"] = 1
        await bench.cycles(stuck, domain)
        bench[f"{port}.valid"] = 0
    await bench.cycles(10)
    assert bench["o.valid"]

    async def restart():
        bench["restart"] = 1
        await bench.cycles(1)
        bench["restart"] = 0
        await bench.cycles(1)
        assert not bench["o.valid"] and not bench["i.ready"]

    cocotb.start_soon(restart())
    await RisingEdge(bench.pin("role_reset"))
    began = get_sim_time("us")
    if again:
        await bench.cycles(random.randrange(2, RESET_CYCLES // 2), "role")
        cocotb.start_soon(restart())
    await FallingEdge(bench.pin("role_reset"))
    assert (get_sim_time("us") - began) * bench.parameters["role"] >= RESET_CYCLES
    await both_ways(bench)


@pytest.mark.parametrize("role", [30, 125, 260])
def test_boundary(role):
    clocks = {"sync": 125, "role": role}
    run_bench(Boundary(), __file__, clocks=clocks, parameters=clocks)
