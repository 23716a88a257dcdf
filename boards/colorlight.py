"""Colorlight's 5A-75B LED receiver card."""

from amaranth.build import Attrs
from amaranth_boards.colorlight_5a75b_r7_0 import Colorlight_5A75B_R70Platform
from amaranth_boards.resources import LEDResources

from boards.board import Board, Phy
from boards.ecp5.resources import rgmii_resource

_CLOCK = [each for each in Colorlight_5A75B_R70Platform.resources if each.name == "clk25"]


class Colorlight70(Board, Colorlight_5A75B_R70Platform):
    """Colorlight 5A-75B, revision 7.0."""

    # A PHY supplies the FPGA's only clock, and both share one reset: it must never be driven.
    phy = Phy(tx_delay_ns=0.0, rx_delay_ns=2.0, reset_ms=None)
    flash_bytes = 4 << 20


class Colorlight(Colorlight70):
    """Colorlight 5A-75B, revisions 8.0 and 8.2."""

    # Some are fitted with speed grade 7; a design that closes at 6 runs on either.
    resources = (
        *_CLOCK,
        *LEDResources(pins="T6", invert=True, attrs=Attrs(IO_TYPE="LVCMOS33")),
        rgmii_resource(
            0,
            tx_clk="L1",
            tx_ctl="L2",
            tx_data="M2 M1 P1 R1",
            rx_clk="J1",
            rx_ctl="J2",
            rx_data="K2 J3 K1 K3",
        ),
        rgmii_resource(
            1,
            tx_clk="J16",
            tx_ctl="K14",
            tx_data="K16 J15 J14 K15",
            rx_clk="M16",
            rx_ctl="P16",
            rx_data="M15 R16 L15 L16",
        ),
    )
    connectors = ()
