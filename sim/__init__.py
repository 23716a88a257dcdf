"""The virtual board, hardware models and cocotb drivers."""
