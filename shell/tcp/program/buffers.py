"""The program's side of the rings and the pages."""

from hw.sequencer import u32
from shell.tcp.inlet import VERDICT
from shell.tcp.pages import OFFSET_BITS, TICKET
from shell.tcp.program.state import MANAGEMENT, OWNED, ROLE, SENDING, Connection, Engine
from shell.tcp.sizing import TAG_ROOM

_KEEP, _TO_ROLE = (1 << VERDICT[name].offset for name in ("keep", "role"))
_ROLES_TICKET = 1 << TICKET["role"].offset
OFFSET_MASK = (1 << OFFSET_BITS) - 1


def room(tcp: Engine, c: Connection) -> int:
    """The free bytes in the ring of the connection's user."""
    if tcp.has_role and c.role:
        return (tcp.io.role_fetched.value - tcp.stored[ROLE] - 1) % tcp.shares[ROLE].ring_bytes
    return (tcp.io.fetched.value - tcp.stored[MANAGEMENT] - 1) % tcp.shares[MANAGEMENT].ring_bytes


def own_mss(tcp: Engine, c: Connection) -> int:
    return tcp.shares[ROLE].mss if tcp.has_role and c.role else tcp.shares[MANAGEMENT].mss


def own_window(tcp: Engine, c: Connection) -> int:
    """The window to announce. It is 0 until a whole segment fits (RFC 9293, section 3.8.6.2.2)."""
    free = room(tcp, c)
    if free < own_mss(tcp, c) + TAG_ROOM:
        return 0
    free -= TAG_ROOM
    if tcp.has_role and free < c.lead:
        return c.lead
    return free


def deliver(tcp: Engine, c: Connection) -> None:
    """Keeps the segment's payload, for which there is room, and tells the connection's events."""
    if tcp.has_role and c.role:
        tcp.segment.verdict = c.index + (_KEEP | _TO_ROLE) | c.events
        tcp.stored[ROLE] += tcp.segment.length + 1
    else:
        tcp.segment.verdict = c.index + (_KEEP - tcp.first_managed) | c.events
        tcp.stored[MANAGEMENT] += tcp.segment.length + 1
    c.events = 0
    c.flags |= OWNED


def free_page(tcp: Engine, page: int) -> None:
    user = MANAGEMENT
    if tcp.has_role and page > len(tcp.shares[MANAGEMENT].pages):
        user = ROLE
    tcp.pages[page].next = tcp.free_pages[user] if tcp.has_role else tcp.free_pages[MANAGEMENT]
    if tcp.has_role:
        tcp.free_pages[user] = page
    else:
        tcp.free_pages[MANAGEMENT] = page


def free_acknowledged(tcp: Engine, c: Connection) -> None:
    """Frees the pages before ``unacknowledged``. Each one counts as progress."""
    while c.first:
        page = c.first
        if u32(c.unacknowledged - tcp.pages[page].end) & 1 << 31:
            return
        c.first = tcp.pages[page].next
        c.heard = tcp.io.now.value
        free_page(tcp, page)


def supply(tcp: Engine, user: int) -> None:
    """Gives a page to a hungry writer."""
    page = tcp.free_pages[user]
    if not page:
        return
    # A page may be freed while a segment of it waits in the outlet, which must not send new bytes.
    recent = page == tcp.turns.newest_page or page == tcp.turns.older_page
    if recent and tcp.io.detail.value & SENDING:
        return
    tcp.io.ticket.value = tcp.tickets[page]
    tcp.free_pages[user] = tcp.pages[page].next
