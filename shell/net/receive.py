"""From frames to packets in envelopes, with every check of ARP, IPv4, ICMP, UDP and TCP."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.fifo import BANK_BYTES, PacketFifo
from hw.format import wire_bytes
from hw.pipeline import Pipeline
from hw.stream import packet_stream
from shell.net import formats as net
from shell.net.arp import NEIGHBOUR
from shell.net.checksum import Checksum
from shell.net.formats import ARP, ETHERNET, ICMP, IPV4, TCP, UDP
from shell.net.mac import FRAMES
from shell.net.scanner import LENGTH_BITS, Scanner, place

VERDICTS = net.flags("received", *net.MAC_FAULTS, *net.PACKET_FAULTS)
_MULTICAST_AND_ABOVE, _LOOPBACK = 0b111, 127
_FRAGMENT_BITS = 0x3FFF


class Receiver(wiring.Component):
    """Checks each frame, and passes on those for this board once they have proved whole.

    UDP datagrams, ICMP echo requests and ARP requests come out of ``o``, each behind an envelope.
    So do segments with ``tcp``, and datagrams for every host with ``broadcast``. ``verdict`` pulses
    one bit for each frame, and ``conflict`` for ARP from another host with this board's address.
    A frame may start 8 cycles after the ``end`` of the one before. Latency 13 from ``end``; one
    byte a cycle.
    """

    addresses: Any
    i: Any
    o: Any
    learn: Any
    verdict: Any
    conflict: Signal

    def __init__(self, *, tcp: bool = False, broadcast: bool = False) -> None:
        self.tcp, self.broadcast = tcp, broadcast
        inputs = {"addresses": In(net.ADDRESSES), "i": In(FRAMES)}
        events = {"learn": Out(NEIGHBOUR), "verdict": Out(VERDICTS), "conflict": Out(1)}
        super().__init__({**inputs, "o": Out(packet_stream()), **events})

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.buffer = buffer = PacketFifo(BANK_BYTES)
        wiring.connect(m, buffer.o, wiring.flipped(self.o))
        ending = Pipeline(m, end=self.i.end)
        ending.skip(Checksum.LATENCY + 2)
        scan = Scanner(m, self.i, clear=ending.end)

        ipv4 = scan.has(ETHERNET, ethertype=net.ETHERTYPE_IPV4)
        arp = scan.has(ETHERNET, ethertype=net.ETHERTYPE_ARP)
        asking = scan.has(ARP, operation=net.ARP_REQUEST)
        udp = scan.test(ipv4 & scan.has(IPV4, protocol=net.PROTOCOL_UDP))
        tcp = scan.test(ipv4 & scan.has(IPV4, protocol=net.PROTOCOL_TCP)) if self.tcp else Const(0)

        # Ethernet pads short frames, so the packet ends where IPv4's length says.
        length = scan.field(IPV4, "length")[:LENGTH_BITS]
        counted = scan.test(scan.count == length) & scan.since(net.PAYLOAD_START - 1)
        final = ipv4 & counted | arp & scan.at_end(ARP, "target_ip")
        ended = scan.ever(final)

        of_ipv4 = self._check_ipv4(m, scan, udp, tcp, length, ended)
        of_arp = self._check_arp(scan, asking)
        ours = scan.test(scan.window == self.addresses.mac)
        unicast = scan.ever(scan.at_end(ETHERNET, "destination") & ours)
        broadcast = scan.has(ETHERNET, destination=(1 << 48) - 1)
        ours = scan.test(scan.window[:32] == self.addresses.ip)
        target = ipv4 & scan.at_end(IPV4, "destination") | arp & scan.at_end(ARP, "target_ip")
        addressed, public = scan.ever(target & ours), Const(0)
        if self.broadcast:
            public = broadcast & udp
            addressed |= public & scan.has(IPV4, destination=(1 << 32) - 1)
            claimed = scan.ever(arp & scan.at_end(ARP, "sender_ip") & ours)
            sound = ~Cat(self.i.faults, of_arp).any()
            m.d.sync += self.conflict.eq(ending.end & scan.test(claimed & sound))
        faults = {name: ipv4 & fault for name, fault in of_ipv4.items()} | {
            "other_mac": ~unicast & ~(broadcast & ~ipv4) & ~public,
            "other_ethertype": ~ipv4 & ~arp,
            "bad_header": ipv4 & of_ipv4["bad_header"] | arp & of_arp,
            "other_ip": ~addressed,
            "overflow": scan.ever(buffer.i.valid & ~buffer.i.ready) & (ipv4 | asking),
        }
        ranked = scan.test(Cat(self.i.faults, *(faults[name] for name in net.PACKET_FAULTS)))
        first = Cat(ranked[n] & ~ranked[:n].any() for n in range(len(ranked)))
        m.d.sync += self.verdict.eq(0)
        with m.If(ending.end):
            m.d.sync += self.verdict.eq(Cat(~ranked.any(), first))

        # An envelope's bytes all occur in the frame, in the same order. What is ICMP's
        # identifier and sequence is TCP's sequence number, which follows the envelope.
        envelope = (
            ipv4 & scan.at([*place(IPV4, "protocol"), *place(IPV4, "source")])
            | arp & scan.at([place(ARP, "protocol")[-1], *place(ARP, "sender_ip")])
            | (udp | tcp) & scan.at([*place(UDP, "source"), *place(UDP, "destination")])
            | ~udp & scan.at([*place(ICMP, "identifier"), *place(ICMP, "sequence")])
        )
        in_payload = scan.ever(scan.at([net.PAYLOAD_START - 1])) & ~ended
        empty = udp & scan.test(length == IPV4.size + UDP.size)
        byte = scan.byte
        if self.broadcast:
            byte |= Mux(ipv4 & broadcast & scan.at(place(IPV4, "protocol")), net.BROADCAST, 0)
        if self.tcp:
            parts = wire_bytes(Cat(length, Const(0, 16 - LENGTH_BITS)))
            for offset, part in zip(place(TCP, "checksum"), parts, strict=True):
                byte = Mux(tcp & scan.at([offset]), part, byte)
        ending.step(wanted=ipv4 | asking, arp=arp)
        m.d.sync += [
            buffer.i.valid.eq(scan.valid & (envelope | in_payload)),
            buffer.i.p.data.eq(byte),
            buffer.i.p.last.eq(final | empty & scan.at_end(UDP, "destination")),
            buffer.commit.eq(self.verdict.received & ending.wanted),
            buffer.discard.eq(ending.end & ~(self.verdict.received & ending.wanted)),
        ]
        m.d.comb += [
            self.learn.valid.eq(self.verdict.received & ending.arp),
            self.learn.mac.eq(scan.field(ARP, "sender_mac")),
            self.learn.ip.eq(scan.field(ARP, "sender_ip")),
        ]
        return m

    def _check_arp(self, scan: Scanner, asking: Value) -> Value:
        """Whether an ARP packet is malformed."""
        usual = scan.has(ARP, **net.ARP_FOR_IPV4)
        from_group = scan.ever(scan.at(place(ARP, "sender_mac")[:1]) & scan.byte[0])
        return ~usual | from_group | ~(asking | scan.has(ARP, operation=net.ARP_REPLY))

    def _check_ipv4(
        self, m: Module, scan: Scanner, udp: Value, tcp: Value, length: Value, ended: Value
    ) -> dict[str, Value]:
        """An IPv4 packet's faults."""
        m.submodules.header_sum = header_sum = Checksum()
        m.submodules.segment_sum = segment_sum = Checksum()
        odd = scan.test(~scan.count[0])
        in_packet, in_segment = scan.since(net.NETWORK_START), scan.since(net.TRANSPORT_START)
        # The pseudo-header is summed as IPv4's length and addresses; the rest of it is a constant.
        pseudo = scan.at(place(IPV4, "length")) | scan.since(place(IPV4, "source")[0])
        no_pseudo = ~udp & ~tcp & scan.at(place(ICMP, "type")) & scan.valid
        m.d.comb += header_sum.add(scan.byte, odd, scan.valid & in_packet & ~in_segment, ~in_packet)
        m.d.comb += segment_sum.add(
            scan.byte, odd, scan.valid & pseudo & ~ended, ~in_packet | no_pseudo
        )
        udp_sound = (segment_sum.sum == IPV4.size - net.PROTOCOL_UDP) | scan.has(UDP, checksum=0)
        tcp_sound = segment_sum.sum == IPV4.size - net.PROTOCOL_TCP
        icmp_sound = segment_sum.sum.all()

        version = scan.at(place(IPV4, "version_length"))
        words = IPV4.size // 4
        # RFC 1122, section 3.2.1.3: no host has such an address.
        impossible = (
            scan.equals(0) | scan.equals(_LOOPBACK) | (scan.byte[5:] == _MULTICAST_AND_ABOVE)
        )
        malformed = version & scan.test((scan.window[4:8] != 4) | (scan.window[:4] < words))
        fragment = scan.at_end(IPV4, "fragment") & scan.test((scan.window & _FRAGMENT_BITS).any())
        echo = scan.has(IPV4, protocol=net.PROTOCOL_ICMP) & scan.has(
            ICMP, type=net.ICMP_ECHO, code=0
        )
        huge = scan.test(scan.window[LENGTH_BITS:16].any())
        udp_length = scan.test((length - IPV4.size)[:LENGTH_BITS])
        disagrees = huge | scan.test(scan.window[:LENGTH_BITS] != udp_length)
        wrong_length = (
            scan.at_end(IPV4, "length") & huge | udp & scan.at_end(UDP, "length") & disagrees
        )
        wrong_length |= tcp & ended & scan.at_end(TCP, "urgent") & scan.valid
        return {
            "bad_header": scan.ever(malformed | scan.at(place(IPV4, "source")[:1]) & impossible),
            "ip_options": scan.ever(version & (scan.byte[:4] != words)),
            "bad_ip_checksum": ~header_sum.sum.all(),
            "ip_fragment": scan.ever(fragment),
            "other_protocol": ~udp & ~tcp & ~echo,
            "bad_length": scan.ever(wrong_length) | ~ended,
            "bad_checksum": ~Mux(udp, udp_sound, Mux(tcp, tcp_sound, icmp_sound)),
        }
