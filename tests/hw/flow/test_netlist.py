"""Synthesis keeps the meaning of a design that is full of hand-placed cells."""

from dataclasses import asdict
from pathlib import Path

from amaranth import ClockSignal, Instance, Module, ResetSignal, Value
from amaranth.back import rtlil
from amaranth.lib import wiring

from boards.roles import find_board
from hw.flow.design import Design
from hw.flow.synthesis import synthesise
from roles.smith_waterman.gateware import SmithWaterman
from shell.role import Role
from sim.bench import run_bench
from sim.cells import ecp5_models

BENCH = Path(__file__).parents[2] / "roles" / "smith_waterman" / "gateware" / "test_role.py"


def ports(role):
    return {
        "__".join(path): (member.flow, Value.cast(value))
        for path, member, value in role.signature.flatten(role)
    }


class Synthesised(Role):
    def elaborate(self, platform):
        m = Module()
        m.submodules += Instance(
            "netlist",
            *(
                ("i" if flow == wiring.In else "o", name, v)
                for name, (flow, v) in ports(self).items()
            ),
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
        )
        return m


def test_the_synthesised_array_still_equals_bwa(tmp_path):
    role, board = SmithWaterman(pes=1), find_board("colorlight")
    text = rtlil.convert(role, platform=board)
    design = Design.from_rtlil(text, "", board, "", "--out-of-context", "--lpf-allow-unconstrained")
    netlist = tmp_path / "netlist.v"
    netlist.write_text(synthesise(design).verilog().replace("module top(", "module netlist("))
    run_bench(
        Synthesised(),
        BENCH,
        tests="results_equal_bwa_in_order",
        parameters=asdict(role.limits),
        simulator="verilator",
        sources=[netlist, *ecp5_models()],
    )
