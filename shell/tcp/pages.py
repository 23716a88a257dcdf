"""Fills pages with what a user sends."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.build import Platform
from amaranth.lib import stream, wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import In, Out

from hw.logic import one_of
from hw.stream import moves
from shell.tcp.ports import BEAT, CONNECTION_BITS
from shell.tcp.tables import lookup

ADDRESS_BITS = 15
#: Enough of an address to tell apart the bytes of one page.
OFFSET_BITS = 11
_PAGE_BITS = 5
#: An empty page: its first byte, whose it is, its last byte but one, and its number, never 0.
TICKET = StructLayout({"start": ADDRESS_BITS, "role": 1, "brink": OFFSET_BITS, "page": _PAGE_BITS})
#: A command, and the page that was filled up to ``stop`` before it, or 0.
REPORT = StructLayout({"page": _PAGE_BITS, "command": 2, "_": 1, "record": 8, "stop": OFFSET_BITS})


class PageWriter(wiring.Component):
    """Writes bytes into a page until it is full or a ``last`` or command comes, and reports it.

    It keeps a spare page and one report, so that it need not wait for the program between pages.
    ``offer`` gives it ``ticket`` while it is ``hungry``. ``pause`` keeps it from writing in the
    next cycle, and ``flush`` ends a page early. One byte a cycle, and a gap between pages.

    ``records`` has the program's record for each connection, and then one for any other number.
    """

    i: Any
    ticket: Any
    report: Any
    offer: Signal
    pause: Signal
    flush: Signal
    hungry: Signal
    idle: Signal
    write: Signal
    address: Signal

    def __init__(self, size: int, records: list[int]) -> None:
        self.records = records
        super().__init__(
            {
                "i": In(stream.Signature(BEAT)),
                "ticket": In(TICKET),
                **dict.fromkeys(("offer", "pause", "flush"), In(1)),
                "report": Out(stream.Signature(REPORT)),
                "hungry": Out(1, init=1),
                **dict.fromkeys(("idle", "write"), Out(1)),
                "address": Out(range(size)),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        spare, page = (Signal(TICKET, name=name, reset_less=True) for name in ("spare", "page"))
        connection = Signal(CONNECTION_BITS, reset_less=True)
        command = Signal(REPORT["command"].width)
        has_page, used, closing = (Signal(name=n) for n in ("has_page", "used", "closing"))
        beat, report = self.i.p, self.report

        with m.If(self.offer):
            m.d.sync += [spare.eq(self.ticket), self.hungry.eq(0)]
        with m.If(~has_page):
            m.d.sync += [page.eq(spare), self.address.eq(spare.start)]
            with m.If(~self.hungry):
                m.d.sync += [has_page.eq(1), self.hungry.eq(1)]
        with m.Elif(self.write):
            m.d.sync += [self.address.eq(self.address + 1), used.eq(1)]

        offset = self.address[:OFFSET_BITS]
        full = Signal()  # The next byte fills the page. Comparing then would miss timing.
        with m.If(self.write | ~has_page):
            m.d.sync += full.eq(has_page & (offset == page.brink))
        ending = moves(self.i) & (beat.last | beat.control | full) | self.flush & used
        # A command needs no page, or a connection that holds them all could not be aborted.
        able = has_page | self.i.valid & beat.control
        m.d.comb += self.write.eq(moves(self.i) & ~beat.control)
        m.d.sync += self.i.ready.eq(able & ~ending & ~closing & ~self.pause & ~self.flush)
        m.d.sync += self.idle.eq(~used & ~closing & ~report.valid & ~self.i.ready)
        with m.If(moves(self.i)):
            m.d.sync += [
                connection.eq(beat.connection),
                command.eq(Mux(beat.control, beat.data, 0)),
            ]
        with m.If(ending):
            m.d.sync += closing.eq(1)

        with m.If(report.ready):
            m.d.sync += report.valid.eq(0)
        with m.If(closing & ~report.valid):
            m.d.sync += [
                report.valid.eq(1),
                report.p.page.eq(Mux(used, page.page, 0)),
                report.p.command.eq(command),
                report.p.record.eq(lookup(connection, self._record)),
                report.p.stop.eq(offset),
                closing.eq(0),
                used.eq(0),
            ]
            with m.If(used):
                m.d.sync += has_page.eq(0)
        return m

    def _record(self, connection: int) -> int:
        return self.records[min(connection, len(self.records) - 1)]


def take_turns(m: Module, reports: list[Any], taker: Any) -> None:
    """Passes on the reports of each writer in turn, through a register."""
    turn = Signal(len(reports), init=1)
    waiting = (turn & Cat(report.valid for report in reports)).any()
    payloads = (report.payload for report in reports)
    m.d.sync += taker.payload.eq(one_of(zip(turn, payloads, strict=True)))
    m.d.sync += taker.valid.eq(waiting & ~taker.ready)
    with m.If(~waiting | taker.ready):
        m.d.sync += turn.eq(turn.rotate_left(1))
    m.d.comb += [report.ready.eq(taker.ready & turn[n]) for n, report in enumerate(reports)]
