"""A segment arrives (RFC 9293, section 3.10.7, with the checks of RFC 5961)."""

from hw.sequencer import before, u32
from shell.net.formats import ACK, FIN, RST, SYN
from shell.tcp.ports import FINISHED, NO_CONNECTION, OPENED
from shell.tcp.program import opening, state
from shell.tcp.program.buffers import deliver, free_acknowledged, room
from shell.tcp.program.opening import MAX_WINDOW
from shell.tcp.program.sending import abort, close, emit, lose, restart_timer, rewind, wake
from shell.tcp.program.state import OWED_NOW, OWNED, PEER_FINISHED, Connection, Engine
from shell.tcp.sizing import TAG_ROOM


def receive(tcp: Engine) -> None:
    """Reads the waiting header, acts on it, and gives the verdict on its payload."""
    io = tcp.io
    segment = tcp.segment
    segment.verdict = 0
    segment.length = io.length.value
    segment.peer = io.header.get()
    segment.ports = io.header.get()
    segment.sequence = io.header.get()
    segment.acknowledgment = io.header.get()
    word = io.header.get()
    segment.window = word & 0xFFFF
    segment.flags = word >> 16
    c = opening.find(tcp)
    if c.state:
        _judge(tcp, c)
        if c.next != c.end or c.owed >= OWED_NOW:
            wake(tcp, c)
    elif not segment.flags & RST:
        _greet(tcp)
    io.verdict.value = segment.verdict


def _greet(tcp: Engine) -> None:
    """Opens a connection for a SYN, and resets anything else. Strangers to the role get nothing."""
    stray = tcp.segment.flags & (SYN | ACK) ^ SYN
    if tcp.io.detail.value & state.FOR_ROLE:
        if not tcp.has_role:
            _refuse(tcp)
            return
        if stray:
            if opening.admitted(tcp, NO_CONNECTION):
                _refuse(tcp)
            return
        c = opening.stalest(tcp, state.ROLE, 0)
        if c is tcp.stray or not opening.admitted(tcp, c.index):
            return
    elif stray:
        _refuse(tcp)
        return
    else:
        c = opening.stalest(tcp, state.MANAGEMENT, 0)
        if tcp.turns.candidates < 2:
            # Management must give a number back before its reuse, so it is asked for one early.
            abort(tcp, opening.stalest(tcp, state.MANAGEMENT, OWNED))
        if c is tcp.stray:
            return
    opening.begin(tcp, c, state.SYN_RECEIVED)


def _refuse(tcp: Engine) -> None:
    """Answers with a reset that the sender will accept."""
    segment = tcp.segment
    stray = tcp.stray
    stray.peer = segment.peer
    stray.ports = segment.ports
    stray.expected = segment.sequence + segment.length
    if segment.flags & (SYN | FIN):
        stray.expected += 1
    if not segment.flags & ACK:
        segment.acknowledgment = 0
    emit(tcp, stray, segment.acknowledgment, segment.flags & ACK ^ (RST | ACK))


def _judge(tcp: Engine, c: Connection) -> None:
    segment = tcp.segment
    if tcp.has_role and c.state == state.SYN_SENT and not _synchronise(tcp, c):
        return
    offset = u32(segment.sequence - c.expected)
    if segment.flags & RST:
        if not offset:
            close(tcp, c)
        elif offset < tcp.widest_window:
            c.owed = OWED_NOW
        return
    if segment.flags & SYN:
        c.owed = OWED_NOW
        # The peer's own SYN, again or at last, may carry the acknowledgment of ours.
        if c.state != state.SYN_RECEIVED or u32(offset + 1):
            return
    elif offset > tcp.widest_window:
        c.owed = OWED_NOW
        return
    if not segment.flags & ACK or not _acknowledge(tcp, c):
        return
    if segment.flags & FIN or segment.length:
        c.owed += state.OWED_SEGMENT
        if offset or c.flags & PEER_FINISHED or not _accept(tcp, c):
            c.owed = OWED_NOW
            if tcp.has_lead:
                # All that the peer sends beyond the gap is lost too, so it must not send much.
                c.lead = tcp.least_lead
    both = state.FINISHING | PEER_FINISHED
    if c.flags & both == both and c.unacknowledged == c.end:
        c.state = state.TIME_WAIT


def _synchronise(tcp: Engine, c: Connection) -> bool:
    """In SYN-SENT: whether the segment is the peer's SYN."""
    segment = tcp.segment
    if segment.flags & ACK:
        if segment.acknowledgment != c.highest:
            if not segment.flags & RST:
                _refuse(tcp)
            return False
        if segment.flags & RST:
            close(tcp, c)
    if segment.flags & (SYN | RST) != SYN:
        return False
    c.state = state.SYN_RECEIVED
    c.expected = segment.sequence + 1
    c.mss = tcp.io.mss.value
    return True


def _acknowledge(tcp: Engine, c: Connection) -> bool:
    """Acts on the acknowledgment and the window. Returns whether the rest may be believed."""
    segment = tcp.segment
    acknowledged = u32(segment.acknowledgment - c.unacknowledged)
    if c.state == state.SYN_RECEIVED:
        if acknowledged != 1:
            _refuse(tcp)
            return False
        c.state = state.OPEN
        c.events = OPENED
        c.timeout = c.interval  # It has doubled until it outlasted the handshake's round trip.
        if tcp.has_role and c.role:
            c.flags |= OWNED
    flight = u32(c.highest - c.unacknowledged)
    if acknowledged > flight:
        if u32(-acknowledged) <= MAX_WINDOW:
            return True
        c.owed = OWED_NOW
        return False
    if acknowledged:
        _advance(tcp, c, acknowledged)
    elif flight and not segment.length and segment.window == c.window:
        c.duplicates += 1
        if c.duplicates == 3:
            lose(c)
    if tcp.has_role and c.role and c.flags & OWNED:
        c.heard = tcp.io.now.value
    if not c.window and segment.window:
        # Whatever was sent into a window that then shut has been dropped.
        rewind(c)
        restart_timer(tcp, c)
    c.window = segment.window
    return True


def _advance(tcp: Engine, c: Connection, acknowledged: int) -> None:
    c.unacknowledged = tcp.segment.acknowledgment
    free_acknowledged(tcp, c)
    restart_timer(tcp, c)
    if before(c.next, c.unacknowledged):
        rewind(c)
    # RFC 6582, section 4: what was sent twice draws duplicates that tell of no new loss.
    if before(c.recover, c.unacknowledged):
        c.recover = c.unacknowledged
        c.duplicates = 0
    c.credit += acknowledged
    if c.cwnd < c.ssthresh or c.credit >= c.cwnd:
        c.cwnd += min(c.credit, c.mss)
        c.credit = 0


def _accept(tcp: Engine, c: Connection) -> bool:
    """Takes the payload and FIN that are next in order, if there is room."""
    segment = tcp.segment
    if not c.flags & state.RELEASED:
        free = room(tcp, c)
        if free <= segment.length or tcp.io.detail.value & state.OVERFLOW:
            return False
        # While the role keeps up, the window opens beyond the ring. Management's is too small.
        share = tcp.role.share
        if tcp.has_lead and free > share.ring_bytes - share.mss - 8 * TAG_ROOM:
            c.lead += segment.length
            if before(share.max_lead, c.lead):
                c.lead = share.max_lead
        c.heard = tcp.io.now.value
        if segment.flags & FIN:
            c.events |= FINISHED
        deliver(tcp, c)
    c.expected += segment.length
    if segment.flags & FIN:
        c.expected += 1
        c.flags |= PEER_FINISHED
    return True
