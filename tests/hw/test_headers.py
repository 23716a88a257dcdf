import random

import cocotb
import numpy as np
import pytest
from scapy.layers.inet import UDP

from hw.format import Field, Format
from hw.headers import Builder, Parser
from sim.bench import Bench, run_bench

HEADER = Format(Field("kind", 1, "what"), Field("name", 3, "who"), Field("count", 2, "how many"))
PACES = {"gaps": [0, 0.5], "stalls": [0, 0.5]}


def fields_of(packet):
    kind, name, count = (int.from_bytes(packet[a:b]) for a, b in ((0, 1), (1, 4), (4, 6)))
    return {"kind": kind, "name": name, "count": count}


@cocotb.test()
@cocotb.parametrize(**PACES)
async def parser_holds_each_header_over_its_payload(dut, gaps, stalls):
    bench = await Bench.start(dut)
    source, sink = bench.source("i", gaps=gaps), bench.sink("o", stalls=stalls)
    packets = [random.randbytes(length) for length in (6, 1, 7, 5, 6, 8, 40, 2, 7)]
    for packet in packets:
        source.send_packet(packet)
    for packet in packets:
        await bench.cycles(1)
        while not bench["valid"]:
            await bench.cycles(1)
        if packet[HEADER.size :]:
            assert await sink.receive_packet() == packet[HEADER.size :]
        await bench.cycles(2)
        assert (bench["short"], bench["more"]) == (len(packet) < HEADER.size, 0)
        assert bench["short"] or bench["header"] == fields_of(packet)
        bench["done"] = 1
        await bench.cycles(1)
        bench["done"] = 0
    await sink.expect_nothing()


@cocotb.test()
@cocotb.parametrize(gaps=[0, 0.5])
async def parser_drops_what_was_not_taken(dut, gaps):
    bench = await Bench.start(dut)
    source = bench.source("i", gaps=gaps)
    packets = [random.randbytes(length) for length in (7, 30, 6, 8)]
    for packet in packets:
        source.send_packet(packet)
    bench["done"], seen = 1, []
    for _ in range(300):
        await bench.cycles(1)
        if bench["valid"]:
            seen.append(bench["header"])
    assert seen == [fields_of(packet) for packet in packets]


@cocotb.test()
@cocotb.parametrize(**PACES)
async def builder_sends_the_fields_in_order(dut, gaps, stalls):
    bench = await Bench.start(dut)
    source, sink = bench.source("i", gaps=gaps), bench.sink("o", stalls=stalls)
    packets = [random.randbytes(HEADER.size) for _ in range(12)]
    source.send([fields_of(packet) for packet in packets])
    assert [await sink.receive_packet() for _ in packets] == packets
    await sink.expect_nothing()


def test_parser():
    tests = ["parser_holds_each_header_over_its_payload", "parser_drops_what_was_not_taken"]
    run_bench(Parser(HEADER), __file__, tests=tests)


def test_builder():
    run_bench(Builder(HEADER), __file__, tests="builder_sends_the_fields_in_order")


def test_codec_and_dtype_agree_with_scapy():
    values = {"sport": 1234, "dport": 53, "len": 8, "chksum": 0xFEFF}
    udp, wire = Format(*(Field(name, 2, "") for name in values)), bytes(UDP(**values))
    assert udp.pack(**values) == wire
    assert udp.unpack(b"before" + wire, -udp.size) == values
    assert np.frombuffer(wire, udp.dtype)[0].item() == tuple(values.values())


def test_odd_sizes_are_bytes():
    wire = HEADER.pack(kind=1, name=b"a\0\0", count=0x0203)
    assert wire == b"\1a\0\0\2\3"
    assert np.frombuffer(wire, HEADER.dtype)[0].item() == (1, b"a\0\0", 0x0203)
    assert HEADER.table().splitlines()[-1] == "| 4 | 2 | `count` | how many |"


def test_a_name_may_not_repeat():
    with pytest.raises(ValueError, match="names must differ"):
        Format(Field("a", 1, ""), Field("a", 1, ""))
