import cocotb
import pytest

from boards.roles import find_board
from hw.sequencer import Emulator, Sequencer, compile_program
from sim.bench import Bench, run_bench
from sim.cells import ecp5_models
from tests.hw.sequencer.programs import Endless, random_program

#: From the fetch of the instruction after a strobe's to the edge that samples the pulse.
LAG = 8


@cocotb.test()
async def sends_what_python_does(dut):
    bench = await Bench.start(dut)
    seed, sent, cycles, stalls = (bench.parameters[k] for k in ("seed", "sent", "cycles", "stalls"))
    bench["fixed"] = 0xABCDE
    numbers = Endless(seed)
    source = bench.source("rx", gaps=stalls, patience=10 * cycles)
    source.send(numbers.popleft() for _ in range(cycles // 5))
    sinks = {name: bench.sink(name, stalls=stalls, patience=10 * cycles) for name in ("tx", "low")}
    taken = 0
    while not (taken and bench["tick"]):
        assert taken < 10 * cycles
        await bench.cycles(1)
        taken += 1
    assert stalls or taken == cycles + LAG
    for name, sink in sinks.items():
        expected = [value for port, value in sent if port == name]
        assert await sink.receive(len(expected)) == expected
        await sink.expect_nothing()


@pytest.mark.parametrize("seed", range(8))
def test_the_core_agrees_with_python_and_to_the_cycle_with_the_emulator(tmp_path, seed):
    python, module = (random_program(tmp_path, seed, 5) for _ in range(2))
    python.main()
    program = compile_program(module.main, module.io)
    emulator = Emulator(program)
    assert emulator.run(100_000, lambda: module.io.tick.count)
    stalls = 0.9 * (seed % 4 == 1)
    parameters = {"seed": seed, "sent": python.sent, "cycles": emulator.cycles, "stalls": stalls}
    tuned = {"platform": find_board("colorlight"), "sources": ecp5_models()} if seed == 0 else {}
    run_bench(Sequencer(program, lut_ram=seed == 2), __file__, parameters=parameters, **tuned)
