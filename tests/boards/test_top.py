import re
from pathlib import Path

import pytest

from boards.colorlight import Colorlight
from boards.ecp5.rgmii import RX_MARK, TX_MARK
from boards.roles import fit_role
from boards.top import make_blueprint
from hw.errors import NacreError
from hw.settings import Settings

VERSA = f"{Path(__file__).parents[2]}/examples/versa.py:Versa"

# From litex-boards: the chip; clock, LED and PHY reset; TX and RX clock, control and data; and
# the TX and RX delays in taps.
ECPIX5 = "K23 R21 C13", "A12 C9 D8 C8 B8 A8", "E11 A11 B11 A10 B10 A9", (80, 0)
BOARDS = {
    "colorlight": ("25k 256 6", "P6 T6", "L1 L2 M2 M1 P1 R1", "J1 J2 K2 J3 K1 K3", (0, 80)),
    "colorlight-7.0": ("25k 256 6", "P6 P11", "M2 M3 L1 L3 P2 L4", "M1 N6 N1 M5 N5 M6", (0, 80)),
    "colorlight-i9": ("45k 381 6", "P3 L2 P4", "G1 K1 G2 H1 J1 J3", "H2 P2 K2 L1 N1 P1", (0, 80)),
    "ecpix5-45": ("um5g-45k 554 8", *ECPIX5),
    "ecpix5-85": ("um5g-85k 554 8", *ECPIX5),
    VERSA: (
        "um-45k 381 8",
        "P3 E16 U17",
        "P19 R20 N19 N20 P18 P20",
        "L20 U19 T20 U20 T19 R18",
        (0, 0),
    ),
}


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: Path(board).name)
def test_a_design_uses_just_the_pins_and_delays_that_litex_does(board):
    chip, others, tx, rx, (tx_taps, rx_taps) = BOARDS[board]
    blueprint = make_blueprint(board, "echo")
    design = blueprint.design
    sites = sorted(re.findall(r'LOCATE COMP "(.*)" SITE "(.*)"', design.lpf))

    def pins(*patterns):
        return " ".join(site for each in patterns for port, site in sites if re.search(each, port))

    assert design.chip == tuple("--{} --package=CABGA{} --speed={}".format(*chip.split()).split())
    assert (pins("^clk", "led", "rst"), pins("tx_"), pins("rx_")) == (others, tx, rx)
    assert len(sites) == len(f"{others} {tx} {rx}".split())
    assert design.lpf.count("PULLMODE=UP") == (5 if "ecpix5" in board else 0)  # rx_data, LED
    assert design.constraints_mhz["clocks.eth_rx_clock"] == 125
    assert blueprint.patch_for(Settings("a").settle()).taps == {TX_MARK: tx_taps, RX_MARK: rx_taps}


def test_a_role_gets_the_clock_that_the_pll_really_makes():
    assert fit_role("echo", "colorlight", {"clock_mhz": "161"}).clock_mhz == 160
    assert fit_role("echo", "ecpix5-45", {"clock_mhz": 161}).clock_mhz == pytest.approx(1125 / 7)


def test_given_parameters_override_the_defaults_for_the_chip():
    small, large = (fit_role("smith_waterman", board).role for board in ("colorlight", "ecpix5-45"))
    assert 3 < small.parameters["pes"] < large.parameters["pes"]
    assert fit_role("smith_waterman", "colorlight", {"pes": "3"}).role.parameters["pes"] == 3


def test_a_board_that_lacks_a_resource_is_told_which():
    class NoSuchLed(Colorlight):
        led = ("led", 9)

    with pytest.raises(NacreError, match="led#9 does not exist"):
        make_blueprint(NoSuchLed(), "echo")
