"""The network stack, from RGMII to UDP."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.stream import Merge, Route, packet_stream
from shell.net import formats as net
from shell.net.mac import LINK, MacReceiver, MacTransmitter
from shell.net.receive import VERDICTS, Receiver
from shell.net.transmit import Transmitter
from shell.timers import TICK_BITS

RGMII = {"rx_data": In(8), "rx_ctl": In(2), "tx_data": Out(8), "tx_ctl": Out(2)}
EVENTS = net.flags(*VERDICTS.members, "sent", "unresolved")


def join_rgmii(outer: Any, inner: Any) -> list[Any]:
    """The statements that bring a part's RGMII ports out to its parent's."""
    ends = [(getattr(outer, name), getattr(inner, name), RGMII[name].flow) for name in RGMII]
    return [part.eq(port) if flow == In else port.eq(part) for port, part, flow in ends]


class Stack(wiring.Component):
    """Answers ARP and ping, and passes UDP datagrams, each behind its envelope.

    ``events`` pulses one bit for each frame that is received, sent or dropped. The domains are
    ``sync``, at 125 MHz, and the PHY's ``eth_rx``. It holds line rate both ways.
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

    def __init__(self) -> None:
        super().__init__(
            {
                **RGMII,
                "addresses": In(net.ADDRESSES),
                "ticks": In(TICK_BITS),
                "received": Out(packet_stream()),
                "send": In(packet_stream()),
                "link": Out(LINK),
                "events": Out(EVENTS),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.mac_in = mac_in = MacReceiver()
        m.submodules.receiver = receiver = Receiver()
        m.submodules.route = route = Route(lambda protocol: protocol == net.PROTOCOL_UDP)
        m.submodules.merge = merge = Merge()
        m.submodules.transmitter = transmitter = Transmitter()
        m.submodules.mac_out = mac_out = MacTransmitter()

        wiring.connect(m, mac_in.o, receiver.i)
        wiring.connect(m, receiver.o, route.i)
        wiring.connect(m, receiver.learn, transmitter.learn)
        wiring.connect(m, route.chosen, wiring.flipped(self.received))
        wiring.connect(m, route.other, merge.a)  # ARP and echo requests are their own answers.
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
            self.link.eq(mac_in.link),
            self.events.eq(Cat(receiver.verdict, mac_out.sent, transmitter.unresolved)),
        ]
        return m
