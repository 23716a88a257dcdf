"""The virtual board, hardware models and cocotb drivers."""

DEFAULT_BOARD = "ecpix5-45"
