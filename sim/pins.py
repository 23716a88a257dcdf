"""cocotb benches for a whole chip: its netlist on a board with an oscillator and a timed PHY."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cocotb.triggers import SimTimeoutError, Timer, with_timeout
from cocotbext.eth import GmiiFrame, RgmiiSink, RgmiiSource

from boards.board import Board
from hw.cache import cached, content_key
from sim.cells import PHY, ecp5_models
from sim.runner import bench_setup, run_verilog_bench

_PORT = re.compile(r"^\s*(?:input|output|inout) (?:\[.*\] )?(\w+__io);", re.MULTILINE)
# The PHY recovers its clock from the link, so it drifts against the board's: here by 250 ppm.
_BOARD = """`timescale 1ns / 1ps
module top;
  reg oscillator = 0, wire_rx_clk = 0, wire_rx_ctl = 0;
  reg [3:0] wire_rx_data = 0, status = 4'b1101;
  wire wire_tx_clk, wire_tx_ctl, rx_clk, rx_ctl, tx_clk, tx_ctl, led;
  wire [3:0] wire_tx_data, rx_data, tx_data;
  tri1 rst;
  wire in_reset = rst === 1'b0;
  wire clock = oscillator && !({clock_from_phy:d} && in_reset);
  always #({half_period_ns}) oscillator = !oscillator;
  always #3.999 wire_rx_clk = !wire_rx_clk;
  phy #(.TX_DELAY_NS({tx_delay_ns}), .RX_DELAY_NS({rx_delay_ns})) phy (.*);
  chip chip ({connections});
endmodule
"""


@dataclass(frozen=True)
class Circuit:
    """Facts of a circuit board that the gateware has to get right."""

    #: The delays that the FPGA must add to the transmit clock and to the received data.
    tx_delay_ns: float
    rx_delay_ns: float
    #: The FPGA's clock comes from the PHY, and stops while that is in reset.
    clock_from_phy: bool = False


def run_pin_bench(
    netlist: str,
    board: Board,
    circuit: Circuit,
    bench: str | Path,
    *,
    tests: str | Sequence[str] = (),
    parameters: Mapping[str, Any] | None = None,
) -> None:
    """Runs cocotb tests, which start with :meth:`Cable.plug`, on Verilog built for ``board``."""
    __tracebackhide__ = True
    nets = {f"{board.default_clk}_0__io": "clock"}
    for pin in ("rst", "rx_clk", "rx_ctl", "rx_data", "tx_clk", "tx_ctl", "tx_data"):
        for spelling in (pin, pin.replace("ctl", "ctrl")):
            nets["{}_{}__{}__io".format(*board.phy.resource, spelling)] = pin
    if board.led is not None:
        nets |= {"{}_{}{}__io".format(*board.led, part): "led" for part in ("", "__g")}
    ports = set(_PORT.findall(netlist))
    text = _BOARD.format(
        half_period_ns=5e8 / board.default_clk_frequency,
        connections=", ".join(f".{port}({net})" for port, net in nets.items() if port in ports),
        **vars(circuit),
    ) + re.sub(r"^module top\b", "module chip", netlist, flags=re.MULTILINE)
    folder = cached("verilog", content_key(text), lambda to: (to / "board.v").write_text(text))
    sources = [folder / "board.v", PHY, *ecp5_models()]
    run_verilog_bench(sources, bench, tests=tests, setup={"parameters": dict(parameters or {})})


class Cable:
    """The far end of the board's Ethernet cable. Frames have no FCS on this side."""

    def __init__(self, dut: Any) -> None:
        #: What was given to :func:`run_pin_bench` as ``parameters``.
        self.parameters: dict[str, Any] = bench_setup()["parameters"]
        self._source = RgmiiSource(dut.wire_rx_data, dut.wire_rx_ctl, dut.wire_rx_clk)
        self._sink = RgmiiSink(dut.wire_tx_data, dut.wire_tx_ctl, dut.wire_tx_clk)
        for end in (self._source, self._sink):
            end.log.setLevel(logging.WARNING)

    @classmethod
    async def plug(cls, dut: Any, start_up_us: float = 20) -> Self:
        """Gives the board time to start, and checks that it has let go of its PHY's reset."""
        await Timer(start_up_us, "us")
        assert not dut.in_reset.value, f"the PHY is still in reset after {start_up_us} us"
        return cls(dut)

    def send(self, frame: bytes) -> None:
        """Queues a frame for the board."""
        self._source.send_nowait(GmiiFrame.from_payload(frame))

    async def receive(self, within_us: float = 50) -> bytes:
        """The next frame from the board."""
        try:
            frame = await with_timeout(self._sink.recv(), within_us, "us")
        except SimTimeoutError:
            raise AssertionError(f"the board sent nothing for {within_us} us") from None
        assert frame.check_fcs() and not frame.error, f"the board sent a bad frame: {frame}"
        return bytes(frame.get_payload())
