"""What Linux can tell about a board without its key, and without root."""

import select
import socket
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

_ECHO_REQUEST, _ECHO_REPLY = 8, 0
_ATF_COMPLETE = 2


@dataclass(frozen=True)
class Route:
    """How this computer reaches an address."""

    interface: str
    source: IPv4Address
    #: ``None`` if the address is on the interface's own link.
    gateway: IPv4Address | None


def _table(name: str) -> list[list[str]]:
    return [line.split() for line in Path("/proc/net", name).read_text().splitlines()[1:]]


def route(address: str) -> Route | None:
    """The route to ``address``, if there is one. Nothing is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((address, 9))
        except OSError:
            return None
        source = IPv4Address(probe.getsockname()[0])
    matches = []
    for interface, *row in _table("route"):
        target, gateway, mask = (
            IPv4Address(int(row[column], 16).to_bytes(4, sys.byteorder)) for column in (0, 1, 6)
        )
        if IPv4Address(address) in (network := IPv4Network(f"{target}/{mask}")):
            found = Route(interface, source, gateway if int(gateway) else None)
            matches.append((network.prefixlen, -int(row[5]), found))
    return max(matches, key=lambda match: match[:2])[2] if matches else None


def neighbour(address: str, interface: str) -> str | None:
    """The MAC address that last answered ARP for ``address`` on ``interface``."""
    for ip, _, flags, mac, _, device in _table("arp"):
        if (ip, device) == (address, interface) and int(flags, 16) & _ATF_COMPLETE:
            return mac
    return None


def interface_fact(interface: str, name: str) -> str | None:
    """An interface's ``carrier`` or ``speed``, if its driver tells."""
    with suppress(OSError):
        return Path("/sys/class/net", interface, name).read_text().strip()
    return None


def ping(address: str, sizes: list[int], timeout: float) -> int | None:
    """How many pings of ``sizes`` bytes come back whole, or ``None`` if this user may not ping.

    Gives up after three in a row have each gone unanswered for ``timeout``.
    """
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
        with suppress(PermissionError), socket.socket(socket.AF_INET, kind, 1) as icmp:
            answers: list[bool] = []
            while len(answers) < len(sizes) and answers[-3:] != [False] * 3:
                answers.append(_echo(icmp, address, len(answers), sizes[len(answers)], timeout))
            return sum(answers)
    return None


def _echo(icmp: socket.socket, address: str, sequence: int, size: int, timeout: float) -> bool:
    body = struct.pack(">H", sequence) + bytes((sequence + index) % 256 for index in range(size))
    # The ones' complement sum of 16-bit words is the number's remainder modulo 65,535 (RFC 1071).
    checksum = -int.from_bytes(bytes([_ECHO_REQUEST, 0]) + body + bytes(size % 2)) % 0xFFFF
    with suppress(OSError):
        icmp.connect((address, 0))
        icmp.send(struct.pack(">BxHxx", _ECHO_REQUEST, checksum) + body)
        while select.select([icmp], [], [], timeout)[0]:
            packet = icmp.recv(2048)
            if icmp.type == socket.SOCK_RAW:
                packet = packet[4 * (packet[0] & 15) :]
            if packet[0] == _ECHO_REPLY and packet[6:] == body:
                return True
    return False
