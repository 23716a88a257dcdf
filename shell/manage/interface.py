"""The board's IPv4 address, and the datagrams by which it gets one and is found."""

from hw.sequencer import Input, InStream, Output, OutStream, Ports, Variables, rotate_left, u32
from shell.discovery import Kind
from shell.manage.board import record
from shell.net.formats import BROADCAST, PROTOCOL_ARP
from shell.record import word_of

EVERYONE = 0xFFFF_FFFF
#: A beat is a byte and then ``last``. No real one is ``PAST_THE_END``.
LAST, PAST_THE_END = 0x100, 0x300


class Io(Ports):
    datagrams_in = InStream(9)
    #: A datagram has begun to arrive, and will not be withdrawn if it is taken at once.
    datagram_offered = Input(1)
    datagrams_out = OutStream(9)
    #: Has a beat once another host has claimed ``ip``.
    conflict = InStream(1)
    ip = Output(32)
    netmask = Output(32)
    gateway = Output(32)


class Interface(Variables):
    address: int = 0
    #: How the board came by it, or 0 while it is not to be given out.
    origin: int = Kind.QUERY
    read: int = 0
    #: The newest byte to send, kept back until it is known whether it is the last.
    held: int = 0


io = Io()
interface = Interface()


def configure(address: int, netmask: int, gateway: int) -> None:
    """With no router, every peer is looked for on the link."""
    io.ip.value = interface.address = address
    io.gateway.value = gateway
    io.netmask.value = gateway and netmask
    is_contested()  # That was about the old address.


def is_contested() -> bool:
    """Whether another host has claimed the address since the last call."""
    if not io.conflict.ready():
        return False
    io.conflict.get()
    return True


def mac_top() -> int:
    return record[word_of("mac")] & 0xFFFF


def mac_rest() -> int:
    return record[word_of("mac") + 1]


def take(count: int) -> int:
    """Reads ``count`` bytes, and gives the first four of them. Past the end it reads zeros."""
    value = 0
    for place in range(count):
        interface.read = PAST_THE_END if interface.read >= LAST else io.datagrams_in.get()
        if place < 4:
            value = u32(value << 8) | interface.read & 0xFF
    return value


def skip_the_rest() -> bool:
    """Whether all that was read was there. Other traffic waits until this is done."""
    if interface.read < LAST:
        while io.datagrams_in.get() < LAST:
            pass
        interface.read = LAST
    return interface.read != PAST_THE_END


def begin(protocol: int, peer: int, ports: int) -> None:
    interface.held = protocol
    put(peer)
    put(ports)


def put(word: int) -> None:
    for _ in range(4):
        io.datagrams_out.put(interface.held)
        word = rotate_left(word, 8)
        interface.held = word & 0xFF


def finish() -> None:
    io.datagrams_out.put(interface.held | LAST)


def ask_for_own_address(flags: int) -> None:
    """An ARP announcement or, with ``UNADDRESSED``, a probe. Another owner would answer."""
    begin(PROTOCOL_ARP | BROADCAST | flags, interface.address, 0)
    finish()
