"""The DHCP client of RFC 2131, whose sections the comments cite. Times are in seconds."""

from enum import IntEnum

from hw.sequencer import Array, Variables, u32
from shell.discovery import Kind
from shell.manage import link_local
from shell.manage.api import Event
from shell.manage.board import clock, note, random
from shell.manage.interface import (
    EVERYONE,
    LAST,
    ask_for_own_address,
    begin,
    configure,
    finish,
    interface,
    mac_rest,
    mac_top,
    put,
    skip_the_rest,
    take,
)
from shell.net.formats import BROADCAST, PROTOCOL_UDP, UNADDRESSED

SERVER_PORT, CLIENT_PORT = 67, 68
#: A message's first word: its direction, and that addresses are Ethernet's.
REQUEST_START, REPLY_START = 0x0101_0600, 0x0201_0600
BROADCAST_FLAG = 0x8000
COOKIE = 0x6382_5363
FIRST_BACKOFF, LAST_BACKOFF = 4, 64
SHORTEST_RETRY, DECLINE_WAIT, CHECK_WAIT = 60, 10, 2
#: 34 years stand in for longer leases, so that no time wraps.
LONGEST_LEASE = 1 << 30


class Message(IntEnum):
    DISCOVER = 1
    OFFER = 2
    REQUEST = 3
    DECLINE = 4
    ACK = 5
    NAK = 6


class Option(IntEnum):
    PAD = 0
    NETMASK = 1
    ROUTER = 3
    REQUESTED_ADDRESS = 50
    LEASE_TIME = 51
    MESSAGE = 53
    SERVER = 54
    WANTED = 55
    RENEWAL_TIME = 58
    REBINDING_TIME = 59
    END = 255


class Phase(IntEnum):
    SELECTING = 0
    REQUESTING = 1
    #: Newly bound, and listening for another owner of the address.
    CHECKING = 2
    #: Also renewing and rebinding, which follow from the lease's age.
    BOUND = 3


class Lease(Variables):
    phase: int = Phase.SELECTING
    due: int = 0
    backoff: int = 0
    transaction: int = 0
    asked: int = 0
    offered: int = 0
    server: int = 0
    began: int = 0
    # From ``began``.
    renewal: int = 0
    rebinding: int = 0
    expiry: int = 0


lease = Lease()
#: A reply's options: those up to ROUTER, and then those from LEASE_TIME on.
_GAP = Option.LEASE_TIME - Option.ROUTER - 1
options = Array(Option.REBINDING_TIME - _GAP + 1)


def start(delay: int) -> None:
    if lease.phase >= Phase.CHECKING:
        note(Event.ADDRESS_LOST, interface.address)
        link_local.start()
    lease.phase = Phase.SELECTING
    lease.backoff = FIRST_BACKOFF
    lease.transaction = random()
    _wait(delay)


def confirm() -> None:
    """The link may now be another, so ask any server there (3.7). Silence keeps the lease."""
    lease.renewal = lease.rebinding = lease.due = 0


def decline() -> None:
    """Section 3.1, step 5."""
    _send(Message.DECLINE, 0, EVERYONE)
    start(DECLINE_WAIT + 1)


def poll() -> None:
    if clock.seconds < lease.due:
        return
    if lease.phase >= Phase.CHECKING:
        _keep()
    elif lease.phase == Phase.REQUESTING and lease.backoff == LAST_BACKOFF:
        start(0)
    else:
        _send(Message.REQUEST if lease.phase else Message.DISCOVER, 0, EVERYONE)
        _wait((random() & 1) + lease.backoff)  # Section 4.1.
        if lease.backoff < LAST_BACKOFF:
            lease.backoff *= 2


def receive() -> None:
    """Reads a reply to its end, and only then acts on it."""
    if take(4) & ~0xFF != REPLY_START or take(12) != lease.transaction:
        return
    address = take(12)
    if take(2) != mac_top() or take(206) != mac_rest() or take(4) != COOKIE:
        return
    _read_options()
    server, message = options[Option.SERVER - _GAP], options[Option.MESSAGE - _GAP]
    if not skip_the_rest() or not server:
        return
    network = address >> 24
    usable = network != 0 and network != 127 and network < 224
    if lease.phase == Phase.SELECTING:
        if message == Message.OFFER and usable:
            lease.offered = address
            lease.server = server
            lease.phase = Phase.REQUESTING
            lease.backoff = FIRST_BACKOFF
            lease.due = lease.asked = clock.seconds
    elif lease.phase != Phase.REQUESTING or server == lease.server:
        if message == Message.NAK:
            start(2)  # Not at once: a server might offer and refuse without end.
        elif message == Message.ACK and usable and options[Option.LEASE_TIME - _GAP]:
            lease.offered = address
            lease.server = server
            _bind()


def _wait(seconds: int) -> None:
    lease.due = seconds + clock.seconds


def _keep() -> None:
    """Section 4.4.5."""
    lease.phase = Phase.BOUND
    age = clock.seconds - lease.began
    if age >= lease.expiry:
        start(0)
    elif age < lease.renewal:
        lease.due = lease.began + lease.renewal
    else:
        lease.asked = clock.seconds
        peer = EVERYONE
        left = lease.expiry
        if age < lease.rebinding:
            peer = lease.server
            left = lease.rebinding
        _send(Message.REQUEST, interface.address, peer)
        left -= age
        _wait(min(left, max(left >> 1, SHORTEST_RETRY)))


def _bind() -> None:
    lease.began = lease.asked
    lease.expiry = min(options[Option.LEASE_TIME - _GAP], LONGEST_LEASE)
    lease.rebinding = options[Option.REBINDING_TIME - _GAP]
    if u32(lease.rebinding - 1) >= lease.expiry:
        lease.rebinding = lease.expiry - (lease.expiry >> 3)
    lease.renewal = options[Option.RENEWAL_TIME - _GAP]
    if u32(lease.renewal - 1) >= lease.rebinding:
        lease.renewal = min(lease.expiry >> 1, lease.rebinding)
    lease.transaction = random()  # So that a copy of this reply changes nothing.
    _wait(CHECK_WAIT)
    is_new = lease.phase == Phase.REQUESTING or lease.offered != interface.address
    configure(lease.offered, options[Option.NETMASK], options[Option.ROUTER])
    if is_new:
        link_local.stop()
        lease.phase = Phase.CHECKING
        interface.origin = Kind.DHCP
        note(Event.ADDRESS_LEASED, lease.offered)
        ask_for_own_address(0)


def _read_options() -> None:
    for slot in range(len(options)):
        options[slot] = 0
    while interface.read < LAST:
        code = take(1)
        if code == Option.END:
            return
        if code != Option.PAD:
            value = take(take(1))
            if Option.LEASE_TIME <= code <= Option.REBINDING_TIME:
                options[code - _GAP] = value
            elif code <= Option.ROUTER:
                options[code] = value


def _send(message: int, own: int, peer: int) -> None:
    """``own`` is the address that the board has a lease on, or 0. See table 5."""
    protocol = PROTOCOL_UDP | BROADCAST | UNADDRESSED
    if own:
        protocol = PROTOCOL_UDP | BROADCAST if peer == EVERYONE else PROTOCOL_UDP
    begin(protocol, peer, SERVER_PORT << 16 | CLIENT_PORT)
    put(REQUEST_START)
    put(lease.transaction)
    put(0 if own or message == Message.DECLINE else BROADCAST_FLAG)
    put(own)
    _put_zeros(3)
    put(mac_rest() >> 16 | mac_top() << 16)
    put(u32(mac_rest() << 16))
    _put_zeros(50)
    put(COOKIE)
    put(Option.MESSAGE << 16 | 1 << 8 | message)
    if message != Message.DECLINE:
        put(int.from_bytes(bytes([Option.WANTED, 2, Option.NETMASK, Option.ROUTER])))
    if message != Message.DISCOVER and not own:
        put(Option.REQUESTED_ADDRESS << 8 | 4)
        put(lease.offered)
        put(Option.SERVER << 8 | 4)
        put(lease.server)
    put(Option.END)
    _put_zeros(12)  # Relays may drop a message of under 300 bytes (RFC 1542, 2.1).
    finish()


def _put_zeros(words: int) -> None:
    while words:
        put(0)
        words -= 1
