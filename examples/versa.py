"""A board of your own: Lattice's ECP5 Versa, on the first of its two Ethernet jacks.

python -m hw.build examples/versa.py:Versa --role echo
"""

from amaranth_boards.versa_ecp5 import VersaECP5Platform
from amaranth_boards.versa_ecp5_5g import VersaECP55GPlatform

from boards.board import Board, Phy


class Versa(Board, VersaECP5Platform):
    """amaranth-boards has the pins, the clock and the LEDs; only these facts are missing."""

    # The FPGA adds no delay either way, as in litex-boards.
    phy = Phy(tx_delay_ns=0.0, rx_delay_ns=0.0, reset_ms=10)
    flash_bytes = 16 << 20


class Versa5G(Versa, VersaECP55GPlatform):
    """The same board with the faster ECP5-5G."""
