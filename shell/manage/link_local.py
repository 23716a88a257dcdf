"""An address in 169.254/16, after RFC 3927, for as long as there is no lease."""

from hw.sequencer import Variables
from shell.discovery import Kind
from shell.manage.api import Event
from shell.manage.board import clock, note, random
from shell.manage.interface import ask_for_own_address, configure, interface, mac_rest
from shell.net.formats import UNADDRESSED

NETWORK = 169 << 24 | 254 << 16
# Section 9. Times are in seconds.
PROBE_NUM, ANNOUNCE_NUM, ANNOUNCE_INTERVAL = 3, 2, 2
MAX_CONFLICTS, RATE_LIMIT_INTERVAL = 10, 60


class Claim(Variables):
    host: int = 0
    #: Probes and announcements that are still to be sent.
    left: int = 0
    due: int = 0
    conflicts: int = 0


claim = Claim()


def reset() -> None:
    """The first choice comes from the MAC address, so it is the same at each start (2.1)."""
    claim.host = mac_rest()
    claim.left = claim.conflicts = 0


def start() -> None:
    """Gives up the present address. A DHCP server has a second or two to answer first."""
    interface.origin = Kind.QUERY
    configure(0, 0, 0)
    claim.left = PROBE_NUM + ANNOUNCE_NUM
    claim.due = clock.seconds + (RATE_LIMIT_INTERVAL if claim.conflicts > MAX_CONFLICTS else 2)


def stop() -> None:
    claim.left = 0


def give_way() -> None:
    """Section 2.5 (a): an address is never defended."""
    claim.conflicts += 1
    claim.host = 0
    start()


def poll() -> None:
    if not claim.left or clock.seconds < claim.due:
        return
    claim.left -= 1
    claim.due = clock.seconds + ANNOUNCE_INTERVAL
    if claim.left >= ANNOUNCE_NUM:
        while (claim.host >> 8) + 1 & 0xFE == 0:  # The first and last 256 are reserved.
            claim.host = random()
        # The stack reports conflicts only for the address that it has.
        configure(NETWORK | claim.host & 0xFFFF, 0, 0)
        ask_for_own_address(UNADDRESSED)
        return
    ask_for_own_address(0)
    if claim.left:
        claim.conflicts = 0
        interface.origin = Kind.LINK_LOCAL
        note(Event.LINK_LOCAL, interface.address)
