import cocotb
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from cocotb.triggers import Timer

from boards.ecp5.noise import Noise
from boards.ecp5.temperature import DEGREES, PERIOD_TICKS, Thermometer
from shell.manage.api import TEMPERATURE
from shell.manage.senses import NoisePool
from sim.bench import Bench, run_bench
from sim.cells import PINS


class Sensors(wiring.Component):
    tick: In(1)
    temperature: Out(TEMPERATURE)
    pool: Out(32)

    def elaborate(self, platform):
        m = Module()
        m.submodules.thermometer = thermometer = Thermometer()
        m.submodules.noise = noise = Noise()
        m.submodules.noise_pool = pool = NoisePool()
        m.d.comb += [thermometer.tick.eq(self.tick), self.temperature.eq(thermometer.o)]
        m.d.comb += [pool.i.eq(noise.o), self.pool.eq(pool.o)]
        return m


@cocotb.test()
async def a_reading_comes_once_a_measurement_has_had_its_time(dut):
    bench = await Bench.start(dut)
    for _ in range(PERIOD_TICKS + 1):
        assert not bench["temperature"]["measured"]
        bench["tick"] = 1
        await bench.cycles(1)
        bench["tick"] = 0
        await Timer(6, "us")
        await bench.cycles(1)
    assert bench["temperature"] == {"degrees": 25, "negative": 0, "measured": 1}


@cocotb.test()
async def the_pool_differs_from_one_start_to_the_next(dut):
    bench = await Bench.start(dut)
    pools = set()
    for _ in range(4):
        await bench.reset("sync")
        await bench.cycles(100)
        pools.add(bench["pool"])
    assert len(pools) == 4


def test_sensors():
    run_bench(Sensors(), __file__, sources=[PINS])


def test_the_table_has_lattices_fixed_points():
    assert len(DEGREES) == 64 and list(DEGREES) == sorted(set(DEGREES))
    assert [DEGREES[code] for code in (0, 9, 18, 25, 40, 50, 63)] == [-58, -40, 0, 25, 85, 100, 132]
