import cocotb
import pytest

from boards.roles import find_board
from hw.sequencer import Emulator, Sequencer, compile_program
from sim.bench import Bench, run_bench
from sim.cells import ecp5_models
from tests.hw.sequencer.programs import HEAD, Endless, connected, random_program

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


def check(python, module, seed, *, stalls=0.0, tuned=False, **options):
    python.main()
    program = compile_program(module.main, module.io, rom_words=4096)
    emulator = Emulator(program)
    assert emulator.run(100_000, lambda: module.io.tick.count)
    parameters = {"seed": seed, "sent": python.sent, "cycles": emulator.cycles, "stalls": stalls}
    cells = {"platform": find_board("colorlight"), "sources": ecp5_models()} if tuned else {}
    run_bench(Sequencer(program, **options), __file__, parameters=parameters, **cells)
    return program


@pytest.mark.parametrize(
    ("seed", "options"),
    list(enumerate([{"tuned": True}, {"stalls": 0.9}, {"lut_ram": True, "rom_blocks": 0}, {}, {}])),
)
def test_the_core_agrees_with_python_and_to_the_cycle_with_the_emulator(tmp_path, seed, options):
    check(*(random_program(tmp_path, seed, 5) for _ in range(2)), seed, **options)


def test_a_long_program_spans_banks_and_luts(tmp_path):
    """Its numbers are flags, whose own width must not cut a word."""
    lines = [f"    g = u32(g + Flag({n})) ^ table[{n % 8}]" for n in range(1, 1560)]
    path = tmp_path / "long.py"
    path.write_text(
        "\n".join(
            [
                f"from enum import IntFlag\n{HEAD}",
                "Flag = IntFlag('Flag', 'A B')\ntable[0] = Flag.B\ndef main():\n    global g",
                *lines,
                "    io.tx.put(g)\n    io.tick()",
            ]
        )
    )
    program = check(*(connected(path, 0) for _ in range(2)), 0, rom_blocks=3)
    assert program.words > 3 * 1024
