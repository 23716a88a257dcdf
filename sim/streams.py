"""cocotb drivers for the two ends of an ``amaranth.lib.stream``."""

import random
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cocotb
from cocotb.triggers import Event, RisingEdge

from sim.payload import Description, pack, unpack


@dataclass(frozen=True)
class StreamPins:
    """A stream's handles in the simulator. ``valid`` or ``ready`` is None where it is tied high."""

    name: str
    clock: Any
    reset: Any
    valid: Any
    ready: Any
    payload: Any
    shape: Description

    def is_high(self, member: str) -> bool:
        handle = getattr(self, member)
        return handle is None or bool(self.read(member))

    def read(self, member: str) -> int:
        handle = getattr(self, member)
        bits = "0" if handle is None else str(handle.value)
        assert not bits.strip("01"), f"{self.name}.{member} is undefined: {bits}"
        return int(bits, 2)


class _Driver:
    """What both ends share: a count of cycles, and waiting that gives up on a stuck stream."""

    def __init__(self, pins: StreamPins, patience: int) -> None:
        self.pins = pins
        self.patience = patience
        #: The cycle, counted from the driver's creation, of each transfer so far.
        self.transfers: list[int] = []
        self._cycle = 0
        self._random = random.Random(random.getrandbits(64))
        self._edge = RisingEdge(pins.clock)
        self._moved = Event()
        self._waiting_since: int | None = None

    def _tick(self, transfer: bool) -> None:
        self._cycle += 1
        if transfer:
            self.transfers.append(self._cycle)
            self._waiting_since = None
            self._moved.set()
        elif self._waiting_since is not None:
            waited = self._cycle - self._waiting_since
            assert waited < self.patience, (
                f"{self.pins.name} has not moved for {waited} cycles, "
                f"after {len(self.transfers)} transfers"
            )

    async def _next_transfer(self) -> None:
        self._waiting_since = self._cycle
        self._moved.clear()
        try:
            await self._moved.wait()
        finally:
            self._waiting_since = None


class Source(_Driver):
    """Feeds a component's input. Before each beat it idles with probability ``gaps`` a cycle.

    While ``valid`` is low the payload is random, which shows up a receiver that looks at it.
    """

    def __init__(self, pins: StreamPins, gaps: float, patience: int) -> None:
        super().__init__(pins, patience)
        if gaps and pins.valid is None:
            raise ValueError(f"{pins.name} is always valid, so it can have no gaps")
        self.gaps = gaps
        self._beats: deque[int] = deque()
        cocotb.start_soon(self._run())

    def send(self, payloads: Iterable[Any]) -> None:
        """Queues beats: integers, dicts for structs (absent fields are 0) or lists for arrays."""
        self._beats.extend(pack(self.pins.shape, payload) for payload in payloads)

    def send_packet(self, packet: Iterable[int], **fields: Any) -> None:
        """Queues a beat for each item of ``packet``, as ``data``, with ``last`` on the last."""
        *body, end = packet
        self.send({"data": item, **fields} for item in body)
        self.send([{"data": end, "last": 1, **fields}])

    async def drain(self) -> None:
        """Waits until the component has taken all that was queued."""
        while self._beats:
            await self._next_transfer()

    async def _run(self) -> None:
        pins, offered = self.pins, False
        while True:
            await self._edge
            transfer = offered and pins.is_high("ready") and not pins.is_high("reset")
            self._tick(transfer)
            if transfer:
                self._beats.popleft()
            elif offered:
                continue
            offered = bool(self._beats) and self._random.random() >= self.gaps
            if pins.valid is not None:
                pins.valid.value = int(offered)
            if pins.payload is not None:
                noise = self._random.getrandbits(pins.shape["width"])
                pins.payload.value = self._beats[0] if offered else noise


class Sink(_Driver):
    """Takes a component's output, holding ``ready`` low with probability ``stalls`` a cycle.

    It fails the test if an offered beat is withdrawn or changes before it is taken. With
    ``waits_for_valid`` it is never ready before ``valid``, which a sender has to allow.
    """

    def __init__(
        self, pins: StreamPins, stalls: float, waits_for_valid: bool, patience: int
    ) -> None:
        super().__init__(pins, patience)
        if (stalls or waits_for_valid) and pins.ready is None:
            raise ValueError(f"{pins.name} is always ready, so it cannot stall")
        self.stalls = stalls
        self.waits_for_valid = waits_for_valid
        self._beats: deque[int] = deque()
        cocotb.start_soon(self._run())

    async def receive(self, count: int) -> list[Any]:
        """The next ``count`` payloads, in the form that :meth:`Source.send` takes."""
        while len(self._beats) < count:
            await self._next_transfer()
        return [unpack(self.pins.shape, self._beats.popleft()) for _ in range(count)]

    async def receive_beats(self) -> list[Any]:
        """The payloads up to and with the next that has ``last`` set."""
        beats = await self.receive(1)
        while not beats[-1]["last"]:
            beats += await self.receive(1)
        return beats

    async def receive_packet(self) -> bytes:
        """The ``data`` of the next packet of bytes."""
        return bytes(beat["data"] for beat in await self.receive_beats())

    async def expect_nothing(self, cycles: int = 50) -> None:
        """Fails if a beat is unread, or arrives in the next ``cycles``."""
        for _ in range(cycles):
            await self._edge
        assert not self._beats, (
            f"{self.pins.name} gave {len(self._beats)} beats too many, "
            f"first {unpack(self.pins.shape, self._beats[0])}"
        )

    async def _run(self) -> None:
        pins, held = self.pins, None
        ready = pins.is_high("ready")
        while True:
            await self._edge
            in_reset = pins.is_high("reset")
            beat = pins.read("payload") if not in_reset and pins.is_high("valid") else None
            if held is not None and not in_reset:
                assert beat is not None, f"{pins.name} lowered valid before its beat was taken"
                assert beat == held, f"{pins.name} changed its payload before it was taken"
            if beat is not None and ready:
                self._beats.append(beat)
            self._tick(beat is not None and ready)
            held = None if ready else beat
            if pins.ready is not None:
                may = held is not None or not self.waits_for_valid
                if ready != (may and self._random.random() >= self.stalls):
                    ready = not ready
                    pins.ready.value = int(ready)
