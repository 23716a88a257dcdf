"""How the pool of block RAM is divided."""

from dataclasses import dataclass

from hw.errors import NacreError
from hw.fifo import BANK_BYTES

#: The most payload that fits an Ethernet frame.
MAX_SEGMENT_BYTES = 1460
#: A window stops this far short of the room that there is, for the tags in front of the payload.
TAG_ROOM = 32
MAX_CONNECTIONS = 12
#: With these two limits the program's data just fits its block RAM.
MAX_BANKS = 12
_SMALL_PAGE_BYTES = 256
_LARGE_POOL_BANKS = 6


@dataclass(frozen=True)
class Share:
    """One user's part of the pool: a ring for what arrives, and pages for what it sends."""

    banks: int

    def __post_init__(self) -> None:
        if not 1 <= self.banks <= MAX_BANKS:
            raise NacreError(f"TCP needs from 1 to {MAX_BANKS} block RAMs, not {self.banks}")

    @property
    def shared(self) -> bool:
        """Whether ring and pages are the two halves of one block RAM."""
        return self.banks == 1

    @property
    def ring_bytes(self) -> int:
        if self.shared:
            return BANK_BYTES // 2
        return 2 * BANK_BYTES if self.banks >= _LARGE_POOL_BANKS else BANK_BYTES

    @property
    def send_bytes(self) -> int:
        return self.banks * BANK_BYTES - self.ring_bytes

    @property
    def page_bytes(self) -> int:
        return (
            MAX_SEGMENT_BYTES if self.banks >= _LARGE_POOL_BANKS else _SMALL_PAGE_BYTES * self.banks
        )

    @property
    def pages(self) -> range:
        """The address of each page."""
        return range(0, self.send_bytes - self.page_bytes + 1, self.page_bytes)

    @property
    def mss(self) -> int:
        """The largest segment to ask for. Two fit the ring."""
        return min(MAX_SEGMENT_BYTES, self.ring_bytes // 2 - TAG_ROOM)

    @property
    def max_lead(self) -> int:
        """The most window beyond the ring, for a user whose bytes hardly rest there.

        It is less than the pages hold, so that an echo cannot outrun its own replies.
        """
        if self.banks < _LARGE_POOL_BANKS:
            return 0
        return len(self.pages) * self.page_bytes + 2 * TAG_ROOM - self.ring_bytes
