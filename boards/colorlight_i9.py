"""Colorlight's i9 module."""

from amaranth.build import Attrs, Clock, Pins, Resource
from amaranth_boards.resources import LEDResources

from boards.board import Board, Phy
from boards.ecp5.resources import rgmii_resource


class ColorlightI9(Board):
    """Colorlight i9, revision 7.2."""

    device = "LFE5U-45F"
    package = "BG381"
    speed = "6"
    default_clk = "clk25"

    # As on the 5A-75B, resetting the PHYs would stop the FPGA's clock: the pin stays inactive.
    phy = Phy(tx_delay_ns=0.0, rx_delay_ns=2.0, reset_ms=0)
    loader_board = "colorlight-i9"
    flash_bytes = 8 << 20

    resources = (
        Resource("clk25", 0, Pins("P3", dir="i"), Clock(25e6), Attrs(IO_TYPE="LVCMOS33")),
        *LEDResources(pins="L2", invert=True, attrs=Attrs(IO_TYPE="LVCMOS33")),
        rgmii_resource(
            0,
            rst_n="P4",
            tx_clk="G1",
            tx_ctl="K1",
            tx_data="G2 H1 J1 J3",
            rx_clk="H2",
            rx_ctl="P2",
            rx_data="K2 L1 N1 P1",
        ),
        rgmii_resource(
            1,
            rst_n="P4",
            tx_clk="U19",
            tx_ctl="P19",
            tx_data="U20 T19 T20 R20",
            rx_clk="L19",
            rx_ctl="M20",
            rx_data="P20 N19 N20 M19",
        ),
    )
    connectors = ()
