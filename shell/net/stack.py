"""The network stack, from RGMII to UDP's datagrams and TCP's segments."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.stream import Merge, Route, SkidBuffer, packet_stream
from shell.net import formats as net
from shell.net.mac import LINK, MacReceiver, MacTransmitter
from shell.net.receive import VERDICTS, Receiver
from shell.net.transmit import Transmitter
from shell.timers import TICK_BITS

RGMII = {"rx_data": In(8), "rx_ctl": In(2), "tx_data": Out(8), "tx_ctl": Out(2)}
EVENTS = net.flags(*VERDICTS.members, "sent", "unresolved")
#: Each is set in the number of that protocol alone.
_UDP_BIT, _TCP_BIT = 4, 1


def join_rgmii(outer: Any, inner: Any) -> list[Any]:
    """The statements that bring a part's RGMII ports out to its parent's."""
    ends = [(getattr(outer, name), getattr(inner, name), RGMII[name].flow) for name in RGMII]
    return [part.eq(port) if flow == In else port.eq(part) for port, part, flow in ends]


class Stack(wiring.Component):
    """Answers ARP and ping, and passes UDP datagrams, each behind its envelope.

    ``events`` pulses one bit for each frame that is received, sent or dropped. The domains are
    ``sync``, at 125 MHz, and the PHY's ``eth_rx``. It holds line rate both ways.

    ``tcp`` adds ``segments_in`` and ``segments_out``. ``broadcast`` allows the flags of an
    envelope's ``protocol``, and makes ``conflict`` pulse when another host claims the address.
    """

    rx_data: Signal
    rx_ctl: Signal
    tx_data: Signal
    tx_ctl: Signal
    addresses: Any
    ticks: Signal
    received: Any
    send: Any
    link: Any
    events: Any
    conflict: Signal
    segments_in: Any
    segments_out: Any

    def __init__(self, *, tcp: bool = False, broadcast: bool = False) -> None:
        self.tcp, self.broadcast = tcp, broadcast
        segments = {"segments_in": Out(packet_stream()), "segments_out": In(packet_stream())}
        super().__init__(
            {
                **RGMII,
                "addresses": In(net.ADDRESSES),
                "ticks": In(TICK_BITS),
                "received": Out(packet_stream()),
                "send": In(packet_stream()),
                "link": Out(LINK),
                "events": Out(EVENTS),
                "conflict": Out(1),
                **(segments if tcp else {}),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.mac_in = mac_in = MacReceiver()
        m.submodules.receiver = receiver = Receiver(tcp=self.tcp, broadcast=self.broadcast)
        m.submodules.route = route = Route(lambda protocol: protocol[_UDP_BIT])
        m.submodules.merge = merge = Merge()
        m.submodules.transmitter = transmitter = Transmitter(tcp=self.tcp, broadcast=self.broadcast)
        m.submodules.mac_out = mac_out = MacTransmitter()

        wiring.connect(m, mac_in.o, receiver.i)
        wiring.connect(m, receiver.o, route.i)
        wiring.connect(m, receiver.learn, transmitter.learn)
        wiring.connect(m, route.chosen, wiring.flipped(self.received))
        # ARP and echo requests are their own answers.
        wiring.connect(m, self._divert_tcp(m, route.other) if self.tcp else route.other, merge.a)
        wiring.connect(m, wiring.flipped(self.send), merge.b)
        wiring.connect(m, merge.o, transmitter.i)
        wiring.connect(m, transmitter.o, mac_out.i)
        m.d.comb += [
            mac_in.rx_data.eq(self.rx_data),
            mac_in.rx_ctl.eq(self.rx_ctl),
            self.tx_data.eq(mac_out.tx_data),
            self.tx_ctl.eq(mac_out.tx_ctl),
            receiver.addresses.eq(self.addresses),
            transmitter.addresses.eq(self.addresses),
            transmitter.ticks.eq(self.ticks),
            self.conflict.eq(receiver.conflict),
            self.link.eq(mac_in.link),
            self.events.eq(Cat(receiver.verdict, mac_out.sent, transmitter.unresolved)),
        ]
        return m

    def _divert_tcp(self, m: Module, packets: Any) -> Any:
        """Takes the segments out of ``packets``, and puts in those that are to be sent."""
        m.submodules.arriving = arriving = SkidBuffer()
        m.submodules.segments = segments = Route(lambda protocol: protocol[_TCP_BIT])
        m.submodules.answers = answers = Merge()
        m.submodules.leaving = leaving = SkidBuffer()
        wiring.connect(m, packets, arriving.i)
        wiring.connect(m, arriving.o, segments.i)
        wiring.connect(m, segments.chosen, wiring.flipped(self.segments_in))
        wiring.connect(m, segments.other, answers.a)
        wiring.connect(m, wiring.flipped(self.segments_out), answers.b)
        wiring.connect(m, answers.o, leaving.i)
        return leaving.o
