"""The virtual board's process, which carries frames between the model and a network.

It speaks in lines of JSON. Given its :class:`Settings` on standard input, it reports its place on
the network. Given the record for that place, it reports once the board is up. Then it runs until
that input is closed or its parent is gone.
"""

import json
import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface
from itertools import islice

from hw.errors import NacreError
from sim.impairment import Impairment
from sim.info import HTTP_PORT
from sim.model import Model
from sim.pace import Pace
from sim.pcap import Pcap
from sim.slirp import Slirp
from sim.tap import Tap

BOARD = IPv4Interface("192.168.77.2/24")
GATEWAY = IPv4Address("192.168.77.1")

# Past this, frames wait in the kernel's buffer and are dropped when it is full, as in a switch.
_LONGEST_BACKLOG = 4096
_TICKS_TO_GET_AN_ADDRESS = 120_000


@dataclass(frozen=True)
class Settings:
    """What the process needs. The outputs are file descriptors that it has inherited."""

    library: str
    clock_mhz: float
    tick_cycles: int
    port: int
    #: ``None`` asks for TAP.
    libslirp: str | None
    #: The namespace of another board on TAP, whose link this one joins.
    join: tuple[int, int] | None
    dhcp: bool
    round_trip_cycles: int
    loss: float
    reordering: float
    trace: int | None
    pcap: int | None
    parent: int
    report: int


def _carry(
    model: Model, pace: Pace, network: Slirp | Tap, pcap: Pcap | None, settings: Settings
) -> Iterator[list[bytes]]:
    """Runs the board until it is told to stop, and yields what it sends in each step."""
    inward, outward = (Impairment(settings.loss, settings.reordering, seed) for seed in range(2))
    while os.getppid() == settings.parent:
        network.keep_time(pace.ticks)
        waiting = islice(iter(network.read, None), max(_LONGEST_BACKLOG - model.backlog, 0))
        for data in inward.carry(list(waiting), model.cycle):
            pace.notice(data)
            frame = model.send(data, settings.round_trip_cycles)
            if pcap:
                pcap.add(frame)

        seconds, cycles = pace.step()
        poller = select.poll()
        for descriptor, events in [(0, select.POLLIN), *(network.awaited() if seconds else ())]:
            poller.register(descriptor, events)
        start = time.monotonic()
        if 0 in dict(poller.poll(1000 * seconds)):
            return
        frames = model.run(cycles, pace.ticks_for(min(time.monotonic() - start, seconds), cycles))

        sent = [frame.data for frame in frames]
        for data in outward.carry(sent, model.cycle):
            pace.notice(data)
            network.write(data)
        if pcap:
            for frame in frames:
                pcap.add(frame)
            pcap.write_until(model.cycle)
        yield sent


def _await_address(model: Model, pace: Pace, steps: Iterator[list[bytes]]) -> str:
    """The address that a board gets by DHCP or takes for itself, which its ARP then announces."""
    pace.watch()
    for frames in steps:
        for frame in frames:
            if frame[12:14] == b"\x08\x06" and any(sender := frame[28:32]):
                return str(IPv4Address(sender))
        if pace.ticks > _TICKS_TO_GET_AN_ADDRESS:
            raise NacreError(f"it had no address after {model.cycle:,} cycles")
    sys.exit()  # It was told to stop.


def main() -> int:
    settings = Settings(**json.loads(sys.stdin.readline()))

    def report(**message: object) -> None:
        os.write(settings.report, json.dumps(message).encode() + b"\n")

    try:
        with ExitStack() as stack:
            # The namespace comes first: Verilator's library may start threads.
            if settings.libslirp is None:
                network = Tap(BOARD, GATEWAY, settings.join, link_local=settings.dhcp)
                address = {"host": str(BOARD.ip + network.place), "port": settings.port}
            else:
                network = Slirp(settings.libslirp, BOARD, GATEWAY, settings.port, HTTP_PORT)
                address = {"host": network.host, "port": network.port}
                address["http_port"] = network.tcp_port
            report(place=network.place)
            if not (record := bytes.fromhex(sys.stdin.readline())):
                return 0
            trace = None if settings.trace is None else f"/dev/fd/{settings.trace}"
            model = stack.enter_context(Model(settings.library, record, settings.clock_mhz, trace))
            pcap = None
            if settings.pcap is not None:
                pcap = Pcap(stack.enter_context(open(settings.pcap, "wb")))
            pace = Pace(model, settings.tick_cycles, settings.port)
            steps = _carry(model, pace, network, pcap, settings)
            if settings.dhcp:
                taken = _await_address(model, pace, steps)
                address |= {"host": taken} if settings.libslirp is None else {}
            report(**address)
            for _ in steps:
                pass
    except (NacreError, OSError) as error:
        with suppress(BrokenPipeError):
            report(error=str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
