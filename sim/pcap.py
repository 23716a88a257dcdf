"""Writes frames in the pcap format, stamped with simulated time."""

import heapq
import struct
from typing import IO

from sim.model import CYCLE_NS, Frame

_NANOSECOND_MAGIC, _FORMAT_VERSION, _ETHERNET = 0xA1B23C4D, (2, 4), 1
_LONGEST_FRAME = 1 << 18


class Pcap:
    """A capture at the board's pins. Each frame is stamped with its end, and they are in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._waiting: list[tuple[int, bytes]] = []
        header = (_NANOSECOND_MAGIC, *_FORMAT_VERSION, 0, 0, _LONGEST_FRAME, _ETHERNET)
        file.write(struct.pack("<IHHiIII", *header))
        file.flush()

    def add(self, frame: Frame) -> None:
        """Notes a frame, which may still be on its way to the board."""
        heapq.heappush(self._waiting, (frame.end, frame.data))

    def write_until(self, cycle: int) -> None:
        """Writes the frames that ended before ``cycle``."""
        while self._waiting and self._waiting[0][0] < cycle:
            end, data = heapq.heappop(self._waiting)
            seconds, nanoseconds = divmod(end * CYCLE_NS, 10**9)
            self._file.write(
                struct.pack("<IIII", seconds, nanoseconds, len(data), len(data)) + data
            )
        self._file.flush()
