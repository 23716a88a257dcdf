import cocotb
from cocotb.triggers import RisingEdge
from cocotb.utils import get_sim_time

from shell.timers import Prescaler
from sim.bench import Bench, run_bench


@cocotb.test()
async def a_real_tick_is_a_millisecond(dut):
    bench = await Bench.start(dut)
    times = []
    for _ in range(2):
        await RisingEdge(bench.pin("tick"))
        times.append(get_sim_time("ps"))
    await bench.cycles(2)
    assert (times[1] - times[0], bench["ticks"]) == (10**9, 2)


def test_prescaler():
    run_bench(Prescaler(), __file__)
