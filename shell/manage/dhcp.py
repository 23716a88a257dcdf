"""Keeps the board addressed, by its record, DHCP or a link-local address, and answers discovery."""

from hw.sequencer import Variables
from shell import discovery
from shell.manage import lease, link_local, ports
from shell.manage.api import Event
from shell.manage.board import note, record
from shell.manage.interface import (
    EVERYONE,
    begin,
    configure,
    finish,
    interface,
    io,
    is_contested,
    mac_rest,
    mac_top,
    put,
    skip_the_rest,
    take,
)
from shell.net.formats import BROADCAST, PROTOCOL_UDP
from shell.record import word_of

__all__ = ["address", "io", "poll", "start"]

_STATIC = word_of("ip")


class Link(Variables):
    was_up: int = 0


link = Link()


def address() -> int:
    """The board's IPv4 address, or 0."""
    return interface.address


def start() -> None:
    link.was_up = lease.lease.phase = 0
    if record[_STATIC]:
        configure(record[_STATIC], record[word_of("netmask")], record[word_of("gateway")])
        interface.origin = discovery.Kind.STATIC
        note(Event.ADDRESS_STATIC, interface.address)
    else:
        link_local.reset()
        _look_for_an_address()


def poll() -> None:
    """Does what is due, and handles at most one datagram."""
    if io.datagram_offered.value:
        _receive()
    if record[_STATIC]:
        return
    if ports.io.link_up.value != link.was_up:
        link.was_up ^= 1
        if link.was_up and lease.lease.phase >= lease.Phase.CHECKING:
            lease.confirm()
        elif link.was_up:
            _look_for_an_address()
    if is_contested() and interface.address:
        if lease.lease.phase < lease.Phase.CHECKING:
            link_local.give_way()
        elif lease.lease.phase == lease.Phase.CHECKING:
            lease.decline()
    lease.poll()
    link_local.poll()


def _look_for_an_address() -> None:
    link_local.start()
    lease.start(0)


def _receive() -> None:
    interface.read = 0
    take(5)
    both_ports = take(4)
    if both_ports & 0xFFFF == discovery.PORT:
        _answer(both_ports)
    elif both_ports == lease.SERVER_PORT << 16 | lease.CLIENT_PORT and not record[_STATIC]:
        lease.receive()
    skip_the_rest()


def _answer(both_ports: int) -> None:
    """The answer is no longer than the query, and never leaves the link."""
    if take(4) != int.from_bytes(discovery.MAGIC):
        return
    if take(8) >> 16 != discovery.VERSION << 8 | discovery.Kind.QUERY:
        return
    if skip_the_rest() and interface.origin:
        begin(PROTOCOL_UDP | BROADCAST, EVERYONE, both_ports)
        put(int.from_bytes(discovery.MAGIC))
        put(interface.origin << 16 | mac_top() | discovery.VERSION << 24)
        put(mac_rest())
        finish()
