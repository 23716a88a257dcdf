"""RFC 9293 and RFC 5961 from the wire, a segment at a time."""

import random

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

from hw.errors import NacreError
from hw.sequencer import u32
from shell.net.formats import ACK, FIN, RST, SYN
from shell.tcp.engine import Tcp
from shell.tcp.ports import ABORT, CLOSE, FINISH
from shell.tcp.program.isn import half_siphash
from tests.shell.tcp.client import MANAGEMENT, ROLE, SECRET, Connection, Wire, mss_option

either_user = pytest.mark.parametrize("port", [MANAGEMENT, ROLE])


@pytest.fixture
def wire():
    wire = Wire()
    with wire.model:
        yield wire


def flags_of(segments):
    return [s.flags for s in segments]


def with_data(segments):
    return [s for s in segments if s.data]


@either_user
def test_scapy_and_the_board_agree_on_every_header(wire, port):
    options = [("NOP", None), ("WScale", 7), ("Timestamp", (0x0204_0001, 0)), ("MSS", 100)]
    wire.send(wire.ip() / TCP(sport=5, dport=port, seq=9, flags="SEC", options=options))
    greeting = Ether(wire.frames[-1])[TCP]
    assert (greeting.flags, greeting.ack) == ("SA", 10)
    assert greeting.options == [("MSS", 480 if port == MANAGEMENT else 1460)]
    data = random.Random(0).randbytes(151)
    header = TCP(sport=5, dport=port, seq=10, ack=u32(greeting.seq + 1), flags="A", options=options)
    wire.send(wire.ip() / header / data)
    assert [s.data for s in with_data(wire.take())] == [data[:100], data[100:]]
    for frame in wire.frames[1:]:
        packet = Ether(frame)
        del packet[IP].chksum, packet[TCP].chksum
        assert bytes(packet) == frame


@pytest.mark.parametrize(
    ("options", "size"),
    [
        (b"", 536),
        (mss_option(8960), 1460),
        (b"\4\2" + mss_option(300) + b"\1\1", 300),
        (b"\0\0\0\0" + mss_option(300), 536),
        (b"\x08\0\0\0" + mss_option(300), 536),
    ],
)
def test_segments_are_no_larger_than_the_peer_asked(wire, options, size):
    connection = Connection(wire, ROLE).open(options)
    assert len(with_data(connection.write(bytes(1460)))[0].data) == size


def test_the_hash_is_half_siphash():
    # The reference implementation's vector for a key and a message of the bytes 0 to 7.
    words = (0x0302_0100, 0x0706_0504)
    assert half_siphash(*words, *words).to_bytes(4, "little").hex() == "d0b8848f"


@pytest.mark.parametrize("secret", [SECRET, SECRET ^ 1 << 63])
def test_initial_sequence_numbers_are_a_keyed_hash_and_a_clock(secret):
    wire, clocks = Wire(secret=secret), []
    for peer_port in range(1, 4):
        greeting = Connection(wire, MANAGEMENT, peer_port).open().greeting
        peer = int.from_bytes(wire.frames[-1][30:34])
        keyed = half_siphash(u32(secret), secret >> 32, peer, peer_port << 16 | MANAGEMENT)
        clocks.append(u32(greeting.seq - keyed) / 2**16)
    assert 0 < clocks[0] < clocks[1] < clocks[2] < 50 and all(c.is_integer() for c in clocks)


@either_user
def test_reordered_and_repeated_segments_arrive_once_and_in_order(wire, port):
    c = Connection(wire, port).open()
    (duplicate,) = c.send(b"second", seq=c.seq + 5)
    assert (duplicate.ack, duplicate.data) == (c.seq, b"")
    assert c.echoes(b"first")
    assert [s.ack for s in c.send(b"first", seq=c.seq - 5)] == [c.seq]
    assert c.echoes(b"second")


@either_user
def test_retransmissions_back_off_and_carry_the_same_bytes(wire, port):
    c = Connection(wire, port).open()
    (first,) = with_data(c.write(b"again"))
    times = []
    for step in range(1, 33):
        wire.wait(100)
        for segment in c.take():
            assert segment == first
            times.append(step)
    assert times == pytest.approx([2, 6, 14, 30], abs=1)
    assert c.read([first]) == b"again"
    wire.wait(1000)
    assert c.take() == []


def test_three_duplicate_acknowledgments_draw_a_retransmission_and_shrink_the_window(wire):
    c = Connection(wire, ROLE).open()
    sent = [s for n in range(5) for s in with_data(c.write(bytes([n]) * 1460))]
    assert len(sent) == 3, "the initial window"
    c.ack += 1460
    sent += with_data(c.send())
    assert len(sent) == 5, "slow start"
    assert c.send() == c.send() == []
    (again,) = c.send()
    assert (again.seq, again.data) == (sent[1].seq, sent[1].data)
    assert c.send() == []


@either_user
def test_a_retransmission_has_the_right_bytes_wherever_it_lies_in_the_pool(wire, port):
    c, source = Connection(wire, port).open(), random.Random(1)
    for _ in range(12):
        data = source.randbytes(source.randrange(300, 480))
        assert with_data(c.write(data))
        taken = source.randrange(len(data))
        c.ack += taken
        c.send()
        wire.wait(250)
        assert c.read(c.take()) == data[taken:]


@either_user
def test_a_zero_window_is_probed_and_resumes_with_no_gap(wire, port):
    c = Connection(wire, port).open(window=0)
    assert not with_data(c.write(b"patience", window=0))
    for ticks in (250, 400):
        wire.wait(ticks)
        assert [(s.seq, s.data) for s in c.take()] == [(c.ack, b"p")]
        assert c.send(window=0) == []
    assert [s.data for s in c.send(window=3)] == [b"pat"]
    c.ack += 3
    assert c.read(c.send()) == b"ience"


@either_user
def test_a_slow_reader_shuts_the_window_and_resumes_with_no_gap(wire, port):
    c, source = Connection(wire, port).open(), random.Random(2)
    wire.control(hold_management=1, hold_role=1)
    window, written = c.greeting.window, b""
    while window:
        data = source.randbytes(min(window, 400))
        written += data
        (answer,) = c.write(data)
        assert answer.ack == c.seq, "all that the window allowed is taken"
        window = answer.window
    assert [s.ack for s in c.send(bytes(1460 if port == ROLE else 600))] == [c.seq]
    wire.control()
    segments = c.take()
    assert segments[-1].window > 0
    assert c.read(segments) == written and c.echoes()


@either_user
def test_only_an_exact_reset_is_believed(wire, port):
    c = Connection(wire, port).open()
    challenge = [(c.ack, c.seq, ACK)]
    assert [s[2:5] for s in c.send(flags=RST, seq=c.seq + 1)] == challenge
    assert c.send(flags=RST, seq=c.seq + 100_000) == c.send(flags=RST, seq=c.seq - 1) == []
    for seq in (c.seq, c.seq - 1, c.seq + 100_000):
        assert [s[2:5] for s in c.send(flags=SYN, seq=seq)] == challenge
    for ack in (c.ack + 1, c.ack - 70_000):
        assert [s[2:5] for s in c.send(b"forged", ack=ack)] == challenge
    assert c.send(b"forged", flags=0) == [] and c.echoes()
    assert c.send(flags=RST) == []
    assert [(s.flags, s.seq) for s in c.send(b"late")] == [(RST, c.ack)]


def test_a_wrong_acknowledgment_of_the_syn_is_reset(wire):
    c = Connection(wire, MANAGEMENT)
    (greeting,) = c.send(flags=SYN)
    assert c.send(flags=SYN) == [greeting]
    c.seq, c.ack = greeting.ack, u32(greeting.seq + 1)
    assert flags_of(c.send(b"guess", ack=c.ack + 1)) == [RST]
    assert c.echoes()


def test_a_board_with_no_role_connections_refuses_other_ports():
    wire = Wire(banks=0)
    assert [s[2:5] for s in Connection(wire, ROLE).send(flags=SYN)] == [(0, 1001, RST | ACK)]
    assert Connection(wire, MANAGEMENT).open().echoes()


def test_a_stranger_to_the_role_gets_nothing(wire):
    wire.control(refuse=1)
    c = Connection(wire, ROLE)
    assert c.send(flags=SYN) == c.send(b"data") == c.send(flags=FIN) == []


@either_user
def test_a_close_comes_after_all_data_and_frees_the_connection(wire, port):
    for peer_port in range(1, 14):
        c = Connection(wire, port, peer_port).open()
        *_, data, fin = c.write(b"bye", flags=FIN | ACK)
        assert (data.data, fin.flags, fin.seq, fin.ack) == (b"bye", FIN | ACK, c.ack + 3, c.seq + 1)
        assert c.send(seq=c.seq + 1, ack=c.ack + 4) == []
    wire.wait(1000)
    assert wire.take() == []


def test_the_role_may_finish_first_and_still_receive(wire):
    c = Connection(wire, ROLE).open()
    wire.command(3, FINISH)
    (fin,) = c.take()
    wire.wait(250)
    assert c.take() == [fin] and fin.flags == FIN | ACK
    c.ack += 1
    assert [s.ack for s in c.write(b"more")] == [c.seq]
    for _ in range(2):  # The second time it is in TIME-WAIT.
        assert [s[3:5] for s in c.send(flags=FIN | ACK)] == [(c.seq + 1, ACK)]


def test_abort_resets_and_a_number_that_is_not_the_roles_does_nothing(wire):
    role, management = Connection(wire, ROLE, 1).open(), Connection(wire, MANAGEMENT, 2).open()
    assert management.echoes()
    for number in (0, *range(4, 16)):
        wire.command(number, ord("x"), control=0, last=1)
        wire.command(number, CLOSE)
    assert wire.take() == [] and management.echoes() and role.echoes()
    wire.command(3, ABORT)
    assert [(s.flags, s.seq) for s in role.take()] == [(RST | ACK, role.ack)]


@pytest.mark.parametrize("simultaneous", [False, True])
def test_the_role_connects(wire, simultaneous):
    c = Connection(wire, 700, 900)
    wire.control(c.peer_port, c.port, connect=1)
    (syn,) = c.take()
    assert (syn.flags, syn.ack, syn.options) == (SYN, 0, mss_option(1460))
    wire.control(c.peer_port, c.port, connect=1)
    wire.wait(250)
    assert c.take() == [syn], "the second request is refused, and the SYN repeated"
    c.ack = u32(syn.seq + 1)
    assert flags_of(c.send(flags=SYN | ACK, ack=c.ack + 1)) == [RST]
    assert c.send(flags=RST) == []
    if simultaneous:
        assert [s[2:5] for s in c.send(flags=SYN)] == [(syn.seq, c.seq + 1, SYN | ACK)]
    assert [s[2:5] for s in c.send(flags=SYN | ACK)] == [(c.ack, c.seq + 1, ACK)]
    c.seq += 1
    assert c.echoes()


def test_a_refused_connect_ends_and_frees_its_number(wire):
    for peer_port in range(1, 7):
        c = Connection(wire, 700, peer_port)
        wire.control(c.peer_port, c.port, connect=1)
        (syn,) = c.take()
        c.send(flags=RST | ACK, seq=0, ack=syn.seq + 1)
    wire.wait(500)
    assert wire.take() == []


def test_an_idle_role_connection_lives_while_its_peer_answers(wire):
    alive, dead = (Connection(wire, ROLE, peer_port).open() for peer_port in (1, 2))
    for _ in range(5):
        wire.wait(14_000, step=500)
        assert {s.seq for s in alive.take()} == {u32(alive.ack - 1)}
        alive.send()
    assert alive.echoes() and dead.take()[-1].flags == RST | ACK


@pytest.mark.parametrize("arguments", [(3,), (13,), (8, 5, 1), (8, 4, 0), (8, 4, 13)])
def test_impossible_sizes_are_refused(arguments):
    with pytest.raises(NacreError):
        Tcp(*arguments)
