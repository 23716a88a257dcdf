"""From frames to packets in envelopes, with every check of ARP, IPv4, ICMP and UDP."""

from collections.abc import Iterable
from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.fifo import BANK_BYTES, PacketFifo
from hw.format import Format
from hw.pipeline import Pipeline, registered
from hw.stream import packet_stream
from shell.net import formats as net
from shell.net.arp import NEIGHBOUR
from shell.net.checksum import Checksum
from shell.net.formats import ARP, ETHERNET, ICMP, IPV4, UDP
from shell.net.mac import FRAMES

VERDICTS = net.flags("received", *net.MAC_FAULTS, *net.PACKET_FAULTS)
_LENGTH_BITS = net.MAX_FRAME_BYTES.bit_length()
_STARTS = {ETHERNET: 0, ARP: net.NETWORK_START, IPV4: net.NETWORK_START}
_MULTICAST_AND_ABOVE, _LOOPBACK = 0b111, 127
_FRAGMENT_BITS = 0x3FFF


def _span(header: Format, name: str) -> range:
    return header.span(name, _STARTS.get(header, net.TRANSPORT_START))


class _Scanner:
    """Follows a frame through a window of its latest bytes, until ``clear``.

    Tests of the window are registered, so they belong to the stage after it. So do ``byte``,
    ``valid`` and the offsets. Through a gap everything but ``valid`` stands still.
    """

    def __init__(self, m: Module, frame: Any, clear: Value) -> None:
        self._m, self._clear = m, clear
        self.window = Signal(48, reset_less=True)
        #: The bytes after the Ethernet header, up to and with the window's latest.
        self.count = Signal(_LENGTH_BITS, init=-net.NETWORK_START % (1 << _LENGTH_BITS))
        seen = Signal(net.PAYLOAD_START + 1, init=1)  # one-hot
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
        return self._offset[_span(header, name)[-1]]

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
        with self._m.If(self._latest[_span(header, name)[-1]]):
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
            span = _span(header, name)
            for offset, byte in zip(span, value.to_bytes(len(span)), strict=True):
                places.setdefault(byte, []).append(offset)
        return Cat(self.at(where) & ~self.equals(byte) for byte, where in places.items()).any()

    def has(self, header: Format, **values: int) -> Value:
        """Whether the fields have these values, as far as they have passed."""
        return ~self.ever(self.differs(header, **values))


class Receiver(wiring.Component):
    """Checks each frame, and passes on those for this board once they have proved whole.

    UDP datagrams, ICMP echo requests and ARP requests come out of ``o``, each behind an envelope.
    ``verdict`` pulses one bit for each frame. A frame may start 8 cycles after the ``end`` of the
    one before. Latency 13 from ``end``; one byte a cycle.
    """

    addresses: Any
    i: Any
    o: Any
    learn: Any
    verdict: Any

    def __init__(self) -> None:
        inputs = {"addresses": In(net.ADDRESSES), "i": In(FRAMES)}
        super().__init__(
            {**inputs, "o": Out(packet_stream()), "learn": Out(NEIGHBOUR), "verdict": Out(VERDICTS)}
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.buffer = buffer = PacketFifo(BANK_BYTES)
        wiring.connect(m, buffer.o, wiring.flipped(self.o))
        ending = Pipeline(m, end=self.i.end)
        ending.skip(Checksum.LATENCY + 2)
        scan = _Scanner(m, self.i, clear=ending.end)

        ipv4 = scan.has(ETHERNET, ethertype=net.ETHERTYPE_IPV4)
        arp = scan.has(ETHERNET, ethertype=net.ETHERTYPE_ARP)
        asking = scan.has(ARP, operation=net.ARP_REQUEST)
        udp = scan.test(ipv4 & scan.has(IPV4, protocol=net.PROTOCOL_UDP))

        # Ethernet pads short frames, so the packet ends where IPv4's length says.
        length = scan.field(IPV4, "length")[:_LENGTH_BITS]
        counted = scan.test(scan.count == length) & scan.since(net.PAYLOAD_START - 1)
        final = ipv4 & counted | arp & scan.at_end(ARP, "target_ip")
        ended = scan.ever(final)

        of_ipv4 = self._check_ipv4(m, scan, udp, length, ended)
        of_arp = self._check_arp(scan, asking)
        ours = scan.test(scan.window == self.addresses.mac)
        unicast = scan.ever(scan.at_end(ETHERNET, "destination") & ours)
        broadcast = scan.has(ETHERNET, destination=(1 << 48) - 1)
        ours = scan.test(scan.window[:32] == self.addresses.ip)
        target = ipv4 & scan.at_end(IPV4, "destination") | arp & scan.at_end(ARP, "target_ip")
        faults = {name: ipv4 & fault for name, fault in of_ipv4.items()} | {
            "other_mac": ~unicast & ~(broadcast & ~ipv4),
            "other_ethertype": ~ipv4 & ~arp,
            "bad_header": ipv4 & of_ipv4["bad_header"] | arp & of_arp,
            "other_ip": ~scan.ever(target & ours),
            "overflow": scan.ever(buffer.i.valid & ~buffer.i.ready) & (ipv4 | asking),
        }
        ranked = scan.test(Cat(self.i.faults, *(faults[name] for name in net.PACKET_FAULTS)))
        first = Cat(ranked[n] & ~ranked[:n].any() for n in range(len(ranked)))
        m.d.sync += self.verdict.eq(0)
        with m.If(ending.end):
            m.d.sync += self.verdict.eq(Cat(~ranked.any(), first))

        # An envelope's bytes all occur in the frame, in the same order.
        envelope = (
            ipv4 & scan.at([*_span(IPV4, "protocol"), *_span(IPV4, "source")])
            | arp & scan.at([_span(ARP, "protocol")[-1], *_span(ARP, "sender_ip")])
            | udp & scan.at([*_span(UDP, "source"), *_span(UDP, "destination")])
            | ~udp & scan.at([*_span(ICMP, "identifier"), *_span(ICMP, "sequence")])
        )
        in_payload = scan.ever(scan.at([net.PAYLOAD_START - 1])) & ~ended
        empty = udp & scan.test(length == IPV4.size + UDP.size)
        ending.step(wanted=ipv4 | asking, arp=arp)
        m.d.sync += [
            buffer.i.valid.eq(scan.valid & (envelope | in_payload)),
            buffer.i.p.data.eq(scan.byte),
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

    def _check_arp(self, scan: _Scanner, asking: Value) -> Value:
        """Whether an ARP packet is malformed."""
        usual = scan.has(ARP, **net.ARP_FOR_IPV4)
        from_group = scan.ever(scan.at(_span(ARP, "sender_mac")[:1]) & scan.byte[0])
        return ~usual | from_group | ~(asking | scan.has(ARP, operation=net.ARP_REPLY))

    def _check_ipv4(
        self, m: Module, scan: _Scanner, udp: Value, length: Value, ended: Value
    ) -> dict[str, Value]:
        """An IPv4 packet's faults."""
        m.submodules.header_sum = header_sum = Checksum()
        m.submodules.segment_sum = segment_sum = Checksum()
        odd = scan.test(~scan.count[0])
        in_packet, in_segment = scan.since(net.NETWORK_START), scan.since(net.TRANSPORT_START)
        # The pseudo-header is summed as IPv4's length and addresses; the rest of it is a constant.
        pseudo = scan.at(_span(IPV4, "length")) | scan.since(_span(IPV4, "source")[0])
        no_pseudo = ~udp & scan.at(_span(ICMP, "type")) & scan.valid
        m.d.comb += header_sum.add(scan.byte, odd, scan.valid & in_packet & ~in_segment, ~in_packet)
        m.d.comb += segment_sum.add(
            scan.byte, odd, scan.valid & pseudo & ~ended, ~in_packet | no_pseudo
        )
        udp_sound = (segment_sum.sum == IPV4.size - net.PROTOCOL_UDP) | scan.has(UDP, checksum=0)

        version = scan.at(_span(IPV4, "version_length"))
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
        huge = scan.test(scan.window[_LENGTH_BITS:16].any())
        udp_length = scan.test((length - IPV4.size)[:_LENGTH_BITS])
        disagrees = huge | scan.test(scan.window[:_LENGTH_BITS] != udp_length)
        wrong_length = (
            scan.at_end(IPV4, "length") & huge | udp & scan.at_end(UDP, "length") & disagrees
        )
        return {
            "bad_header": scan.ever(malformed | scan.at(_span(IPV4, "source")[:1]) & impossible),
            "ip_options": scan.ever(version & (scan.byte[:4] != words)),
            "bad_ip_checksum": ~header_sum.sum.all(),
            "ip_fragment": scan.ever(fragment),
            "other_protocol": ~udp & ~echo,
            "bad_length": scan.ever(wrong_length) | ~ended,
            "bad_checksum": udp & ~udp_sound | ~udp & ~segment_sum.sum.all(),
        }
