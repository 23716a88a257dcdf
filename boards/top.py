"""The top level: a board's pins and clocks, the shell, and a role."""

import math
from collections.abc import Mapping
from functools import partial
from ipaddress import IPv4Address
from typing import Any

from amaranth import ClockDomain, Elaboratable, Module, Signal, Value
from amaranth.build.res import ResourceError
from amaranth.lib import io

from boards.board import Board, Phy
from boards.ecp5 import rgmii
from boards.ecp5.clocks import GIGABIT_MHZ, Clocks
from boards.roles import FittedRole, find_board, fit_role
from hw.errors import NacreError
from hw.flow.design import Design
from hw.flow.patch import Patch
from hw.flow.target import Blueprint
from hw.nodes import StoredNode
from shell.record import PLACEHOLDER, Record, RecordRom
from shell.role import Role
from shell.shell import Shell, attach, buffer_sizes

MILLISECOND = GIGABIT_MHZ * 1000


class Top(Elaboratable):
    """A whole design, with placeholders for its record and pin delays."""

    def __init__(self, fitted: FittedRole, tick_cycles: int = MILLISECOND) -> None:
        self._fitted = fitted
        self._tick_cycles = tick_cycles

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        board: Board = platform
        role, clock_mhz = self._fitted.role, self._fitted.clock_mhz
        pins: Any = board.request(*board.phy.resource, dir="-")

        m.domains.sync = ClockDomain()
        m.domains.eth_rx = ClockDomain(reset_less=True)
        m.domains.role = ClockDomain(reset_less=True)
        m.submodules.phy = phy = rgmii.RgmiiPins(pins)
        m.submodules.clocks = Clocks(clock_mhz, phy.rx_clk)
        m.submodules.rom = rom = RecordRom()
        shell = Shell(
            role,
            board=board.name,
            clock_mhz=clock_mhz,
            tick_cycles=self._tick_cycles,
            **buffer_sizes(role, board.part),
        )
        attach(m, shell, role)
        m.d.comb += [
            shell.record.eq(rom.record),
            shell.rx_data.eq(phy.rx_data),
            shell.rx_ctl.eq(phy.rx_ctl),
            phy.tx_data.eq(shell.tx_data),
            phy.tx_ctl.eq(shell.tx_ctl),
        ]

        if board.phy.reset_ms is not None:
            m.submodules.phy_reset = _hold_reset(pins.rst, board.phy.reset_ms, shell.tick)
        if board.led is not None:
            led_pins: Any = board.request(*board.led, dir="-")
            m.submodules.led = led = io.Buffer(
                io.Direction.Output, getattr(led_pins, "g", led_pins)
            )
            m.d.comb += led.o.eq(shell.led)
        return m


def _hold_reset(port: Any, milliseconds: float, tick: Value) -> Module:
    m = Module()
    m.submodules.pin = pin = io.Buffer(io.Direction.Output, port)
    if milliseconds:
        ticks = math.ceil(milliseconds) + 1  # The first may come at once.
        ticks_left = Signal(range(ticks + 1), init=ticks)
        holding = Signal(init=1)
        with m.If(tick & holding):
            m.d.sync += [ticks_left.eq(ticks_left - 1), holding.eq(ticks_left != 1)]
        m.d.comb += pin.o.eq(holding)
    return m


def make_blueprint(
    board: str | Board,
    role: str | type[Role],
    parameters: Mapping[str, Any] | None = None,
    tick_cycles: int = MILLISECOND,
) -> Blueprint:
    """The design of ``role`` on ``board``. A simulation may shorten the shell's tick."""
    board = type(find_board(board))()  # A platform gives out its pins only once.
    fitted = fit_role(role, board, parameters)
    try:
        design = Design.elaborate(Top(fitted, tick_cycles), board, "role")
    except ResourceError as error:
        raise NacreError(f"{board.name}: {error}; see the board's phy and led") from error
    return Blueprint(
        design=design,
        parameters={**fitted.role.parameters, "clock_mhz": round(fitted.clock_mhz, 3)},
        size_parameter=fitted.role.size_parameter,
        seed=fitted.role.seeds.get(board.name, 1),
        patch_for=partial(patch_for, board.phy),
    )


def patch_for(phy: Phy, node: StoredNode) -> Patch:
    """What makes a design ``node``'s own."""
    record = Record(
        mac=bytes.fromhex(node.mac.replace(":", "")),
        ip=IPv4Address(node.address),
        netmask=IPv4Address(node.netmask),
        gateway=IPv4Address(node.gateway),
        key=bytes.fromhex(node.key),
    )
    rx_ns = phy.rx_delay_ns if node.rx_delay_ns is None else node.rx_delay_ns
    tx_ns = phy.tx_delay_ns if node.tx_delay_ns is None else node.tx_delay_ns
    taps = {rgmii.RX_MARK: rgmii.taps("RX", rx_ns), rgmii.TX_MARK: rgmii.taps("TX", tx_ns)}
    return Patch(PLACEHOLDER, record.image(), taps)
