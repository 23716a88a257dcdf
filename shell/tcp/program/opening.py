"""New connections: finding them a record, and asking whether the role may have them."""

from hw.sequencer import u32
from shell.tcp.ports import NO_CONNECTION
from shell.tcp.program import state
from shell.tcp.program.isn import half_siphash
from shell.tcp.program.sending import abort, restart_timer, rewind, wake
from shell.tcp.program.state import OWNED, QUEUED, TICK, Connection, Engine

#: Three full segments (RFC 5681, section 3.1).
INITIAL_WINDOW = 4380
MAX_WINDOW = 0xFFFF
#: The least retransmission time-out. It outlasts a peer's delayed acknowledgment.
RETRANSMIT_TICKS = 200
#: By state: a closed record is taken first, then one in TIME-WAIT, then the longest silent.
_SPENT = (2 << 16, 1 << 16, 0, 0, 0)


def find(tcp: Engine) -> Connection:
    """The connection that has the segment's addresses, or the stray record, which is closed."""
    for c in tcp.connections:
        if c.ports == tcp.segment.ports and c.peer == tcp.segment.peer and c.state:
            return c
    return tcp.stray


def stalest(tcp: Engine, role: int, owned: int) -> Connection:
    """Of a user's records that are or are not ``owned``, the best to lose, or the stray one.

    It counts them too, as ``candidates``.
    """
    victim = tcp.stray
    worst = tcp.turns.candidates = 0
    for c in tcp.connections:
        if c.role == role and c.flags & OWNED == owned:
            tcp.turns.candidates += 1
            score = u32(tcp.io.now.value - c.heard) >> 16 | _SPENT[c.state]
            if score >= worst:
                worst = score
                victim = c
    return victim


def admitted(tcp: Engine, number: int) -> int:
    """Whether the segment's sender may reach the role."""
    io = tcp.io
    io.peer.value = tcp.segment.peer
    io.ports.value = tcp.segment.ports
    io.number.value = number
    io.ask()
    while io.detail.value & state.ASKING:
        pass
    return io.detail.value & state.GRANTED


def begin(tcp: Engine, c: Connection, first_state: int) -> None:
    """Makes the record that of a connection to the segment's addresses, with a SYN to send."""
    io = tcp.io
    segment = tcp.segment
    abort(tcp, c)
    c.state = first_state
    c.peer = segment.peer
    c.ports = segment.ports
    c.expected = segment.sequence + 1
    c.mss = io.mss.value
    c.heard = io.now.value
    start = c.heard + half_siphash(io.key_0.value, io.key_1.value, c.peer, c.ports)
    c.recover = c.unacknowledged = start
    c.highest = c.end = start + 1
    c.events = c.credit = c.duplicates = c.window = 0
    if tcp.has_lead:
        c.lead = tcp.least_lead
    c.flags &= QUEUED
    c.cwnd = INITIAL_WINDOW
    c.ssthresh = MAX_WINDOW
    c.timeout = RETRANSMIT_TICKS * TICK
    rewind(c)
    restart_timer(tcp, c)
    wake(tcp, c)


def connect(tcp: Engine) -> None:
    """Opens the connection that the role wants, if it can."""
    io = tcp.io
    tcp.segment.peer = io.wanted_peer.value
    tcp.segment.ports = io.wanted_ports.value
    tcp.segment.sequence = u32(-1)
    c = find(tcp)
    if c is tcp.stray:
        c = stalest(tcp, state.ROLE, 0)
    elif c.state != state.TIME_WAIT or c.flags & OWNED:
        c = tcp.stray
    io.number.value = NO_CONNECTION
    if c is not tcp.stray:
        begin(tcp, c, state.SYN_SENT)
        c.flags |= OWNED
        io.number.value = c.index
    io.connected()
