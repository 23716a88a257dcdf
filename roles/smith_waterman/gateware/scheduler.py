"""Which row each PE of a cluster gets next."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hw.cells.ram import Ram
from hw.pipeline import Pipeline
from roles.smith_waterman.formats import Limits
from roles.smith_waterman.gateware import layouts
from roles.smith_waterman.gateware.layouts import CONTEXTS, SEAT, TURNS


class Scheduler(wiring.Component):
    """Keeps each context's next sweep, and offers every PE one of its own on its turn.

    The PEs' books go round a loop of ``TURNS`` registers, so one piece of logic serves them all
    and nothing is indexed. A PE's book is in stage ``s`` when ``turn`` is its number plus ``s``.
    """

    #: The stage in which ``order`` is for a PE. ``accepted`` answers a cycle later.
    ORDER_STAGE = 2 + Ram.LATENCY
    #: The stage in which ``update`` and ``free`` are about a PE.
    UPDATE_STAGE = TURNS - 1

    turn: Signal
    update: Any
    order: Any
    accepted: Signal
    free: Any

    def __init__(self, limits: Limits, pes: int) -> None:
        self.pes = pes
        self.sweep = layouts.sweep(limits)
        update = {"valid": 1, "done": 1, "seat": SEAT, "sweep": self.sweep}
        order = {"valid": 1, "context": range(CONTEXTS), "sweep": self.sweep}
        super().__init__(
            {
                "turn": In(range(TURNS)),
                "update": In(StructLayout(update)),
                "order": Out(StructLayout(order)),
                "accepted": In(pes),
                "free": Out(StructLayout({"valid": 1, "seat": SEAT})),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.sweeps = sweeps = Ram(self.sweep, SEAT.size)
        m.d.comb += sweeps.write(self.update.seat, self.update.sweep, self.update.valid)

        occupied, ready = Signal(CONTEXTS), Signal(CONTEXTS)
        latest = Signal(range(CONTEXTS))
        book = Pipeline(m, pe=self.turn, occupied=occupied, ready=ready, latest=latest)

        # Round robin: a starved task would hold up all later results.
        rotated = Cat(ready, ready)[1:].bit_select(latest, CONTEXTS)
        choices = [(latest + 1 + n)[: len(latest)] for n in range(CONTEXTS)]
        book.step(context=_first(rotated, choices), any_ready=ready.any())
        m.d.comb += sweeps.read_address.eq(Cat(book.context, book.pe))
        book.skip(Ram.LATENCY)
        book.step(sweep=sweeps.read_data)
        assert book.stage == self.ORDER_STAGE
        m.d.comb += self.order.eq(Cat(book.any_ready, book.context, book.sweep))

        book.skip(1)
        book.step(accepted=self.accepted.any())
        book.step(
            ready=book.ready & ~Mux(book.accepted, _one_hot(book.context), 0),
            latest=Mux(book.accepted, book.context, book.latest),
            has_room=~book.occupied.all() & (book.pe < self.pes),
            room=_first(~book.occupied, list(range(CONTEXTS))),
        )

        assert book.stage == self.UPDATE_STAGE
        m.d.comb += self.free.eq(Cat(book.has_room, book.room[: len(latest)], book.pe))
        updated = Mux(self.update.valid, _one_hot(self.update.seat.context), 0)
        going_on = Mux(self.update.done, 0, updated)
        m.d.sync += [
            occupied.eq(book.occupied & ~updated | going_on),
            ready.eq(book.ready | going_on),
            latest.eq(book.latest),
        ]
        return m


def _one_hot(context: Any) -> Any:
    return Cat(context == n for n in range(CONTEXTS))


def _first(flags: Any, choices: list[Any]) -> Any:
    """The choice that goes with the lowest flag that is set."""
    chosen = choices[-1]
    for n in reversed(range(len(choices) - 1)):
        chosen = Mux(flags[n], choices[n], chosen)
    return chosen
