"""Puts a board's UDP port on localhost, through libslirp."""

import ctypes
import socket
from ctypes import CFUNCTYPE, POINTER, c_bool, c_int, c_int64, c_size_t, c_uint32, c_void_p
from ipaddress import IPv4Address, IPv4Interface

from hw.errors import NacreError

LOCALHOST = IPv4Address("127.0.0.1")
_POLL_IN = 1
_RECEIVE_BUFFER_BYTES = 4 << 20
# Offsets in a frame whose IPv4 header has no options.
_ETHERTYPE, _VERSION, _FRAGMENT, _PROTOCOL = slice(12, 14), 14, slice(20, 22), 23
_SOURCE, _DESTINATION = slice(26, 30), slice(30, 34)
_SOURCE_PORT, _DESTINATION_PORT = slice(34, 36), slice(36, 38)
_UDP_PAYLOAD = 42
_ARP, _IPV4 = b"\x08\x06", b"\x08\x00"

_SendPacket = CFUNCTYPE(ctypes.c_ssize_t, c_void_p, c_size_t, c_void_p)
_Clock = CFUNCTYPE(c_int64, c_void_p)
_Ignored = CFUNCTYPE(c_void_p)
_AddPoll = CFUNCTYPE(c_int, c_int, c_int, c_void_p)
_GetEvents = CFUNCTYPE(c_int, c_int, c_void_p)


class _Config(ctypes.Structure):
    """Version 1 of ``SlirpConfig``; what is left at zero is off."""

    _fields_ = (
        ("version", c_uint32),
        ("restricted", c_int),
        ("in_enabled", c_bool),
        *((name, c_uint32) for name in ("vnetwork", "vnetmask", "vhost")),
        ("unused", c_uint32 * 64),
    )


class _Callbacks(ctypes.Structure):
    """``SlirpCb``. Timers serve only IPv6, and polling needs no registration."""

    _fields_ = (
        ("send_packet", _SendPacket),
        ("guest_error", _Ignored),
        ("clock_get_ns", _Clock),
        ("timers_and_polling", _Ignored * 6),
    )


def _in_addr(address: IPv4Address) -> int:
    return socket.htonl(int(address))


def _udp_ends(frame: bytes) -> tuple[bytes, bytes] | None:
    """The source and destination, each an address and port, of a whole and plain UDP datagram."""
    if (
        len(frame) < _UDP_PAYLOAD
        or (frame[_ETHERTYPE], frame[_VERSION], frame[_PROTOCOL])
        != (_IPV4, 0x45, socket.IPPROTO_UDP)
        or int.from_bytes(frame[_FRAGMENT]) & 0x3FFF
    ):
        return None
    return frame[_SOURCE] + frame[_SOURCE_PORT], frame[_DESTINATION] + frame[_DESTINATION_PORT]


class Slirp:
    """A network on which the board can reach only those who have written to it from localhost.

    libslirp's own restricted mode drops even the replies to forwarded UDP. So it is left off, and
    libslirp is given nothing from the board but ARP and such replies.
    """

    host = str(LOCALHOST)

    def __init__(self, library: str, board: IPv4Interface, gateway: IPv4Address, port: int) -> None:
        self._library = slirp = ctypes.CDLL(library)
        slirp.slirp_new.restype = c_void_p
        slirp.slirp_input.argtypes = [c_void_p, ctypes.c_char_p, c_int]
        slirp.slirp_add_hostfwd.argtypes = [c_void_p, c_int, c_uint32, c_int, c_uint32, c_int]
        slirp.slirp_pollfds_fill.argtypes = [c_void_p, POINTER(c_uint32), _AddPoll, c_void_p]
        slirp.slirp_pollfds_poll.argtypes = [c_void_p, c_int, _GetEvents, c_void_p]
        self._frames: list[bytes] = []
        self._allowed: set[tuple[bytes, bytes]] = set()
        self._gateway = gateway.packed
        self._descriptors: list[int] = []
        self._add_poll = _AddPoll(self._on_poll)
        self._get_events = _GetEvents(lambda index, _: _POLL_IN if self._readable() else 0)
        ignored = _Ignored(lambda: None)
        # Its clock stands still, or it would give up on a slow board's answer to ARP.
        self._callbacks = _Callbacks(
            _SendPacket(self._on_packet), ignored, _Clock(lambda _: 0), (ignored,) * 6
        )
        addresses = map(_in_addr, (board.network.network_address, board.netmask, gateway))
        config = _Config(1, False, True, *addresses)
        self._slirp = slirp.slirp_new(ctypes.byref(config), ctypes.byref(self._callbacks), None)
        if slirp.slirp_add_hostfwd(
            self._slirp, 1, _in_addr(LOCALHOST), 0, _in_addr(board.ip), port
        ):
            raise NacreError(f"cannot open a UDP port on {LOCALHOST}: is the loopback device up?")
        self._fill()
        self._socket = socket.fromfd(self._descriptors[0], socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        # libslirp allows reuse, with which another user could bind the port and read the key.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        self.port: int = self._socket.getsockname()[1]

    def fileno(self) -> int:
        return self._socket.fileno()

    def read(self) -> bytes | None:
        """The next frame for the board, if there is one."""
        if not self._frames and self._readable():
            self._poll()
        return self._frames.pop(0) if self._frames else None

    def write(self, frame: bytes) -> None:
        """Takes a frame from the board."""
        if frame[_ETHERTYPE] == _ARP or _udp_ends(frame) in self._allowed:
            self._library.slirp_input(self._slirp, frame, len(frame))
        if frame[_ETHERTYPE] == _ARP:
            self._poll()  # Frees the datagrams that have waited for the board's address.

    def _poll(self) -> None:
        self._fill()
        self._library.slirp_pollfds_poll(self._slirp, 0, self._get_events, None)

    def _readable(self) -> bool:
        try:
            self._socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        return True

    def _fill(self) -> None:
        self._descriptors.clear()
        self._library.slirp_pollfds_fill(self._slirp, c_uint32(0), self._add_poll, None)

    def _on_poll(self, descriptor: int, _events: int, _opaque: int) -> int:
        self._descriptors.append(descriptor)
        return len(self._descriptors) - 1

    def _on_packet(self, buffer: int, size: int, _opaque: int) -> int:
        frame = ctypes.string_at(buffer, size)
        if (ends := _udp_ends(frame)) and frame[_SOURCE] == self._gateway:
            self._allowed.add((ends[1], ends[0]))
        self._frames.append(frame)
        return size
