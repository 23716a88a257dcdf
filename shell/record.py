"""The record: all that differs between two boards with the same design."""

import random
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import Out
from amaranth.utils import exact_log2

from hw.cells.ram import Ram
from hw.errors import NacreError
from hw.format import Field, Format

RECORD_VERSION = 1
RECORD = Format(
    Field("version", 1, "the record's version"),
    Field("mac", 6, "the board's MAC address"),
    Field("ip", 4, "its IPv4 address"),
    Field("netmask", 4, "its subnet's mask"),
    Field("gateway", 4, "the router to other subnets, or 0.0.0.0 for none"),
    Field("key", 16, "the tenant's key"),
)

ROM_BYTES = 2048
#: The ROM's contents as built. They are random, so that a tool can find them in a bitstream.
PLACEHOLDER = random.Random(RECORD_VERSION).randbytes(ROM_BYTES)


@dataclass(frozen=True)
class Record:
    """A board's addresses and key."""

    mac: bytes
    ip: IPv4Address
    netmask: IPv4Address
    gateway: IPv4Address
    key: bytes = field(repr=False)

    def __post_init__(self) -> None:
        for name in ("mac", "key"):
            if (size := len(getattr(self, name))) != RECORD.fields[name].size:
                raise NacreError(f"{name} must be {RECORD.fields[name].size} bytes, not {size}")
        if self.mac[0] & 1:
            raise NacreError(f"{self.mac.hex(':')} is a group's MAC address, not a board's")
        if int(self.gateway) and (int(self.gateway) ^ int(self.ip)) & int(self.netmask):
            raise NacreError(f"gateway {self.gateway} is outside {self.ip}/{self.netmask}")

    def pack(self) -> bytes:
        """The record's bytes. As one big-endian number they are the value of ``Shell.record``."""
        addresses = {name: int(getattr(self, name)) for name in ("ip", "netmask", "gateway")}
        if not addresses["gateway"]:
            addresses["netmask"] = 0  # With no router, every peer is looked for on the link.
        return RECORD.pack(**{**vars(self), **addresses}, version=RECORD_VERSION)

    def image(self) -> bytes:
        """What replaces ``PLACEHOLDER`` in a bitstream."""
        return self.pack().ljust(ROM_BYTES, b"\0")


class RecordRom(wiring.Component):
    """Holds the record in one block RAM, and shifts it out to ``record`` after reset.

    ``loaded`` rises after 37 cycles, sooner than any frame can arrive.
    """

    record: Any
    loaded: Signal

    def __init__(self, image: bytes = PLACEHOLDER) -> None:
        self.image = image
        super().__init__({"record": Out(RECORD.layout), "loaded": Out(1)})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.rom = rom = Ram(8, exact_log2(ROM_BYTES), self.image)
        address = Signal(range(RECORD.size + Ram.LATENCY + 1))
        m.d.comb += rom.read_address.eq(address)
        with m.If(~self.loaded):
            m.d.sync += [
                address.eq(address + 1),
                self.record.eq(Cat(rom.read_data, self.record)),
                self.loaded.eq(address == RECORD.size + Ram.LATENCY - 1),
            ]
        return m
