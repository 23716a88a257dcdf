"""Lays out one frame: the payload as it comes, and then the headers in front of it."""

from collections import defaultdict
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.build import Platform
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw.fifo import BANK_BYTES
from hw.format import Format, wire_bytes
from hw.headers import one_hot_mux
from hw.pipeline import Pipeline, registered
from hw.stream import BYTE_BEAT
from shell.net import formats as net
from shell.net.checksum import Checksum
from shell.net.formats import ARP, ETHERNET, ICMP, IPV4, TCP, UDP

KINDS = net.flags("arp", "icmp", "udp", "tcp")
_TTL = 64
_DONT_FRAGMENT = 0x4000
_MUX_GROUP = 8

#: The Ethernet header goes last, while the sums settle. Four more steps write the checksums.
_ORDER = [*range(net.NETWORK_START, net.PAYLOAD_START), *range(net.NETWORK_START)]
_IP_CHECKSUM = IPV4.span("checksum", net.NETWORK_START)
_OFFSETS = {
    "arp": _ORDER,
    "icmp": [*_ORDER, *_IP_CHECKSUM, *ICMP.span("checksum", net.TRANSPORT_START)],
    "udp": [*_ORDER, *_IP_CHECKSUM, *UDP.span("checksum", net.TRANSPORT_START)],
    "tcp": [*_ORDER, *_IP_CHECKSUM, *TCP.span("checksum", net.TRANSPORT_START)],
}
_STEPS = len(_OFFSETS["udp"])
_PSEUDO_HEADER = [
    offset
    for name in ("protocol", "source", "destination")
    for offset in IPV4.span(name, net.NETWORK_START)
]


def _fill(header: Format, **values: int | list[Any]) -> list[Any]:
    """A header's bytes, each a number or a value. Fields that are not named are 0."""
    result: list[Any] = []
    for name, field in header.fields.items():
        value = values.get(name, 0)
        result += value.to_bytes(field.size) if isinstance(value, int) else value
    return result


class Framer(wiring.Component):
    """Writes frames one after another into a ring, and commits each.

    Give the payload with ``payload_valid``, then pulse ``start`` or ``abandon``. Inputs must hold
    until 4 cycles after ``done``; the next payload may follow 6 cycles after it. From ``settled``,
    ``address`` is the end of the next frame so far. The headers take 46 cycles.
    """

    addresses: Any
    envelope: Any
    kind: Any
    payload: Any
    write_data: Any
    asking: Signal
    peer_mac: Signal
    peer_ip: Signal
    payload_valid: Signal
    start: Signal
    abandon: Signal
    done: Signal
    settled: Signal
    full: Signal
    write_enable: Signal
    address: Signal
    committed: Signal

    def __init__(self, *, tcp: bool = False) -> None:
        self._offsets = {kind: at for kind, at in _OFFSETS.items() if tcp or kind != "tcp"}
        super().__init__(
            {
                "addresses": In(net.ADDRESSES),
                "envelope": In(net.ENVELOPE.layout),
                "kind": In(KINDS),
                "peer_mac": In(48),
                "peer_ip": In(32),
                "payload": In(BYTE_BEAT),
                **dict.fromkeys(("asking", "payload_valid", "start", "abandon"), In(1)),
                **dict.fromkeys(("done", "settled", "full", "write_enable"), Out(1)),
                **dict.fromkeys(("address", "committed"), Out(range(BANK_BYTES))),
                "write_data": Out(BYTE_BEAT),
            }
        )

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        m.submodules.header_sum = header_sum = Checksum()
        m.submodules.segment_sum = segment_sum = Checksum()
        step = Signal(_STEPS + 8)  # one-hot
        in_headers = Signal()
        empty = Signal(init=1)
        length = Signal(range(BANK_BYTES), init=net.PAYLOAD_START)
        clear = Signal(init=1)
        m.d.comb += [self.done.eq(step[_STEPS - 4]), self.settled.eq(step[-1])]
        m.d.sync += [step.eq(Cat(self.start, step)), clear.eq(step[_STEPS - 1] | self.abandon)]
        m.d.sync += in_headers.eq(self.start | in_headers & ~step[_STEPS - 1])
        with m.If(self.payload_valid):
            m.d.sync += [length.eq(length + 1), empty.eq(0)]
            m.d.sync += self.full.eq(length == net.MAX_FRAME_BYTES - net.FCS_BYTES - 1)
        with m.Elif(empty & ("tcp" in self._offsets)):
            m.d.sync += length.eq(Mux(self.kind.tcp, net.SEGMENT_START, net.PAYLOAD_START))
        with m.If(clear):
            m.d.sync += [each.eq(each.init) for each in (length, empty, self.full)]
        contents = self._contents(m, length, header_sum.sum, segment_sum.sum)

        def when(test: Any) -> Value:
            """Whether ``test(kind, step, offset)`` holds now."""
            groups = defaultdict(list)
            for n in range(_STEPS):
                offsets = self._offsets.items()
                kinds = [k for k, at in offsets if n >= len(at) or test(k, n, at[n])]
                if kinds and (n < len(_ORDER) or kinds != ["arp"]):
                    groups[tuple(kinds)].append(step[n])
            return Cat(Cat(steps).any() & self._is(kinds) for kinds, steps in groups.items()).any()

        def summed(kind: str, n: int, offset: int) -> bool:
            pseudo = kind != "icmp" and offset in _PSEUDO_HEADER
            return n < len(_ORDER) and (pseudo or offset >= net.TRANSPORT_START)

        def constant(kind: str, n: int, bit: int) -> bool:
            return isinstance(byte := contents[kind][n], int) and bool(byte >> bit & 1)

        sources = {id(b): b for each in contents.values() for b in each if not isinstance(b, int)}
        offset = Cat(when(lambda _, __, at, b=b: at >> b & 1) for b in range(6))
        patching = step[len(_ORDER) : _STEPS].any()
        overlap = [_ORDER.index(at) for at in range(net.SEGMENT_START, net.PAYLOAD_START)]
        spared = patching & self.kind.arp | Cat(step[n] for n in overlap).any() & self.kind.tcp
        write = Pipeline(m, last_step=step[_STEPS], clear=clear)
        write.step(
            enable=self.payload_valid | in_headers & ~spared,
            offset=Mux(in_headers, 0, length),
            header_offset=offset,
            payload=Mux(self.payload_valid, self.payload.data, 0),
            constant=Cat(when(lambda k, n, _, b=b: constant(k, n, b)) for b in range(8)),
            selected=Cat(when(lambda k, n, _, s=s: contents[k][n] is s) for s in sources.values()),
            last=self.payload_valid & self.payload.last
            | empty & when(lambda _, __, at: at == net.PAYLOAD_START - 1),
            in_ip=step[: IPV4.size].any(),
            in_segment=self.payload_valid | when(summed),
        )
        choices = list(zip(write.selected, sources.values(), strict=True))
        parts = [
            one_hot_mux(choices[n : n + _MUX_GROUP]) for n in range(0, len(choices), _MUX_GROUP)
        ]
        write.step(
            offset=write.offset | write.header_offset,
            parts=Cat(write.payload | write.constant, *parts),
        )
        merged = Cat(write.parts[bit::8].any() for bit in range(8))
        write.step(byte=merged, address=self.committed + write.offset, odd=write.offset[0])
        m.d.comb += [
            self.write_enable.eq(write.enable),
            self.write_data.eq(Cat(write.byte, write.last)),
            self.address.eq(write.address),
            *header_sum.add(write.byte, write.odd, write.in_ip, write.clear),
            *segment_sum.add(write.byte, write.odd, write.in_segment, write.clear),
        ]
        with m.If(write.last_step):
            m.d.sync += self.committed.eq(write.address)
        return m

    def _contents(self, m: Module, length: Value, ip_sum: Value, segment_sum: Value) -> Any:
        """For each kind of frame, the byte of each step."""

        def less(start: int) -> list[Value]:
            rest = registered(m, (length - start)[: len(length)], "rest")
            return wire_bytes(Cat(rest, Const(0, 16 - len(rest))))

        mac, ip = wire_bytes(self.addresses.mac), wire_bytes(self.addresses.ip)
        peer_mac, peer_ip = wire_bytes(self.peer_mac), wire_bytes(self.peer_ip)
        peer_port, port = wire_bytes(self.envelope.peer_port), wire_bytes(self.envelope.port)
        ip_length, udp_length = less(net.NETWORK_START), less(net.TRANSPORT_START)
        # RFC 768: a checksum of 0 means none, so it is sent as all ones.
        would_be_zero = registered(m, segment_sum.all() & self.kind.udp, "would_be_zero")
        segment_sum = registered(m, Mux(would_be_zero, 0, segment_sum), "segment_sum")
        checksums = wire_bytes(Cat(~segment_sum, ~ip_sum))

        def frame(ethertype: int, rest: list[Any]) -> list[Any]:
            return rest + _fill(ETHERNET, destination=peer_mac, source=mac, ethertype=ethertype)

        def packet(protocol: int, segment: list[Any]) -> list[Any]:
            header = _fill(
                IPV4,
                version_length=0x40 | IPV4.size // 4,
                length=ip_length,
                fragment=_DONT_FRAGMENT,
                ttl=_TTL,
                protocol=protocol,
                source=ip,
                destination=peer_ip,
            )
            return frame(net.ETHERTYPE_IPV4, header + segment) + checksums

        arp = _fill(
            ARP,
            **net.ARP_FOR_IPV4,
            operation=[0, Mux(self.asking, net.ARP_REQUEST, net.ARP_REPLY)],
            sender_mac=mac,
            sender_ip=ip,
            target_mac=peer_mac,
            target_ip=peer_ip,
        )
        icmp = _fill(ICMP, type=net.ICMP_ECHO_REPLY, identifier=peer_port, sequence=port)
        # Until it is known, the checksum's place holds the pseudo-header's copy of the length.
        udp = _fill(UDP, source=port, destination=peer_port, length=udp_length, checksum=udp_length)
        # Here the payload has already filled the last two fields' place, so they are only summed.
        tcp = _fill(UDP, source=port, destination=peer_port, length=udp_length)
        frames = {
            "arp": frame(net.ETHERTYPE_ARP, arp),
            "icmp": packet(net.PROTOCOL_ICMP, icmp),
            "udp": packet(net.PROTOCOL_UDP, udp),
            "tcp": packet(net.PROTOCOL_TCP, tcp),
        }
        return {kind: frames[kind] for kind in self._offsets}

    def _is(self, kinds: tuple[str, ...]) -> Value:
        """Whether the frame is of one of ``kinds``, by the fewest bits of ``kind``."""
        others = [kind for kind in self._offsets if kind not in kinds]
        if len(kinds) <= len(others):
            return Cat(self.kind[kind] for kind in kinds).any()
        return ~Cat(self.kind[kind] for kind in others).any()
