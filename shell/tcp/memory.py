"""The pool's block RAM, and the queue that lets a stream read it with no stall."""

from typing import Any

from amaranth import Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from hw.cells.ram import Ram
from hw.fifo import BANK_BYTES, lut_ram
from hw.logic import one_of
from hw.pipeline import Pipeline, registered
from hw.stream import BYTE_BEAT, packet_stream

_QUEUE_BITS = 4


class Memory(wiring.Component):
    """Whole block RAMs with a register on every side. A write lands in time for the next read."""

    LATENCY = Ram.LATENCY + 2

    write_enable: Signal
    write_address: Signal
    write_data: Signal
    read_address: Signal
    read_data: Signal

    def __init__(self, size: int, width: int) -> None:
        self.size, self.width = size, width
        addresses = dict.fromkeys(("write_address", "read_address"), In(range(size)))
        data = {"write_data": In(width), "read_data": Out(width)}
        super().__init__({"write_enable": In(1), **addresses, **data})

    def write(self, address: Any, data: Any, enable: Any) -> list[Any]:
        """The statements that drive the write port."""
        return [
            self.write_address.eq(address),
            self.write_data.eq(data),
            self.write_enable.eq(enable),
        ]

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        bits = exact_log2(BANK_BYTES)
        address, data = registered(m, self.write_address), registered(m, self.write_data)
        read = Pipeline(m, address=self.read_address)
        read.step()
        banks = [Ram(self.width, bits) for _ in range(self.size // BANK_BYTES)]
        for n, bank in enumerate(banks):
            m.submodules[f"bank_{n}"] = bank
            enable = registered(m, self.write_enable & (self.write_address[bits:] == n), "enable")
            m.d.comb += [*bank.write(address, data, enable), bank.read_address.eq(read.address)]
        read.put(bank=read.address[bits:])
        read.skip(Ram.LATENCY - 1)
        read.step(chosen=1 << read.bank)
        read.step(word=one_of((read.chosen[n], bank.read_data) for n, bank in enumerate(banks)))
        m.d.comb += self.read_data.eq(read.word)
        return m


class Prefetch(wiring.Component):
    """Queues the ``beat`` that comes ``latency`` cycles after each ``issue``, which needs ``room``.

    Latency 2 from ``beat``; one byte a cycle.
    """

    issue: Signal
    beat: Signal
    room: Signal
    empty: Signal
    o: Any

    def __init__(self, latency: int) -> None:
        self.latency = latency
        flags = {"issue": In(1), "room": Out(1), "empty": Out(1)}
        super().__init__({**flags, "beat": In(BYTE_BEAT.size), "o": Out(packet_stream())})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.queue = queue = lut_ram(BYTE_BEAT.size, _QUEUE_BITS)
        put, get = queue.write_port(), queue.read_port(domain="comb")
        issued, taken = Signal(_QUEUE_BITS), Signal(_QUEUE_BITS)
        flight = Pipeline(m, issued=issued)
        flight.skip(self.latency)
        m.d.comb += [put.addr.eq(flight.issued), put.data.eq(self.beat), put.en.eq(1)]
        m.d.comb += get.addr.eq(taken)

        with m.If(self.issue):
            m.d.sync += issued.eq(issued + 1)
        quarter = (issued - taken)[_QUEUE_BITS - 2 : _QUEUE_BITS]
        m.d.sync += [self.room.eq(~quarter.all()), self.empty.eq((issued == taken) & ~self.o.valid)]
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += [self.o.payload.eq(get.data), self.o.valid.eq(taken != flight.issued)]
            with m.If(taken != flight.issued):
                m.d.sync += taken.eq(taken + 1)
        return m
