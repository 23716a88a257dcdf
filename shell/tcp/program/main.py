"""The main loop, what the users ask for, and the timers."""

from hw.sequencer import before, u32
from shell.net.formats import ACK
from shell.tcp.pages import REPORT
from shell.tcp.ports import ABORT, FINISH
from shell.tcp.program import state
from shell.tcp.program.arrival import receive
from shell.tcp.program.buffers import OFFSET_MASK, deliver, free_page, own_window, room, supply
from shell.tcp.program.opening import INITIAL_WINDOW, connect
from shell.tcp.program.sending import abort, emit, lose, restart_timer, take_turn, wake
from shell.tcp.program.state import (
    FINISHING,
    OWED_NOW,
    OWNED,
    ROLE,
    TICK,
    Connection,
    Engine,
)

#: How long a connection may make no progress: management's, also when it has no page to spare;
#: and the role's, for which any answer is progress.
IDLE_TICKS, CROWDED_IDLE_TICKS, ROLE_IDLE_TICKS = 5_000, 1_000, 60_000
#: The timer doubles up to here. From then on it also probes a connection that has nothing to send.
LONGEST_INTERVAL_TICKS = 12_800
DELAYED_ACK_TICKS = 2

_PAGE_MASK = (1 << REPORT["page"].width) - 1
#: A command's two bits.
_FINISHES, _RELEASES = (bit << REPORT["command"].offset for bit in (FINISH, ABORT))
_FROM_ROLE = 1 << REPORT["role"].offset


def run(tcp: Engine) -> None:
    io = tcp.io
    _start(tcp)
    while True:
        if io.status.value & state.SEGMENT:
            receive(tcp)
        if tcp.has_role and io.status.value & state.HUNGRY << ROLE:
            supply(tcp, tcp.role)
        if tcp.has_role and io.status.value & state.REPORTED << ROLE:
            _take_report(tcp, io.role_report.get())
        if io.status.value & state.REPORTED:
            _take_report(tcp, io.report.get())
        if io.status.value & state.VACANT and tcp.turns.put != tcp.turns.taken:
            take_turn(tcp)
        if io.status.value & state.HUNGRY:
            supply(tcp, tcp.management)
        if tcp.has_role and io.status.value & state.ROLE_CALLS:
            if io.detail.value & state.CLEARING:
                _clear_role(tcp)
            else:
                connect(tcp)
        _visit(tcp)


def _start(tcp: Engine) -> None:
    """A reset does not set the memory, so this does."""
    tcp.turns.put = tcp.turns.taken = tcp.management.stored = tcp.management.free_page = 0
    if tcp.has_role:
        tcp.role.stored = tcp.role.free_page = 0
    for c in tcp.connections:
        c.state = c.flags = c.first = 0
        c.own_mss = tcp.management.share.mss
        if tcp.has_role and c.index < tcp.first_managed:
            c.role = ROLE
            c.own_mss = tcp.role.share.mss
    tcp.stray.role = state.NOBODY
    for page in range(1, len(tcp.tickets)):
        free_page(tcp, page)


def _take_report(tcp: Engine, report: int) -> None:
    """Queues a page that a user has filled, and carries out its command."""
    number = report >> REPORT["connection"].offset & 0xFF
    if tcp.has_role and report & _FROM_ROLE:
        if number >= tcp.first_managed:
            number = tcp.count
    else:
        number = min(number + tcp.first_managed, tcp.count)
    c = tcp.connections[number]
    page = report & _PAGE_MASK
    if c.flags & (OWNED | FINISHING) == OWNED and c.state:
        if c.unacknowledged == c.end:
            c.heard = tcp.io.now.value
            restart_timer(tcp, c)
        if page:
            _append(tcp, c, page, report >> REPORT["stop"].offset)
        if report & _FINISHES:
            c.flags |= FINISHING
            c.end += 1
        wake(tcp, c)
    elif page:
        free_page(tcp, page)
    if report & _RELEASES and c.flags & OWNED:
        c.flags ^= OWNED | state.RELEASED
        if not report & _FINISHES:
            abort(tcp, c)


def _append(tcp: Engine, c: Connection, page: int, stop: int) -> None:
    start = tcp.tickets[page]
    length = stop - start & OFFSET_MASK
    c.end += length
    end = c.end
    tcp.pages[page].end = end
    tcp.pages[page].stop = start + length
    tcp.pages[page].next = 0
    if c.first:
        tcp.pages[c.last].next = page
    else:
        c.first = page
    c.last = page
    if not c.cursor:
        c.cursor = page


def _clear_role(tcp: Engine) -> None:
    for number in range(tcp.first_managed):
        c = tcp.connections[number]
        abort(tcp, c)
        c.flags &= state.QUEUED
    if tcp.io.detail.value & state.ROLE_IDLE:
        tcp.io.cleared()


def _visit(tcp: Engine) -> None:
    """Looks after one connection: first its user's news, and then its timers."""
    io = tcp.io
    c = tcp.connections[tcp.turns.visited]
    news = c.events and c.flags & OWNED and room(tcp, c)
    if io.detail.value & state.BLANK:
        tcp.segment.verdict = tcp.segment.length = 0
        if news:
            deliver(tcp, c)
        io.verdict.value = tcp.segment.verdict
    elif news:
        io.knock()
        return
    tcp.turns.visited = c.index - 1 if c.index else tcp.count - 1
    if c.state > state.TIME_WAIT:
        _keep_time(tcp, c)


def _keep_time(tcp: Engine, c: Connection) -> None:
    now = tcp.io.now.value
    silence = u32(now - c.heard)
    if tcp.has_role and c.role:
        patience = ROLE_IDLE_TICKS * TICK
    elif c.first and not tcp.management.free_page:
        patience = CROWDED_IDLE_TICKS * TICK
    else:
        patience = IDLE_TICKS * TICK
    if silence > patience:
        abort(tcp, c)
        return
    if (c.owed and silence >= DELAYED_ACK_TICKS * TICK) or (
        c.flags & state.SHUT and own_window(tcp, c)
    ):
        c.owed = OWED_NOW
        wake(tcp, c)
    if before(now, c.deadline):
        return
    longest = c.interval == LONGEST_INTERVAL_TICKS * TICK
    if not longest:
        c.interval += c.interval
    c.deadline = now + c.interval
    if c.unacknowledged != c.highest:
        lose(c)
        wake(tcp, c)
    else:
        c.cwnd = min(c.cwnd, INITIAL_WINDOW)  # RFC 5681, section 4.1
    if c.state == state.OPEN and (longest or (c.cursor and not c.window)):
        # An old sequence number draws an acknowledgment, and with it the window.
        emit(tcp, c, u32(c.unacknowledged - 1), ACK)
