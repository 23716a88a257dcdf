"""The block RAM's model does what Yosys takes the real one to do."""

import random
import re

import cocotb
from amaranth import Module
from amaranth.back import rtlil
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge

from hw.flow.tools import YOSYS
from sim.cells import ecp5_models
from sim.runner import run_verilog_bench

# Width to the number of address bits that fills one block.
SHAPES = {1: 14, 2: 13, 4: 12, 9: 11, 18: 10, 36: 9}


def contents(width):
    rng = random.Random(width)
    return [rng.getrandbits(width) for _ in range(1 << SHAPES[width])]


class Memories(wiring.Component):
    def __init__(self):
        inputs = {"write_at": In(14), "read_at": In(14), "word": In(36), "enables": In(4)}
        super().__init__(inputs | {f"o{width}": Out(width) for width in SHAPES})

    def elaborate(self, platform):
        m = Module()
        for width, bits in SHAPES.items():
            m.submodules += (
                ram := memory.Memory(shape=width, depth=1 << bits, init=contents(width))
            )
            write, read = ram.write_port(granularity=min(width, 9)), ram.read_port()
            m.d.comb += [
                write.addr.eq(self.write_at),
                write.data.eq(self.word),
                write.en.eq(self.enables),
                read.addr.eq(self.read_at),
                getattr(self, f"o{width}").eq(read.data),
            ]
        return m


@cocotb.test()
async def words_read_back(dut):
    expected = {width: contents(width) for width in SHAPES}
    addresses = [random.getrandbits(14) for _ in range(10)]
    addresses += [address ^ 1 << bit for address in addresses for bit in range(4)]
    dut.rst.value, dut.enables.value, dut.read_at.value, dut.write_at.value = 0, 0, 0, 0
    Clock(dut.clk, 10, "ns").start(start_high=False)
    await FallingEdge(dut.clk)
    for _ in range(500):
        write_at, read_at = random.choices(addresses, k=2)
        word, enables = random.getrandbits(36), random.getrandbits(4)
        dut.write_at.value, dut.read_at.value = write_at, read_at
        dut.word.value, dut.enables.value = word, enables
        await FallingEdge(dut.clk)
        mask = sum(0x1FF << 9 * byte for byte in range(4) if enables >> byte & 1)
        for width, words in expected.items():
            assert int(dut[f"o{width}"].value) == words[read_at % len(words)], f"width {width}"
            at = write_at % len(words)
            words[at] = (words[at] & ~mask | word & mask) % (1 << width)


def test_memories_of_every_width_survive_synthesis(tmp_path):
    (tmp_path / "top.il").write_text(rtlil.convert(Memories()))
    script = "read_rtlil top.il; synth_ecp5 -top top; write_verilog -noattr top.v"
    YOSYS.run(["-p", script], tmp_path)
    widths = re.findall(r"DATA_WIDTH_A\(32'\w?d(\d+)\)", (tmp_path / "top.v").read_text())
    assert set(map(int, widths)) == set(SHAPES)
    run_verilog_bench([*ecp5_models(), tmp_path / "top.v"], __file__)
