"""Finds boards on the links of this computer. docs/security.md says how far to trust an answer."""

import fcntl
import select
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address

from host import network
from hw.errors import NacreError
from hw.nodes import StoredNode
from shell.discovery import MAGIC, PACKET, PORT, QUERY, VERSION, Kind

LISTEN_SECONDS = 1.0
LOCATE_SECONDS = 4.0
#: More answers than this are a flood, not boards.
MOST_ANSWERS = 4096
_ROUND_SECONDS = 0.2
_KINDS = {Kind.STATIC: "static", Kind.DHCP: "DHCP", Kind.LINK_LOCAL: "link-local"}

_IP_PKTINFO, _PKTINFO = 8, struct.Struct("i8x")
_GET_FLAGS, _UP_AND_BROADCAST = 0x8913, 0x3


@dataclass(frozen=True)
class Answer:
    """What a board, or anything that poses as one, has said."""

    address: str
    mac: str
    #: How it came by its address: ``static``, ``DHCP`` or ``link-local``.
    kind: str
    #: This computer's interface on which the answer arrived.
    interface: str


class NotLocated(NacreError):
    """A board has not answered, or not so that it may be sent its key."""

    def __init__(self, node: StoredNode, cause: str, advice: str, silent: bool = False) -> None:
        super().__init__(f"cannot find the board {node.name}: {cause}; {advice}")
        self.cause, self.advice, self.silent = cause, advice, silent


def discover(seconds: float = LISTEN_SECONDS) -> list[Answer]:
    """The boards that answer within ``seconds``, by address. It takes no key, and sends none."""
    answers: set[Answer] = set()
    for heard in _rounds(seconds):
        answers = heard
    return sorted(answers, key=lambda answer: (IPv4Address(answer.address), answer.interface))


def locate(node: StoredNode, seconds: float = LOCATE_SECONDS) -> str:
    """The address of a stored board, if frames for that address go straight to the board's MAC.

    The query does not name the board, so only who has seen its link knows what to answer.
    """
    claims: set[Answer] = set()
    for heard in _rounds(seconds):
        if claims := {answer for answer in heard if answer.mac == node.mac}:
            break
    if not claims:
        advice = f"run nacre doctor, or behind a router give --node {node.name}@ADDRESS"
        raise NotLocated(
            node, f"nothing on this computer's links answers as {node.mac}", advice, True
        )
    addresses = sorted({claim.address for claim in claims})
    if len(addresses) > 1:
        cause = f"{' and '.join(addresses[:3])} each answer as {node.mac}"
        raise NotLocated(node, cause, "build for each board under a --name of its own")

    (address,) = addresses
    interfaces = sorted(claim.interface for claim in claims)
    route = network.route(address)
    if not route or route.gateway or route.interface not in interfaces:
        cause = f"it is at {address} on {interfaces[0]}, which has no address in that subnet"
        own = "169.254.0.1/16" if IPv4Address(address).is_link_local else "ADDRESS/BITS"
        raise NotLocated(node, cause, f"run sudo ip address add {own} dev {interfaces[0]}")
    if (mac := _resolve(address, route.interface, node.mac, seconds)) != node.mac:
        cause = f"an answer says {address}, but by ARP that is {mac or 'nobody'}, not {node.mac}"
        raise NotLocated(node, cause, "look for another device with that address")
    return address


def _resolve(address: str, interface: str, expected: str, seconds: float) -> str | None:
    deadline = time.monotonic() + seconds
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker, suppress(OSError):
        asker.sendto(QUERY, (address, PORT))  # Only to make the kernel ask by ARP.
    while (mac := network.neighbour(address, interface)) != expected:
        if time.monotonic() > deadline:
            break
        time.sleep(0.01)
    return mac


def _rounds(seconds: float) -> Iterator[set[Answer]]:
    """Asks on every link again and again, and after each round yields all that has been heard."""
    heard: set[Answer] = set()
    deadline = time.monotonic() + seconds
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
        asker.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        asker.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        asker.setblocking(False)
        poller = select.poll()
        poller.register(asker, select.POLLIN)
        links = _links(asker)
        while (start := time.monotonic()) < deadline:
            for index in links:
                way_out = [(socket.IPPROTO_IP, _IP_PKTINFO, _PKTINFO.pack(index))]
                with suppress(OSError):
                    asker.sendmsg([QUERY], way_out, 0, ("255.255.255.255", PORT))
            while (left := start + _ROUND_SECONDS - time.monotonic()) > 0:
                if poller.poll(1000 * left) and (answer := _receive(asker, links)):
                    heard.add(answer)
                if len(heard) > MOST_ANSWERS:
                    raise NacreError(f"more than {MOST_ANSWERS} boards answer: that is a flood")
            yield heard


def _links(control: socket.socket) -> dict[int, str]:
    links = {}
    for index, name in socket.if_nameindex():
        with suppress(OSError):
            answer = fcntl.ioctl(control, _GET_FLAGS, struct.pack("40s", name.encode()))
            if struct.unpack_from("H", answer, 16)[0] & _UP_AND_BROADCAST == _UP_AND_BROADCAST:
                links[index] = name
    return links


def _receive(asker: socket.socket, links: dict[int, str]) -> Answer | None:
    try:
        data, notes, _, (address, port) = asker.recvmsg(PACKET.size + 1, socket.CMSG_SPACE(12))
    except BlockingIOError:
        return None
    (index,) = _PKTINFO.unpack(notes[0][2])
    if len(data) != PACKET.size or port != PORT or index not in links:
        return None
    fields = PACKET.unpack(data)
    if not data.startswith(MAGIC) or fields["version"] != VERSION or fields["kind"] not in _KINDS:
        return None
    return Answer(address, fields["mac"].hex(":"), _KINDS[fields["kind"]], links[index])
