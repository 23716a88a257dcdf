"""Tests of a frame's fields, made as its bytes go by."""

from collections.abc import Iterable
from typing import Any

from amaranth import Cat, Module, Signal, Value

from hw.format import Format
from hw.pipeline import registered
from shell.net import formats as net
from shell.net.formats import ARP, ETHERNET, IPV4, TCP

LENGTH_BITS = net.MAX_FRAME_BYTES.bit_length()
_STARTS = {ETHERNET: 0, ARP: net.NETWORK_START, IPV4: net.NETWORK_START}


def place(header: Format, name: str) -> range:
    """The offsets of a field's bytes in a frame."""
    return header.span(name, _STARTS.get(header, net.TRANSPORT_START))


class Scanner:
    """Follows a frame through a window of its latest bytes, until ``clear``.

    Tests of the window are registered, so they belong to the stage after it. So do ``byte``,
    ``valid`` and the offsets. Through a gap everything but ``valid`` stands still.
    """

    def __init__(self, m: Module, frame: Any, clear: Value) -> None:
        self._m, self._clear = m, clear
        self.window = Signal(48, reset_less=True)
        #: The bytes after the Ethernet header, up to and with the window's latest.
        self.count = Signal(LENGTH_BITS, init=-net.NETWORK_START % (1 << LENGTH_BITS))
        seen = Signal(net.TRANSPORT_START + TCP.size + 1, init=1)  # one-hot
        with m.If(frame.valid):
            m.d.sync += self.window.eq(Cat(frame.data, self.window))
            m.d.sync += [seen.eq(seen << 1), self.count.eq(self.count + 1)]
        with m.If(clear):
            m.d.sync += [seen.eq(seen.init), self.count.eq(self.count.init)]
        self._latest = seen[1:]
        self._offset = Signal.like(self._latest, name="offset")
        m.d.sync += self._offset.eq(self._latest)
        with m.If(clear):
            m.d.sync += self._offset.eq(0)
        self.byte = self.test(self.window[:8])
        self.valid = self.test(registered(m, frame.valid))
        self._equals: dict[int, Value] = {}

    def test(self, value: Any) -> Any:
        return registered(self._m, value, "test", src_loc_at=1)

    def at(self, offsets: Iterable[int]) -> Value:
        return Cat(self._offset[n] for n in offsets).any()

    def at_end(self, header: Format, name: str) -> Value:
        return self._offset[place(header, name)[-1]]

    def ever(self, condition: Any) -> Signal:
        """Whether ``condition`` has held in this frame."""
        flag = Signal(name="ever", src_loc_at=1)
        self._m.d.sync += flag.eq(~self._clear & (flag | condition))
        return flag

    def since(self, offset: int) -> Signal:
        """Whether the offset is ``offset`` or more."""
        return self.ever(self._latest[offset])

    def field(self, header: Format, name: str) -> Signal:
        """A field of at most six bytes, from when it has passed."""
        value = Signal(header.layout[name].width, name=name, reset_less=True)
        with self._m.If(self._latest[place(header, name)[-1]]):
            self._m.d.sync += value.eq(self.window)
        return value

    def equals(self, byte: int) -> Value:
        if byte not in self._equals:
            self._equals[byte] = self.test(self.window[:8] == byte)
        return self._equals[byte]

    def differs(self, header: Format, **values: int) -> Value:
        """Whether this byte belongs to one of the fields, and is not that of its value."""
        places: dict[int, list[int]] = {}
        for name, value in values.items():
            span = place(header, name)
            for offset, byte in zip(span, value.to_bytes(len(span)), strict=True):
                places.setdefault(byte, []).append(offset)
        return Cat(self.at(where) & ~self.equals(byte) for byte, where in places.items()).any()

    def has(self, header: Format, **values: int) -> Value:
        """Whether the fields have these values, as far as they have passed."""
        return ~self.ever(self.differs(header, **values))
