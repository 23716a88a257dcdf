"""A UDP socket that moves many datagrams in one system call.

The calls are made through ``ctypes.PyDLL``, which keeps the interpreter's lock. They never block,
and a thread that gave the lock up for each datagram would wait up to 5 ms to get it back.
"""

import ctypes
import errno
import os
import socket

import numpy as np

BURST = 128
_SLOT_BYTES = 2048
#: What the kernel counts against a socket's buffer for one full datagram.
_CHARGED_BYTES = 2304
#: Errors that amount to a lost datagram, which the protocol mends.
_PASSING = {
    errno.EAGAIN,
    errno.EINTR,
    errno.ENOBUFS,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.ENETDOWN,
    errno.ENETUNREACH,
}

_IOVEC = np.dtype([("base", "P"), ("length", "P")])
_MSGHDR = np.dtype(
    [
        ("name", "P"),
        ("name_length", "I"),
        ("iov", "P"),
        ("iov_length", "P"),
        ("control", "P"),
        ("control_length", "P"),
        ("flags", "i"),
    ],
    align=True,
)
_MMSGHDR = np.dtype([("header", _MSGHDR), ("length", "I")], align=True)

_libc = ctypes.PyDLL(None, use_errno=True)


class _Slots:
    """Buffers for a burst of datagrams, and the ``mmsghdr`` array that points at them."""

    def __init__(self) -> None:
        buffers = np.zeros((BURST, _SLOT_BYTES), np.uint8)
        vectors, headers = np.zeros(BURST, _IOVEC), np.zeros(BURST, _MMSGHDR)
        vectors["base"] = buffers.ctypes.data + np.arange(BURST) * _SLOT_BYTES
        vectors["length"] = _SLOT_BYTES
        headers["header"]["iov"] = vectors.ctypes.data + np.arange(BURST) * _IOVEC.itemsize
        headers["header"]["iov_length"] = 1
        self.pointer = ctypes.c_void_p(headers.ctypes.data)
        self.buffers = [row.data for row in buffers]
        self.offered = vectors["length"].data
        self.filled = headers["length"].data


class Link:
    """Datagrams to and from one address. Raises ``ConnectionRefusedError`` if its port is shut."""

    def __init__(self, host: str, port: int) -> None:
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self.socket.connect((host, port))
        except OSError:
            self.socket.close()
            raise
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        #: How many datagrams can wait to be received.
        self.capacity = (
            self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // _CHARGED_BYTES
        )
        self._outgoing, self._incoming = _Slots(), _Slots()

    def send(self, datagrams: list[bytes]) -> None:
        slots = self._outgoing
        for start in range(0, len(datagrams), BURST):
            burst = datagrams[start : start + BURST]
            for index, datagram in enumerate(burst):
                slots.offered[index] = size = len(datagram)
                slots.buffers[index][:size] = datagram
            _checked(_libc.sendmmsg(self.socket.fileno(), slots.pointer, len(burst), 0))

    def receive(self) -> list[bytes]:
        """The datagrams that are waiting, up to ``BURST``."""
        slots = self._incoming
        count = _checked(_libc.recvmmsg(self.socket.fileno(), slots.pointer, BURST, 0, None))
        buffers, filled = slots.buffers, slots.filled
        return [buffers[index][: filled[index]].tobytes() for index in range(count)]

    def close(self) -> None:
        self.socket.close()


def _checked(count: int) -> int:
    if count < 0 and (code := ctypes.get_errno()) not in _PASSING:
        raise OSError(code, os.strerror(code))
    return max(count, 0)
