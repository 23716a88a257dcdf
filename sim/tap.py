"""Puts a board in front of Linux's own stack, on a TAP device in a namespace of its own."""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path

from hw.errors import NacreError

DEVICE = "nacre0"
_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_TUNSETIFF, _TAP_WITHOUT_PREFIX = 0x400454CA, 0x1002
_SET_FLAGS, _SET_ADDRESS, _SET_NETMASK = 0x8914, 0x8916, 0x891C
_UP = 1
_LONGEST_FRAME = 1 << 16


def _system_call(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _configure(descriptor: int, request: int, device: str, value: bytes) -> None:
    fcntl.ioctl(descriptor, request, struct.pack("16s24s", device.encode(), value))


def _sockaddr(address: IPv4Address) -> bytes:
    return struct.pack("HH4s", socket.AF_INET, 0, address.packed)


def namespace_of(pid: int) -> tuple[int, int]:
    """A process's id and its network namespace's, which together outlast a reuse of either."""
    return pid, os.stat(f"/proc/{pid}/ns/net").st_ino


def enter(namespace: tuple[int, int]) -> None:
    """Moves this process, which must have one thread, into a board's namespace."""
    pid, inode = namespace
    try:
        with open(f"/proc/{pid}/ns/user") as user, open(f"/proc/{pid}/ns/net") as network:
            if os.fstat(network.fileno()).st_ino != inode:
                raise FileNotFoundError
            if namespace_of(os.getpid())[1] != inode:
                _system_call("setns", user.fileno(), _NEW_USER)
                _system_call("setns", network.fileno(), _NEW_NETWORK)
    except FileNotFoundError as error:
        raise NacreError("the virtual board has stopped") from error
    except OSError as error:
        raise NacreError(f"cannot enter the board's namespace: {error.strerror}") from error


class Tap:
    """Moves this process, which must have one thread, into a network with only the board on it."""

    def __init__(self, board: IPv4Interface, gateway: IPv4Address, port: int) -> None:
        self.host, self.port = str(board.ip), port
        user, group = os.geteuid(), os.getegid()
        try:
            _system_call("unshare", _NEW_USER | _NEW_NETWORK)
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"0 {user} 1")
            Path("/proc/self/gid_map").write_text(f"0 {group} 1")
            self._device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
            _configure(self._device, _TUNSETIFF, DEVICE, struct.pack("H", _TAP_WITHOUT_PREFIX))
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
                _configure(control.fileno(), _SET_ADDRESS, DEVICE, _sockaddr(gateway))
                _configure(control.fileno(), _SET_NETMASK, DEVICE, _sockaddr(board.netmask))
                for device in ("lo", DEVICE):
                    _configure(control.fileno(), _SET_FLAGS, device, struct.pack("H", _UP))
        except OSError as error:
            raise NacreError(
                f"cannot make a TAP device in a namespace: {error.strerror}. It needs /dev/net/tun "
                "and unprivileged user namespaces (try `unshare -Urn true`); localhost does not"
            ) from error

    def fileno(self) -> int:
        return self._device

    def read(self) -> bytes | None:
        """The next frame for the board, if there is one."""
        try:
            return os.read(self._device, _LONGEST_FRAME)
        except BlockingIOError:
            return None

    def write(self, frame: bytes) -> None:
        """Takes a frame from the board. It is lost if the user has set the device down."""
        with contextlib.suppress(OSError):
            os.write(self._device, frame)
