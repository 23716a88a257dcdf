"""The virtual board's process, which carries frames between the model and a network.

It reads its :class:`Settings` from standard input, answers with one line of JSON once it is up,
and runs until that input is closed or its parent is gone.
"""

import json
import os
import select
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface

from hw.errors import NacreError
from sim.model import Model
from sim.pcap import Pcap
from sim.slirp import Slirp
from sim.tap import Tap

BOARD = IPv4Interface("192.168.77.2/24")
GATEWAY = IPv4Address("192.168.77.1")

_SLICE_CYCLES = 512
# Longer than the shell stays silent about anything that it has to send.
SETTLE_CYCLES = 2560
# An idle board creeps on instead of stopping, so that whatever it may still do does happen.
_IDLE_CYCLES, _IDLE_SECONDS = 64, 0.05
# Past this, frames wait in the kernel's buffer and are dropped when it is full, as in a switch.
_LONGEST_BACKLOG = 4096


@dataclass(frozen=True)
class Settings:
    """What the process needs. The outputs are file descriptors that it has inherited."""

    library: str
    record: str
    clock_mhz: float
    port: int
    #: ``None`` asks for TAP.
    libslirp: str | None
    round_trip_cycles: int
    trace: int | None
    pcap: int | None
    parent: int
    report: int


def _serve(model: Model, network: Slirp | Tap, pcap: Pcap | None, settings: Settings) -> None:
    while os.getppid() == settings.parent:
        while model.backlog < _LONGEST_BACKLOG and (data := network.read()) is not None:
            frame = model.send(data, settings.round_trip_cycles)
            if pcap:
                pcap.add(frame)
        # Simulated time all but waits for the host, whose pauses would else count as the board's.
        idle = model.cycle >= model.active_until + SETTLE_CYCLES
        ready, _, _ = select.select([sys.stdin, network], [], [], _IDLE_SECONDS if idle else 0)
        if sys.stdin in ready:
            return
        for frame in model.run(_IDLE_CYCLES if idle else _SLICE_CYCLES):
            network.write(frame.data)
            if pcap:
                pcap.add(frame)
        if pcap:
            pcap.write_until(model.cycle)


def main() -> int:
    settings = Settings(**json.loads(sys.stdin.readline()))

    def report(**message: object) -> None:
        os.write(settings.report, json.dumps(message).encode() + b"\n")

    try:
        with ExitStack() as stack:
            # The namespace comes first: Verilator's library may start threads.
            if settings.libslirp is None:
                network = Tap(BOARD, GATEWAY, settings.port)
            else:
                network = Slirp(settings.libslirp, BOARD, GATEWAY, settings.port)
            trace = None if settings.trace is None else f"/dev/fd/{settings.trace}"
            record = bytes.fromhex(settings.record)
            model = stack.enter_context(Model(settings.library, record, settings.clock_mhz, trace))
            pcap = None
            if settings.pcap is not None:
                pcap = Pcap(stack.enter_context(open(settings.pcap, "wb")))
            report(host=network.host, port=network.port)
            _serve(model, network, pcap, settings)
    except (NacreError, OSError) as error:
        with suppress(BrokenPipeError):
            report(error=str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
