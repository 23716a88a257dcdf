"""From an Amaranth design to an ECP5 bitstream, through Yosys and nextpnr."""
