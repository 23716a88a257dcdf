"""The compiled program on the emulator, against scapy's packets and libslirp's server."""

import random
from functools import cache
from ipaddress import IPv4Address, IPv4Interface
from itertools import pairwise
from typing import NamedTuple

import pytest
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from hw.sequencer import Emulator, Ports, Strobe, compile_program
from shell import discovery
from shell.manage import dhcp
from shell.manage.board import clock, record
from shell.manage.ports import io
from shell.net.formats import BROADCAST, ENVELOPE, PROTOCOL_UDP, UNADDRESSED
from shell.record import Record
from sim import tools
from sim.slirp import Slirp

MAC = bytes.fromhex("02a1b2c3d4e5")
NONE, EVERYONE, SERVER, OWN = "0.0.0.0", "255.255.255.255", "192.168.7.1", "192.168.7.50"
LEASED = (OWN, "255.255.255.0", "192.168.7.254")
LINK_LOCAL = ("169.254.212.229", NONE, NONE)
DISCOVER, OFFER, REQUEST, DECLINE, ACK, NAK = range(1, 7)
SHOUTED = PROTOCOL_UDP | BROADCAST
PROBE, ANNOUNCEMENT = BROADCAST | UNADDRESSED, BROADCAST


class Bench(Ports):
    polled = Strobe()


bench = Bench()


def main():
    dhcp.start()
    while True:
        dhcp.poll()
        bench.polled()


@cache
def program():
    return compile_program(main, io, dhcp.io, bench)


class Sent(NamedTuple):
    time: int
    protocol: int
    peer: str
    ports: tuple[int, int]
    payload: bytes

    @property
    def bootp(self):
        return BOOTP(self.payload)

    @property
    def options(self):
        return {option[0]: option[1] for option in self.bootp[DHCP].options if len(option) == 2}

    @property
    def message(self):
        return self.options["message-type"]


class Board:
    def __init__(self, addresses=(NONE, NONE, NONE), mac=MAC):
        contents = Record(mac, *map(IPv4Address, addresses), bytes(16), bytes(range(16)))
        self.emulator = Emulator(program(), program().image({record: contents.words()}))
        for stream in (dhcp.io.datagrams_in, dhcp.io.datagrams_out, dhcp.io.conflict):
            stream.queue.clear()
        dhcp.io.datagram_offered.source = dhcp.io.datagrams_in.ready
        io.link_up.value = io.noise.value = 0
        self.time = 0
        self.sent = []
        self.poll()

    @property
    def addresses(self):
        ports = (dhcp.io.ip, dhcp.io.netmask, dhcp.io.gateway)
        return tuple(str(IPv4Address(port.value)) for port in ports)

    @property
    def messages(self):
        return [sent for sent in self.sent if sent.ports == (67, 68)]

    @property
    def arp(self):
        return [(sent.protocol, sent.peer) for sent in self.sent if not sent.payload]

    def poll(self):
        polls = bench.polled.count
        assert self.emulator.run(200_000, lambda: bench.polled.count > polls)
        assert not dhcp.io.datagrams_in.queue
        packet = bytearray()
        while dhcp.io.datagrams_out.queue:
            last, byte = divmod(dhcp.io.datagrams_out.queue.popleft(), 256)
            packet.append(byte)
            if last:
                peer = str(IPv4Address(bytes(packet[1:5])))
                ports = (int.from_bytes(packet[5:7]), int.from_bytes(packet[7:9]))
                self.sent.append(Sent(self.time, packet[0], peer, ports, bytes(packet[9:])))
                packet.clear()
        assert not packet

    def wait(self, seconds, step=1):
        for _ in range(seconds // step):
            self.time += step
            self.emulator.write(clock, "seconds", self.time)
            self.poll()
            self.poll()

    def receive(self, payload, peer_port=67, port=68):
        """Returns what the board sends in answer."""
        peer = int(IPv4Address(SERVER))
        packet = (
            ENVELOPE.pack(protocol=SHOUTED, peer=peer, peer_port=peer_port, port=port) + payload
        )
        dhcp.io.datagrams_in.queue.extend([*packet[:-1], packet[-1] | 256])
        earlier = len(self.sent)
        self.poll()
        return self.sent[earlier:]

    def reply(self, message, fields=(), **options):
        """A server's answer to the board's latest message."""
        fields = {"xid": self.messages[-1].bootp.xid, "yiaddr": OWN, "chaddr": MAC} | dict(fields)
        usual = {"server_id": SERVER, "lease_time": 800, "subnet_mask": LEASED[1]}
        options = {"message-type": message, **usual, "router": LEASED[2], **options}
        listed = [item for item in options.items() if item[1] is not None]
        return bytes(BOOTP(**{"op": 2, **fields}) / DHCP(options=[*listed, "end"]))

    def bind(self, **options):
        self.receive(self.reply(OFFER))
        self.receive(self.reply(ACK, **options))
        return self

    def conflict(self):
        dhcp.io.conflict.queue.append(0)
        self.poll()

    def discover(self, query=discovery.QUERY):
        return self.receive(query, 5555, discovery.PORT)


def answer(kind):
    return (SHOUTED, EVERYONE, (5555, discovery.PORT), b"NACR\x01" + bytes([kind]) + MAC)


def test_the_exchange_follows_table_5():
    board = Board().bind()
    first, second = board.messages
    for sent in board.messages:
        assert (sent.protocol, sent.peer) == (SHOUTED | UNADDRESSED, EVERYONE)
        bootp = sent.bootp
        assert (bootp.op, bootp.htype, bootp.hlen, bootp.hops, bootp.flags) == (1, 1, 6, 0, 0x8000)
        assert {bootp.ciaddr, bootp.yiaddr, bootp.siaddr, bootp.giaddr} == {NONE}
        assert bootp.chaddr == MAC + bytes(10) and bootp.xid == first.bootp.xid
        assert len(sent.payload) >= 300
    wanted = {"param_req_list": [1, 3]}
    assert first.options == {"message-type": DISCOVER, **wanted}
    chosen = {"requested_addr": OWN, "server_id": SERVER}
    assert second.options == {"message-type": REQUEST, **wanted, **chosen}
    assert board.addresses == LEASED and board.arp == [(ANNOUNCEMENT, OWN)]


def test_libslirp_leases_an_address_and_renews_it():
    server = Slirp(tools.libslirp(), IPv4Interface("10.0.2.15/24"), IPv4Address("10.0.2.2"), 9, 9)
    board, served = Board(), 0
    for seconds in (0, 0, *[3600] * 60):
        board.wait(seconds, 3600)
        for sent in board.messages[served:]:
            source = NONE if sent.protocol & UNADDRESSED else board.addresses[0]
            link = Ether(src=MAC.hex(":"), dst="ff:ff:ff:ff:ff:ff") / IP(src=source, dst=sent.peer)
            server.write(bytes(link / UDP(sport=68, dport=67) / sent.payload))
            served += 1
        while frame := server.read():
            board.receive(frame[42:])
        assert served < 2 or board.addresses == ("10.0.2.15", "255.255.255.0", "10.0.2.2")
    # Its leases last a day.
    assert [sent.time // 3600 for sent in board.messages] == [0, 0, 12, 24, 36, 48, 60]


def test_retransmissions_back_off_to_64_seconds():
    board = Board()
    board.wait(260)
    gaps = [b.time - a.time for a, b in pairwise(board.messages)]
    assert all(0 <= a - b <= 1 for a, b in zip(gaps, [4, 8, 16, 32, 64, 64, 64], strict=True))


def test_an_unanswered_request_goes_back_to_discovery():
    board = Board()
    board.receive(board.reply(OFFER))
    board.wait(64)
    assert [sent.message for sent in board.messages] == [DISCOVER, *[REQUEST] * 4, DISCOVER]


def test_a_lease_is_renewed_then_rebound_then_given_up():
    board = Board().bind()
    board.wait(799)
    renewing = [(time, PROTOCOL_UDP, SERVER) for time in (400, 550, 625, 685)]
    rebinding = [(time, SHOUTED, EVERYONE) for time in (700, 760)]
    assert [sent[:3] for sent in board.messages[2:]] == renewing + rebinding
    for sent in board.messages[2:]:
        assert sent.bootp.ciaddr == OWN and sent.options.keys() == {
            "message-type",
            "param_req_list",
        }
    assert board.addresses == LEASED
    board.wait(1)
    assert board.addresses == (NONE, NONE, NONE) and board.messages[-1].message == DISCOVER
    board.wait(10)
    assert board.addresses == LINK_LOCAL


@pytest.mark.parametrize(("when", "server"), [(400, SERVER), (700, "192.168.7.2")])
def test_an_answer_extends_the_lease_from_the_time_of_asking(when, server):
    board = Board().bind()
    board.wait(when + 3)
    reply = board.reply(ACK, server_id=server)
    assert board.receive(reply) == []
    board.wait(200)
    board.receive(reply)
    board.wait(197)
    assert board.messages[-1][:3] == (when + 400, PROTOCOL_UDP, server)
    assert board.messages[-2].time == when


@pytest.mark.parametrize(
    ("renewal", "rebinding", "times"),
    [(100, 130, (100, 130)), (900, 850, (400, 700)), (0, 0, (400, 700)), (750, 720, (400, 720))],
)
def test_the_servers_times_are_used_if_they_are_in_order(renewal, rebinding, times):
    board = Board().bind(renewal_time=renewal, rebinding_time=rebinding)
    board.wait(750)
    later = board.messages[2:]
    assert (later[0].time, next(sent.time for sent in later if sent.peer == EVERYONE)) == times


def test_an_infinite_lease_is_kept():
    board = Board().bind(lease_time=0xFFFF_FFFF)
    board.wait(10**8, 10**7)
    assert len(board.messages) == 2 and board.addresses == LEASED


@pytest.mark.parametrize("bound", [False, True])
def test_a_nak_starts_again_after_a_pause(bound):
    board = Board()
    board.receive(board.reply(OFFER))
    if bound:
        board.receive(board.reply(ACK))
        board.wait(400)
    refused = board.messages[-1]
    assert board.receive(board.reply(NAK, {"yiaddr": NONE}, lease_time=None)) == []
    assert board.addresses == (NONE, NONE, NONE)
    board.wait(2)
    assert board.messages[-1].message == DISCOVER
    assert board.messages[-1].bootp.xid != refused.bootp.xid


@pytest.mark.parametrize(
    ("message", "fields", "options"),
    [
        *((ACK, {"yiaddr": address}, {}) for address in (NONE, "127.0.0.1", "224.0.0.1", EVERYONE)),
        *((ACK, {"chaddr": mac}, {}) for mac in (b"\6" + MAC[1:], MAC[:5] + b"\0")),
        *((message, {"xid": 7}, {}) for message in (ACK, NAK)),
        *((message, {}, {"server_id": "192.168.7.2"}) for message in (ACK, NAK)),
        (ACK, {"op": 1}, {}),
        (ACK, {}, {"server_id": None}),
        (ACK, {}, {"lease_time": None}),
        (OFFER, {}, {}),
    ],
)
def test_a_reply_that_is_not_right_changes_nothing(message, fields, options):
    board = Board()
    board.receive(board.reply(OFFER))
    assert board.receive(board.reply(message, fields, **options)) == []
    assert board.addresses == (NONE, NONE, NONE)
    board.receive(board.reply(ACK))
    assert board.addresses == LEASED


def test_options_may_be_padded_long_unknown_and_many():
    board = Board()
    board.receive(board.reply(OFFER))
    routers = b"\3\x08" + IPv4Address(LEASED[2]).packed + bytes([9, 9, 9, 9])
    reply = board.reply(ACK, router=None, domain="x" * 255)
    board.receive(reply[:-1] + b"\0\0\x50\0" + routers + b"\xff" + b"\1\4junk")
    assert board.addresses == LEASED


def test_with_no_router_every_peer_is_on_the_link():
    assert Board().bind(router=None).addresses == (OWN, NONE, NONE)


def test_a_reply_cut_within_what_it_needs_is_ignored():
    board = Board()
    offer = board.reply(OFFER, lease_time=None, subnet_mask=None, router=None)
    for length in range(len(offer) - 1):
        assert board.receive(offer[:length]) == []
    assert [sent.message for sent in board.receive(offer)] == [REQUEST]


def test_damaged_replies_never_wedge_it():
    chance, board = random.Random(0), Board()
    for _ in range(150):
        reply = bytearray(board.reply(chance.choice([OFFER, ACK, NAK])))
        for _ in range(chance.randrange(4)):
            reply[chance.randrange(-40, 40)] = chance.getrandbits(8)
        board.receive(bytes(reply) + chance.randbytes(chance.randrange(50)))
        board.wait(chance.randrange(3))
    board.wait(2**31, 2**30)
    assert board.bind().addresses == LEASED


def test_an_address_in_use_is_declined_but_only_at_first():
    board = Board().bind()
    board.conflict()
    chosen = {"requested_addr": OWN, "server_id": SERVER}
    assert board.messages[-1].options == {"message-type": DECLINE, **chosen}
    assert board.addresses == (NONE, NONE, NONE)
    board.wait(11)
    assert [(sent.time, sent.message) for sent in board.messages[3:]] == [(11, DISCOVER)]
    board.bind().wait(2)
    board.conflict()
    assert board.addresses == LEASED


def test_a_link_that_comes_up_is_asked_at_once():
    board = Board()
    board.wait(100)
    for expected in (DISCOVER, REQUEST):
        for io.link_up.value in (0, 1):
            board.wait(3)
        assert board.messages[-1].message == expected and board.messages[-1].peer == EVERYONE
        assert board.messages[-1].time == board.time - 2
        if expected == DISCOVER:
            board.bind()
    assert board.addresses == LEASED


def test_a_link_local_address_serves_until_there_is_a_lease():
    board = Board()
    board.wait(7)
    assert board.discover() == []
    board.wait(20)
    assert board.arp == [(PROBE, LINK_LOCAL[0])] * 3 + [(ANNOUNCEMENT, LINK_LOCAL[0])] * 2
    assert board.addresses == LINK_LOCAL
    assert [sent[1:] for sent in board.discover()] == [answer(discovery.Kind.LINK_LOCAL)]
    assert board.messages[-1].protocol & UNADDRESSED
    board.bind().wait(20)
    assert board.addresses == LEASED
    assert [sent[1:] for sent in board.discover()] == [answer(discovery.Kind.DHCP)]


@pytest.mark.parametrize("tail", [b"\0\5", b"\xff\5"])
def test_reserved_link_local_addresses_are_not_chosen(tail):
    board = Board(mac=MAC[:4] + tail)
    board.wait(2)
    assert (
        IPv4Address("169.254.1.0") <= IPv4Address(board.addresses[0]) < IPv4Address("169.254.255.0")
    )


def test_conflicts_bring_other_addresses_and_then_a_limit_on_the_rate():
    board = Board()
    board.wait(20)
    for _ in range(12):
        board.conflict()
        while board.addresses[0] == NONE:
            board.wait(1)
    probes = [sent for sent in board.sent if sent.protocol == PROBE][2:]
    assert len({sent.peer for sent in probes}) == 13
    assert [b.time - a.time for a, b in pairwise(probes[1:])] == [2] * 9 + [60] * 2


def test_a_static_address_is_never_changed_and_asks_nobody():
    board = Board(LEASED)
    io.link_up.value = 1
    board.conflict()
    board.receive(bytes(BOOTP(op=2, xid=0, chaddr=MAC) / DHCP(options=[("message-type", NAK)])))
    board.wait(100)
    assert board.addresses == LEASED and board.sent == []
    assert [sent[1:] for sent in board.discover()] == [answer(discovery.Kind.STATIC)]


def test_only_a_whole_query_is_answered_and_with_no_more_bytes():
    board, query = Board(LEASED), discovery.QUERY
    others = [b"NACX" + query[4:], b"NACR\2" + query[5:], answer(discovery.Kind.DHCP)[-1]]
    for wrong in [*others, *(query[:length] for length in range(len(query)))]:
        assert board.discover(wrong) == []
    for right in (query, query + bytes(1400)):
        assert [len(sent.payload) for sent in board.discover(right)] == [len(query)]
