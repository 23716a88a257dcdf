"""A segment arrives (RFC 9293, section 3.10.7, with the checks of RFC 5961)."""

from hw.sequencer import before, u32
from shell.net.formats import ACK, FIN, IPV4, RST, SYN, TCP
from shell.tcp.ports import FINISHED, MANAGEMENT_PORT, NO_CONNECTION, OPENED
from shell.tcp.program import opening, state
from shell.tcp.program.buffers import deliver, free_acknowledged, room
from shell.tcp.program.opening import MAX_WINDOW
from shell.tcp.program.sending import abort, close, emit, lose, restart_timer, rewind, wake
from shell.tcp.program.state import OWED_NOW, OWNED, PEER_FINISHED, Connection, Engine
from shell.tcp.sizing import MAX_SEGMENT_BYTES, TAG_ROOM

_END_OF_OPTIONS, _NO_OPERATION, _MSS = 0, 1, 2
#: A smaller segment size is taken as this, so that no peer can make each byte cost a frame.
LEAST_MSS = 64


def receive(tcp: Engine) -> None:
    """Reads the waiting header, acts on it, and gives the verdict on its payload."""
    io = tcp.io
    segment = tcp.segment
    segment.verdict = 0
    segment.peer = io.header.get()
    segment.ports = io.header.get()
    segment.sequence = io.header.get()
    segment.acknowledgment = io.header.get()
    word = io.header.get()
    segment.window = word & 0xFFFF
    segment.flags = word >> 16
    options = u32((segment.flags >> 10 & 0x3C) - TCP.size)
    segment.length = (io.header.get() >> 16) - (IPV4.size + TCP.size)
    if options <= segment.length:
        segment.length -= options
        _read_options(tcp, options)
        c = opening.find(tcp)
        if c.state:
            _judge(tcp, c)
            if c.next != c.end or c.owed >= OWED_NOW:
                wake(tcp, c)
        elif not segment.flags & RST:
            _greet(tcp)
    io.verdict.value = segment.verdict


def _read_options(tcp: Engine, left: int) -> None:
    """Takes exactly ``left`` bytes, however malformed they are."""
    tcp.segment.mss = opening.DEFAULT_MSS
    recent = place = size = 0
    while left:
        left -= 1
        byte = tcp.io.option.get()
        recent = u32(recent << 8 | byte)
        place += 1
        if place == 1:
            size = 1 if byte == _NO_OPERATION else 0
            if byte == _END_OF_OPTIONS:
                place = 2
        elif place == 2:
            size = byte
        if place == size:
            if recent >> 16 == _MSS << 8 | 4 and place == 4:
                tcp.segment.mss = max(min(recent & 0xFFFF, MAX_SEGMENT_BYTES), LEAST_MSS)
            place = 0


def _greet(tcp: Engine) -> None:
    """Opens a connection for a SYN, and resets anything else. Strangers to the role get nothing."""
    role = tcp.segment.ports & 0xFFFF != MANAGEMENT_PORT
    if tcp.segment.flags & (SYN | ACK) != SYN:
        if not (tcp.has_role and role) or opening.admitted(tcp, NO_CONNECTION):
            _refuse(tcp)
        return
    if not tcp.has_role and role:
        _refuse(tcp)
        return
    c = opening.stalest(tcp, role, 0)
    if c is tcp.stray or (tcp.has_role and role and not opening.admitted(tcp, c.index)):
        return
    opening.begin(tcp, c, state.SYN_RECEIVED)
    if not role:
        # Management must give a number back before its reuse, so it is asked for one in advance.
        c.flags |= OWNED
        spare = opening.stalest(tcp, role, 0)
        c.flags &= ~OWNED
        if spare is tcp.stray:
            abort(tcp, opening.stalest(tcp, role, OWNED))


def _refuse(tcp: Engine) -> None:
    """Answers with a reset that the sender will accept."""
    segment = tcp.segment
    stray = tcp.stray
    stray.peer = segment.peer
    stray.ports = segment.ports
    stray.expected = segment.sequence + segment.length + (segment.flags & FIN)
    if segment.flags & SYN:
        stray.expected += 1
    if segment.flags & ACK:
        emit(tcp, stray, segment.acknowledgment, RST)
    else:
        emit(tcp, stray, 0, RST | ACK)


def _judge(tcp: Engine, c: Connection) -> None:
    segment = tcp.segment
    if tcp.has_role and c.state == state.SYN_SENT and not _synchronise(tcp, c):
        return
    offset = u32(segment.sequence - c.expected)
    if segment.flags & RST:
        if not offset:
            close(tcp, c)
        elif offset < _widest(tcp, c):
            c.owed = OWED_NOW
        return
    if segment.flags & SYN:
        c.owed = OWED_NOW
        # The peer's own SYN, again or at last, may carry the acknowledgment of ours.
        if c.state != state.SYN_RECEIVED or u32(offset + 1):
            return
        segment.length = 0
        segment.flags &= ACK
    elif offset > _widest(tcp, c):
        c.owed = OWED_NOW
        return
    if not segment.flags & ACK or not _acknowledge(tcp, c):
        return
    if segment.length or segment.flags & FIN:
        c.owed += 1
        if segment.length != MAX_SEGMENT_BYTES:
            c.owed = OWED_NOW
        if offset or c.flags & PEER_FINISHED or not _accept(tcp, c):
            c.owed = OWED_NOW
    both = state.FINISHING | PEER_FINISHED
    if c.flags & both == both and c.unacknowledged == c.end:
        c.state = state.TIME_WAIT


def _widest(tcp: Engine, c: Connection) -> int:
    """The largest window that the connection can have announced."""
    if tcp.has_role and c.role:
        return tcp.role.share.max_lead + tcp.role.share.ring_bytes
    return tcp.management.share.ring_bytes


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
    c.mss = segment.mss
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
    wanted = not c.flags & state.RELEASED
    if wanted:
        free = room(tcp, c)
        if free <= segment.length or tcp.io.detail.value & state.OVERFLOW:
            c.lead = 0
            return False
        if tcp.has_lead and c.role:
            _pace(tcp, c, free)
        c.heard = tcp.io.now.value
    c.expected += segment.length
    if segment.flags & FIN:
        c.expected += 1
        c.flags |= PEER_FINISHED
        c.events |= FINISHED
        c.owed = OWED_NOW
    if wanted:
        deliver(tcp, c)
    return True


def _pace(tcp: Engine, c: Connection, free: int) -> None:
    """Opens the window beyond the ring while the role keeps up."""
    share = tcp.role.share
    if free > share.ring_bytes - share.mss - 8 * TAG_ROOM:
        c.lead = min(c.lead + (tcp.segment.length >> 1), share.max_lead)
    elif c.lead < share.ring_bytes:
        c.lead = 0
