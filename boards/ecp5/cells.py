"""ECP5 primitives that replace the portable bodies in ``hw.cells``."""

TUNED: dict = {}
