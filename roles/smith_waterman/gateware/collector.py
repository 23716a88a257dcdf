"""From results to replies."""

from typing import Any

from amaranth import Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.cells.carry import Chains
from hw.logic import one_of
from hw.slice import HalfRateSlice
from hw.stream import BYTE_BEAT, packet_stream
from roles.smith_waterman.gateware.layouts import TAG_BITS, receipt
from roles.smith_waterman.gateware.ring import Ring


class Collector(wiring.Component):
    """Joins the clusters' results in the order of their tasks. A byte every other cycle.

    Each cluster gives its own results in order, so it is enough to remember which took each task.
    """

    receipt: Any
    issued: Signal
    room: Signal
    drained: Signal
    i: Any
    o: Any

    def __init__(self, clusters: int) -> None:
        super().__init__(
            {
                "receipt": In(receipt(clusters)),
                "issued": In(1),
                "room": Out(1),
                "drained": Out(1),
                "i": In(packet_stream()).array(clusters),
                "o": Out(packet_stream()),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.receipts = receipts = Ring(self.receipt.shape(), TAG_BITS + 1)
        m.submodules.out = out = HalfRateSlice(BYTE_BEAT)
        wiring.connect(m, out.o, wiring.flipped(self.o))

        m.d.comb += receipts.ram.write(receipts.tail, self.receipt, self.issued)
        with m.If(self.issued):
            m.d.sync += receipts.tail.eq(Chains(m).add(receipts.tail, 1, len(receipts.tail)))
        m.d.comb += [self.room.eq(~receipts.full), self.drained.eq(receipts.empty)]

        oldest, offers = receipts.o, []
        for n, cluster in enumerate(self.i):
            # The clusters are far away: this halves the distance that a handshake has to cross.
            m.submodules[f"relay{n}"] = relay = HalfRateSlice(BYTE_BEAT)
            wiring.connect(m, wiring.flipped(cluster), relay.i)
            chosen = oldest.p.cluster[n]
            m.d.comb += relay.o.ready.eq(oldest.valid & chosen & out.i.ready)
            offers.append((chosen, relay.o))
        valid = one_of((chosen, offer.valid) for chosen, offer in offers)
        beat = BYTE_BEAT(one_of((chosen, offer.payload) for chosen, offer in offers))
        m.d.comb += [
            out.i.valid.eq(oldest.valid & valid),
            out.i.p.data.eq(beat.data),
            out.i.p.last.eq(beat.last & oldest.p.last),
            oldest.ready.eq(valid & out.i.ready & beat.last),
        ]
        return m
