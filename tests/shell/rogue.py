"""A role that misbehaves on request: write the number of a `Misdeed` to its register 0.

Until then, and after a reset, it takes nothing and says nothing. Its datagrams go to node 1.
"""

from enum import IntEnum

from amaranth import Array, Module, Mux, Signal

from hw.format import wire_bytes
from hw.stream import moves
from shell.role import Role
from shell.routing.formats import Order


class Misdeed(IntEnum):
    STALL = 0
    #: Datagrams of 256 bytes, for ever.
    FLOOD = 1
    #: Replies that nobody asked for.
    BABBLE = 2
    TRUNCATE = 3
    OVERLONG = 4
    #: Packets of three bytes on `tcp_out`, which end inside the header.
    SHORT = 5
    #: No misdeed: it stalls, but says that it is busy.
    BUSY = 6
    #: Nor is this: it connects to node 1's port 5, and sends back the news of that.
    CALL = 7


class Rogue(Role):
    name = "rogue"
    stateless = udp = tcp = self_contained = True
    register_count = 1

    def __init__(self) -> None:
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        misdeed = Signal(Misdeed)
        self.expose(m, [misdeed], writable=[0])
        sent = Signal(8)
        with m.If(moves(self.udp_out) | moves(self.tcp_out)):
            m.d.sync += sent.eq(sent + 1)
        m.d.comb += [
            self.udp_out.valid.eq(
                misdeed.matches(Misdeed.FLOOD, Misdeed.OVERLONG)
                | (misdeed == Misdeed.TRUNCATE) & (sent < 20)
            ),
            self.udp_out.p.data.eq(Mux(sent < 3, 1, sent)),
            self.udp_out.p.last.eq(sent.all() & (misdeed == Misdeed.FLOOD)),
            self.tcp_out.valid.eq(misdeed == Misdeed.SHORT),
            self.tcp_out.p.last.eq(sent == 2),
            self.reply.valid.eq(misdeed == Misdeed.BABBLE),
            self.reply.p.last.eq(1),
            self.busy.eq(misdeed == Misdeed.BUSY),
        ]
        with m.If(misdeed == Misdeed.CALL):
            self._call(m, sent)
        return m

    def _call(self, m, sent):
        news, heard = Signal(32), Signal()
        m.d.comb += self.tcp_in.ready.eq(~heard)
        with m.If(moves(self.tcp_in)):
            m.d.sync += [news.eq(news << 8 | self.tcp_in.p.data), heard.eq(self.tcp_in.p.last)]
        header = wire_bytes(news)
        script = [0, Order.CONNECT.value, 1, 5, header[0], Order.CLOSE.value, 0, 0, *header[1:]]
        m.d.comb += [
            self.tcp_out.valid.eq((sent < 4) | heard & (sent < len(script))),
            self.tcp_out.p.data.eq(Array(script)[sent]),
            self.tcp_out.p.last.eq(sent.matches(3, len(script) - 1)),
        ]
