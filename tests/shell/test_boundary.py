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
        (
            bench.source("near.request", gaps=gaps),
            bench.sink("far.request", stalls=stalls, domain="role"),
        ),
        (
            bench.source("far.reply", gaps=gaps, domain="role"),
            bench.sink("near.reply", stalls=stalls),
        ),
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
    for port, domain in (("near.request", "sync"), ("far.reply", "role")):
        await bench.cycles(2, domain)  # Equal clocks have their edges in one time step.
        bench[f"{port}.valid"] = 1
        await bench.cycles(stuck, domain)
        bench[f"{port}.valid"] = 0
    await bench.cycles(10)
    assert bench["near.reply.valid"]

    async def restart():
        bench["restart"] = 1
        await bench.cycles(1)
        bench["restart"] = 0
        await bench.cycles(1)
        assert not bench["near.reply.valid"] and not bench["near.request.ready"]

    cocotb.start_soon(restart())
    await RisingEdge(bench.pin("role_reset"))
    began = get_sim_time("us")
    if again:
        await bench.cycles(random.randrange(2, RESET_CYCLES // 2), "role")
        cocotb.start_soon(restart())
    await FallingEdge(bench.pin("role_reset"))
    assert (get_sim_time("us") - began) * bench.parameters["role"] >= RESET_CYCLES
    await both_ways(bench)


@cocotb.test()
async def the_node_id_is_never_seen_half_changed(dut):
    bench = await out_of_reset(dut)
    values = [random.getrandbits(32) for _ in range(10)]
    for before, value in zip([bench["far.node_id"], *values], values, strict=False):
        bench["near.node_id"], bench["near.start"] = value, value & 1
        for _ in range(40):
            await bench.cycles(1, "role")
            assert bench["far.node_id"] in (before, value)
        assert (bench["far.node_id"], bench["far.start"]) == (value, value & 1)


@cocotb.test()
async def a_register_access_happens_once_and_may_be_given_up(dut):
    bench = await out_of_reset(dut)
    for address, answered in ((3, True), (200, False), (0, True)):
        bench["near.registers.address"], bench["near.registers.data"] = address, address + 1
        bench["near.registers.valid"] = 1
        await bench.cycles(2)
        await bench.cycles(8, "role")
        seen = [bench[f"far.registers.{name}"] for name in ("valid", "address", "data")]
        assert seen == [1, address, address + 1]
        bench["far.registers.ready"], bench["far.registers.value"] = answered, address + 2
        await bench.cycles(1, "role")
        bench["far.registers.ready"], bench["far.registers.value"] = 0, 0
        await bench.cycles(2, "role")
        await bench.cycles(5)
        assert bench["near.registers.ready"] == answered != bench["far.registers.valid"]
        assert not answered or bench["near.registers.value"] == address + 2
        bench["near.registers.valid"] = 0
        await bench.cycles(2)
        await bench.cycles(5, "role")
        await bench.cycles(5)
        assert not bench["near.registers.ready"] and not bench["far.registers.valid"]


@pytest.mark.parametrize("role", [30, 125, 260])
def test_boundary(role):
    clocks = {"sync": 125, "role": role}
    run_bench(Boundary(), __file__, clocks=clocks, parameters=clocks)
