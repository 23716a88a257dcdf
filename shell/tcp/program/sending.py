"""What to send, and when: the queue for the outlet, the windows, and the response to loss."""

from hw.sequencer import before, u32
from shell.net.formats import ACK, FIN, PSH, RST, SYN
from shell.tcp.ports import RESET
from shell.tcp.program import state
from shell.tcp.program.buffers import free_acknowledged, own_window
from shell.tcp.program.state import OWED_NOW, QUEUED, SHUT, TICK, Connection, Engine

#: The least retransmission time-out. It outlasts a peer's delayed acknowledgment.
RETRANSMIT_TICKS = 200
MSS_OPTION = 0x0204 << 16


def wake(tcp: Engine, c: Connection) -> None:
    """Queues the connection for a turn at the outlet."""
    if not c.flags & QUEUED:
        c.flags |= QUEUED
        tcp.queue[tcp.turns.put] = c.index
        tcp.turns.put = (tcp.turns.put + 1) % state.QUEUE_LENGTH


def restart_timer(tcp: Engine, c: Connection) -> None:
    c.interval = RETRANSMIT_TICKS * TICK
    c.deadline = tcp.io.now.value + RETRANSMIT_TICKS * TICK


def rewind(c: Connection) -> None:
    c.next = c.unacknowledged
    c.cursor = c.first


def lose(c: Connection) -> None:
    """Starts slowly again from the first byte that is missing (RFC 5681, section 3.1).

    All that followed it is sent again, since a peer like this one has not kept it.
    """
    c.ssthresh = u32(c.highest - c.unacknowledged) >> 1
    c.cwnd = c.mss
    c.recover = c.highest
    c.duplicates = 3
    rewind(c)


def emit(tcp: Engine, c: Connection, sequence: int, flags: int) -> None:
    """Sends one segment. Only a reset or a probe may find the outlet busy, and waits."""
    io = tcp.io
    while not io.status.value & state.VACANT:
        pass
    io.word.value = c.peer
    io.word.value = c.ports
    io.word.value = sequence
    io.word.value = c.expected
    window = own_window(tcp, c)
    io.word.value = flags << 16 | window
    io.word.value = c.own_mss | MSS_OPTION
    io.send()
    c.owed = 0
    c.flags &= ~SHUT
    if not window:
        c.flags |= SHUT


def close(tcp: Engine, c: Connection) -> None:
    """Forgets the connection. Its number stays taken until its user gives it back."""
    c.state = state.CLOSED
    c.events |= RESET
    c.unacknowledged = c.end
    free_acknowledged(tcp, c)


def abort(tcp: Engine, c: Connection) -> None:
    if c.state > state.SYN_SENT:
        emit(tcp, c, c.highest, RST | ACK)
    close(tcp, c)


def take_turn(tcp: Engine) -> None:
    """Sends one segment, if any is due, for the connection that has waited longest."""
    c = tcp.connections[tcp.queue[tcp.turns.taken]]
    tcp.turns.taken = (tcp.turns.taken + 1) % state.QUEUE_LENGTH
    c.flags &= ~QUEUED
    if c.state == state.CLOSED:
        return
    sequence = c.next
    flight = u32(sequence - c.unacknowledged)
    flags = ACK
    length = 0
    if c.state in (state.SYN_SENT, state.SYN_RECEIVED):
        if flight and not c.owed:
            return
        sequence = c.unacknowledged
        flags = SYN if tcp.has_role and c.state == state.SYN_SENT else SYN | ACK
        length = 1
    elif c.cursor:
        length = _aim_at_page(tcp, c, flight)
        if length:
            flags = PSH | ACK
    elif sequence != c.end:
        flags = FIN | ACK
        length = 1

    if length:
        c.next = sequence + length
        if before(c.highest, c.next):
            c.highest = c.next
        if c.next != c.end:
            wake(tcp, c)
    elif c.owed < OWED_NOW:
        return
    else:
        sequence = c.highest
    emit(tcp, c, sequence, flags)


def _aim_at_page(tcp: Engine, c: Connection, flight: int) -> int:
    """Points the outlet at the next bytes that the windows allow, and returns how many."""
    page = c.cursor
    allowed = min(c.window, c.cwnd)
    left = u32(tcp.pages[page].end - c.next)
    length = min(left, c.mss)
    if allowed < flight + length:
        if flight:
            return 0  # Acknowledgments are on their way, so no segment need be cut small.
        length = allowed
    start = u32(tcp.pages[page].stop - left)
    tcp.io.start.value = start
    tcp.io.final.value = start + length - 1
    if length == left:
        c.cursor = tcp.pages[page].next
    if length:
        tcp.turns.older_page = tcp.turns.newest_page
        tcp.turns.newest_page = page
    return length
