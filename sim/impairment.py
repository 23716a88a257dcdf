"""A link that loses and reorders frames."""

import random

#: A frame that is held back goes on after this long, if no other has overtaken it.
_LONGEST_HOLD_CYCLES = 4096


class Impairment:
    """One direction of a link. ``loss`` and ``reordering`` are each frame's chances, up to 1."""

    def __init__(self, loss: float, reordering: float, seed: int) -> None:
        self._loss, self._reordering = loss, reordering
        self._random = random.Random(seed)
        self._held: list[bytes] = []
        self._held_at = 0

    def carry(self, frames: list[bytes], cycle: int) -> list[bytes]:
        """What comes out at ``cycle``, when ``frames`` go in."""
        out = []
        for frame in frames:
            if self._random.random() < self._loss:
                continue
            if not self._held and self._random.random() < self._reordering:
                self._held, self._held_at = [frame], cycle
            else:
                out += [frame, *self._held]
                self._held = []
        if cycle >= self._held_at + _LONGEST_HOLD_CYCLES:
            out += self._held
            self._held = []
        return out
