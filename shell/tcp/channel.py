"""One user's buffers."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hw.fifo import BANK_BYTES
from hw.pipeline import Pipeline
from hw.stream import BYTE_BEAT
from shell.tcp.memory import Memory, Prefetch
from shell.tcp.pages import ADDRESS_BITS, PageWriter
from shell.tcp.ports import CHANNEL
from shell.tcp.sizing import Share

#: A packet goes into the ring as ``start``, its ``payload``, and then its tag with ``commit``.
#: With no ``commit``, the next ``start`` takes its place.
ARRIVAL = StructLayout({"start": 1, "payload": 1, "commit": 1, "beat": BYTE_BEAT.size})


class Channel(wiring.Component):
    """The ring from which a user receives, and the pages from which it sends.

    ``fetched`` is where the ring's unread bytes begin. ``overflow`` tells that the packet now
    arriving has run into them, and was cut there. While ``reading``, ``read_data`` follows
    ``read_address`` in the pages by ``Memory.LATENCY``. ``clear`` drops what has not been taken.

    Where ring and pages share a block RAM, the user waits for the network. It then also waits
    while bytes are ``promised`` to the outlet: a false acknowledgment may have freed their page,
    and what is written there next is not for that peer.
    """

    user: Any
    arrival: Any
    overflow: Signal
    fetched: Signal
    reading: Signal
    promised: Signal
    read_address: Signal
    read_data: Signal
    clear: Signal
    idle: Signal

    def __init__(self, share: Share, records: list[int]) -> None:
        self.share = share
        self.writer = PageWriter(max(share.send_bytes, BANK_BYTES), records)
        super().__init__(
            {
                "user": Out(CHANNEL),
                "arrival": In(ARRIVAL),
                "fetched": Out(range(share.ring_bytes)),
                "read_address": In(ADDRESS_BITS),
                "read_data": Out(8),
                **dict.fromkeys(("reading", "promised", "clear"), In(1)),
                **dict.fromkeys(("overflow", "idle"), Out(1)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        share, arrival = self.share, self.arrival
        m.submodules.writer = writer = self.writer
        m.submodules.queue = queue = Prefetch(Memory.LATENCY)
        m.submodules.ring = ring = Memory(max(share.ring_bytes, BANK_BYTES), BYTE_BEAT.size)
        wiring.connect(m, wiring.flipped(self.user.send), writer.i)

        head, committed = (Signal.like(self.fetched, name=name) for name in ("head", "committed"))
        address = Mux(arrival.payload, head, committed)
        with m.If(arrival.start | arrival.payload):
            m.d.sync += head.eq(address + 1)
        collides = head == self.fetched
        m.d.sync += self.overflow.eq(~arrival.start & (self.overflow | arrival.payload & collides))
        write = Pipeline(m, commit=arrival.commit, beat=arrival.beat)
        write.step(address=address, wanted=arrival.payload)
        storing = write.commit | write.wanted & ~self.overflow
        with m.If(write.commit):
            m.d.sync += committed.eq(head)

        waiting = self.fetched != committed
        m.d.comb += [
            queue.issue.eq(waiting & queue.room & ~(self.reading & share.shared)),
            queue.beat.eq(ring.read_data),
            queue.o.ready.eq(self.user.received.ready | self.clear),
            self.user.received.valid.eq(queue.o.valid & ~self.clear),
            self.user.received.payload.eq(queue.o.payload),
            writer.flush.eq(self.clear),
        ]
        with m.If(queue.issue):
            m.d.sync += self.fetched.eq(self.fetched + 1)
        busy = Signal(3)  # A packet is seen in turn by each of these, with delays between them.
        m.d.sync += busy.eq(Cat(arrival.commit | waiting | ~queue.empty | ~writer.idle, busy))
        m.d.comb += self.idle.eq(~busy.any())

        sent = self.user.send.p.data
        if share.shared:
            half = len(head)
            pages = ring
            m.d.comb += [
                writer.pause.eq(arrival.payload | arrival.commit | self.promised),
                *ring.write(
                    Mux(storing, Cat(write.address, 1), writer.address[:half]),
                    Cat(Mux(storing, write.beat[:8], sent), write.beat[8]),
                    storing | writer.write,
                ),
                ring.read_address.eq(
                    Mux(self.reading, self.read_address[:half], Cat(self.fetched, 1))
                ),
            ]
        else:
            m.submodules.pages = pages = Memory(share.send_bytes, 8)
            m.d.comb += [
                *ring.write(write.address, write.beat, storing),
                ring.read_address.eq(self.fetched),
                *pages.write(writer.address, sent, writer.write),
                pages.read_address.eq(self.read_address),
            ]
        m.d.comb += self.read_data.eq(pages.read_data)
        return m
