"""The shell: the network stack, the job protocol and the role's boundary, joined."""

from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, ResetSignal, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.counters import Counters
from hw.errors import NacreError
from hw.fifo import BANK_BYTES, MARGIN_BYTES
from hw.part import Part
from hw.stream import SkidBuffer
from shell.boundary import ROLE_SIDE, Boundary
from shell.jobs.server import JobServer
from shell.led import StatusLed
from shell.net.formats import ADDRESSES, MAC_FAULTS
from shell.net.stack import RGMII, Stack, join_rgmii
from shell.protocol import COUNTERS, DATAGRAM_BYTES, STATUS, Description
from shell.record import RECORD
from shell.role import BOUNDARY_VERSION, Role
from shell.timers import TICK_CYCLES, Prescaler

BUFFER_SIZES = [BANK_BYTES << n for n in range(5)]
MAX_DESCRIPTION_BYTES = DATAGRAM_BYTES - COUNTERS.size - STATUS.size
#: A chip with this many block RAMs can spare buffers that fill the link at a LAN's round trip.
_LARGE_PART_BRAM = 100


def _buffers(part: Part, stateless: bool) -> tuple[int, int]:
    if part.bram >= _LARGE_PART_BRAM:
        return (32768, BANK_BYTES) if stateless else (16384, 16384)
    return (8192, BANK_BYTES if stateless else 4096)


def most_block_rams(part: Part) -> int:
    """The block RAMs that a role has to leave for the shell and its record."""
    return 4 + max(sum(_buffers(part, stateless)) for stateless in (False, True)) // BANK_BYTES


def buffer_sizes(role: Role, part: Part) -> dict[str, int]:
    """The usual ``request_bytes`` and ``reply_bytes``. Only replies that are kept need room."""
    request_bytes, reply_bytes = _buffers(part, role.stateless)
    return {"request_bytes": request_bytes, "reply_bytes": reply_bytes}


class Shell(wiring.Component):
    """All of a design but its pins, clocks and role. ``role`` is read only to describe it.

    The domains are ``sync``, at 125 MHz, the PHY's ``eth_rx``, and ``role``. Only the first one's
    reset is used. It takes three block RAMs beside those of its two buffers.
    """

    rx_data: Signal
    rx_ctl: Signal
    tx_data: Signal
    tx_ctl: Signal
    record: Any
    request: Any
    reply: Any
    role_reset: Signal
    led: Signal
    tick: Signal

    def __init__(
        self,
        role: Role,
        *,
        board: str,
        clock_mhz: float,
        request_bytes: int = 8192,
        reply_bytes: int = BANK_BYTES,
        tick_cycles: int = TICK_CYCLES,
    ) -> None:
        for name, size in (("request_bytes", request_bytes), ("reply_bytes", reply_bytes)):
            if size not in BUFFER_SIZES:
                raise NacreError(f"{name} must be one of {BUFFER_SIZES}, not {size}")
        self.request_bytes, self.reply_bytes, self.tick_cycles = (
            request_bytes,
            reply_bytes,
            tick_cycles,
        )
        self.description = Description(
            board=board,
            role=role.name,
            parameters=role.parameters,
            clock_mhz=clock_mhz,
            stateless=role.stateless,
            request_bytes=request_bytes - MARGIN_BYTES,
            reply_bytes=reply_bytes - MARGIN_BYTES,
            boundary=BOUNDARY_VERSION,
        )
        if (size := len(self.description.encode())) > MAX_DESCRIPTION_BYTES:
            raise NacreError(
                f"the names and parameters of role and board take {size} bytes; "
                f"a board can report at most {MAX_DESCRIPTION_BYTES}"
            )
        super().__init__(
            {**RGMII, **ROLE_SIDE, "record": In(RECORD.layout), "led": Out(1), "tick": Out(1)}
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.prescaler = prescaler = Prescaler(self.tick_cycles)
        m.submodules.stack = stack = Stack()
        m.submodules.received = received = SkidBuffer()
        m.submodules.jobs = jobs = JobServer(
            self.request_bytes, self.reply_bytes, replay=not self.description.stateless
        )
        m.submodules.boundary = boundary = Boundary()
        m.submodules.counters = counters = Counters(len(COUNTERS.fields), self.description.encode())
        m.submodules.status = status = StatusLed()

        wiring.connect(m, stack.received, received.i)
        wiring.connect(m, received.o, jobs.received)
        wiring.connect(m, jobs.send, stack.send)
        wiring.connect(m, jobs.request, boundary.i)
        wiring.connect(m, boundary.o, jobs.reply)
        wiring.connect(m, boundary.request, wiring.flipped(self.request))
        wiring.connect(m, wiring.flipped(self.reply), boundary.reply)
        wiring.connect(m, counters.report, jobs.report)
        events = {
            name: view[name] for view in (stack.events, jobs.events) for name, _ in view.shape()
        }
        m.d.comb += [
            *join_rgmii(self, stack),
            *(stack.addresses[name].eq(self.record[name]) for name in ADDRESSES.members),
            stack.ticks.eq(prescaler.ticks),
            jobs.key.eq(self.record.key),
            boundary.restart.eq(jobs.restart),
            counters.events.eq(Cat(events[name] for name in COUNTERS.fields)),
            counters.start.eq(jobs.start_report),
            status.ticks.eq(prescaler.ticks),
            status.link.eq(stack.link),
            status.good_frame.eq(events["received"] | events["other_mac"] | events["other_ip"]),
            status.bad_frame.eq(
                Cat(events[name] for name in MAC_FAULTS if name != "oversize").any()
            ),
            self.role_reset.eq(boundary.role_reset),
            self.led.eq(status.led),
            self.tick.eq(prescaler.tick),
        ]
        return m


def attach(m: Module, shell: Shell, role: Role) -> None:
    """Adds both to ``m``. The role gets the domain ``role``'s clock, and ``role_reset``."""
    m.domains.tenant = ClockDomain(local=True)
    m.d.comb += ClockSignal("tenant").eq(ClockSignal("role"))
    m.d.comb += ResetSignal("tenant").eq(shell.role_reset)
    m.submodules.shell = shell
    m.submodules.role = DomainRenamer("tenant")(role)
    wiring.connect(m, shell.request, role.request)
    wiring.connect(m, role.reply, shell.reply)
