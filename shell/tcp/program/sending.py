"""What to send, and when: the queue for the outlet, the windows, and the response to loss."""

from hw.sequencer import before, u32
from shell.net.formats import ACK, FIN, PSH, RST, SYN
from shell.tcp.ports import RESET
from shell.tcp.program import state
from shell.tcp.program.buffers import free_acknowledged, own_window
from shell.tcp.program.state import OWED_NOW, QUEUED, Connection, Engine


def wake(tcp: Engine, c: Connection) -> None:
    """Queues the connection for a turn at the outlet."""
    if not c.flags & QUEUED:
        c.flags |= QUEUED
        tcp.queue[tcp.turns.put] = c.index
        tcp.turns.put = (tcp.turns.put + 1) % state.QUEUE_LENGTH


def restart_timer(tcp: Engine, c: Connection) -> None:
    c.interval = c.timeout
    c.deadline = c.interval + tcp.io.now.value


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
    io.word.value = c.own_mss
    io.send()
    c.owed = 0
    if not window:
        c.owed = state.OWED_WINDOW


def close(tcp: Engine, c: Connection) -> None:
    """Forgets the connection. Its number stays taken until its user gives it back."""
    while tcp.has_role and c.first and tcp.io.detail.value & state.ROLE_PROMISED:
        pass  # The outlet must not read a page that another connection has taken over.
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
    flags = ACK
    length = 0
    if c.state & state.HANDSHAKING:
        if c.owed >= OWED_NOW:
            rewind(c)
        if c.next == c.unacknowledged:
            flags = SYN if tcp.has_role and c.state == state.SYN_SENT else SYN | ACK
            length = 1
    elif c.cursor:
        length = _aim_at_page(tcp, c)
        flags = PSH | ACK
    elif c.next != c.end:
        flags = FIN | ACK
        length = 1

    if length:
        c.next += length
        emit(tcp, c, u32(c.next - length), flags)
        if before(c.highest, c.next):
            c.highest = c.next
        if c.next != c.end:
            wake(tcp, c)
    elif c.owed >= OWED_NOW:
        emit(tcp, c, c.highest, ACK)


def _aim_at_page(tcp: Engine, c: Connection) -> int:
    """Points the outlet at the next bytes that the windows allow, and returns how many."""
    page = c.cursor
    allowed = min(c.window, c.cwnd)
    length = left = u32(tcp.pages[page].end - c.next)
    if length > c.mss:
        length = c.mss
    if before(allowed, c.next - c.unacknowledged + length):
        if c.next != c.unacknowledged:
            return 0  # Acknowledgments are on their way, so no segment need be cut small.
        length = allowed
    start = u32(tcp.pages[page].stop - left)
    tcp.io.start.value = start
    tcp.io.final.value = start + length - 1
    if length == left:
        c.cursor = tcp.pages[page].next
    return length
