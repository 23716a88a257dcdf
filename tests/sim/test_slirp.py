"""libslirp carries replies to those who wrote to the board, and nothing else."""

import socket
from ipaddress import IPv4Address

import pytest
from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP
from scapy.layers.l2 import ARP, Ether
from scapy.utils import checksum

from sim.process import BOARD, GATEWAY
from sim.slirp import Slirp
from sim.tools import libslirp

MAC, PORT = "02:00:00:00:00:02", 7


def listener(address="127.0.0.1", kind=socket.SOCK_DGRAM):
    made = socket.socket(socket.AF_INET, kind)
    made.bind((address, 0))
    made.setblocking(False)
    return made


def from_board(destination, payload, **ip):
    return bytes(
        Ether(src=MAC, dst=MAC) / IP(src=str(BOARD.ip), dst=str(destination), **ip) / payload
    )


@pytest.fixture
def network():
    """A network on which ``client`` has sent the board a datagram."""
    slirp = Slirp(libslirp(), BOARD, GATEWAY, PORT, PORT)
    with listener() as client:
        client.sendto(b"request", (slirp.host, slirp.port))
        assert Ether(slirp.read())[ARP].pdst == str(BOARD.ip)
        answer = ARP(op=2, hwsrc=MAC, psrc=str(BOARD.ip), hwdst=MAC, pdst=str(GATEWAY))
        slirp.write(bytes(Ether(src=MAC, dst=MAC) / answer))
        request = Ether(slirp.read())
        assert (request[IP].src, bytes(request[UDP].payload)) == (str(GATEWAY), b"request")
        yield slirp, client


def test_a_reply_reaches_the_client(network):
    slirp, client = network
    slirp.write(from_board(GATEWAY, UDP(sport=PORT, dport=client.getsockname()[1]) / b"reply"))
    assert client.recvfrom(100) == (b"reply", ("127.0.0.1", slirp.port))


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2"])
def test_the_board_cannot_reach_a_socket_that_never_wrote_to_it(network, address):
    slirp, _ = network
    destination = GATEWAY if address == "127.0.0.1" else IPv4Address(address)
    with listener(address) as udp, listener(address, socket.SOCK_STREAM) as tcp:
        tcp.listen()
        slirp.write(from_board(destination, UDP(sport=PORT, dport=udp.getsockname()[1]) / b"x"))
        slirp.write(from_board(destination, TCP(sport=PORT, dport=tcp.getsockname()[1])))
        for attempt in (lambda: udp.recv(100), tcp.accept):
            with pytest.raises(BlockingIOError):
                attempt()


def test_the_board_can_answer_a_connection_but_not_open_one_to_its_port(network):
    slirp, _ = network
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        client.connect((slirp.host, slirp.tcp_port))
        syn = Ether(slirp.read())[TCP]
        ports = {"sport": PORT, "dport": syn.sport}
        slirp.write(from_board(GATEWAY, TCP(**ports, flags="RA", ack=syn.seq + 1)))
        client.settimeout(10)
        assert client.recv(1) == b""
    with socket.create_server(("127.0.0.1", syn.sport)) as successor:
        successor.setblocking(False)
        slirp.write(from_board(GATEWAY, TCP(**ports, flags="S")))
        with pytest.raises(BlockingIOError):
            successor.accept()


def test_ip_options_cannot_pose_as_allowed_ports(network):
    slirp, client = network
    with listener() as other:
        ports = PORT.to_bytes(2) + client.getsockname()[1].to_bytes(2)
        datagram = UDP(sport=PORT, dport=other.getsockname()[1]) / b"x"
        frame = bytearray(from_board(GATEWAY, datagram, options=[IPOption_NOP()] * 4))
        frame[34:38], frame[24:26] = ports, b"\0\0"
        frame[24:26] = checksum(bytes(frame[14:38])).to_bytes(2)
        slirp.write(bytes(frame))
        with pytest.raises(BlockingIOError):
            other.recv(100)


def test_nobody_can_share_the_port(network):
    slirp, _ = network
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as rival:
        rival.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with pytest.raises(OSError, match="in use"):
            rival.bind((slirp.host, slirp.port))
