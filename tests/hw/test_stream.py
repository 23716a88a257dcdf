import random

import cocotb
import pytest

from hw.stream import Merge, Route, SkidBuffer
from sim.bench import Bench, run_bench

PACES = {"gaps": [0, 0.5], "stalls": [0, 0.5]}
LENGTHS = [1, 1, 2, 3, 1, 16, 17, 60]


@cocotb.test()
@cocotb.parametrize(**PACES)
async def skid_buffer_passes_every_beat(dut, gaps, stalls):
    bench = await Bench.start(dut)
    source, sink = bench.source("i", gaps=gaps), bench.sink("o", stalls=stalls)
    packets = [random.randbytes(length) for length in LENGTHS]
    for packet in packets:
        source.send_packet(packet)
    assert [await sink.receive_packet() for _ in packets] == packets
    await sink.expect_nothing()
    if not gaps and not stalls:
        assert sink.transfers[-1] - source.transfers[0] == sum(LENGTHS)


@cocotb.test()
@cocotb.parametrize(**PACES)
async def merge_keeps_packets_whole_and_takes_turns(dut, gaps, stalls):
    bench = await Bench.start(dut)
    sink = bench.sink("o", stalls=stalls)
    sent = {name: [name.encode() + random.randbytes(n - 1) for n in LENGTHS] for name in "ab"}
    for name, packets in sent.items():
        source = bench.source(name, gaps=gaps)
        for packet in packets:
            source.send_packet(packet)
    merged = [await sink.receive_packet() for _ in LENGTHS * 2]
    await sink.expect_nothing()
    assert {name: [p for p in merged if p[0] == ord(name)] for name in "ab"} == sent
    if not gaps:
        assert bytes(packet[0] for packet in merged) == b"ba" * len(LENGTHS)


@cocotb.test()
@cocotb.parametrize(**PACES)
async def route_goes_by_the_first_byte(dut, gaps, stalls):
    bench = await Bench.start(dut)
    source = bench.source("i", gaps=gaps)
    sinks = [bench.sink(name, stalls=stalls) for name in ("other", "chosen")]
    packets = [random.randbytes(length) for length in LENGTHS * 3]
    for packet in packets:
        source.send_packet(packet)
    for packet in packets:
        assert await sinks[packet[0] & 1].receive_packet() == packet
    for sink in sinks:
        await sink.expect_nothing()


@pytest.mark.parametrize(
    ("make", "bench"),
    [
        (SkidBuffer, "skid_buffer_passes_every_beat"),
        (Merge, "merge_keeps_packets_whole_and_takes_turns"),
        (lambda: Route(lambda byte: byte[0]), "route_goes_by_the_first_byte"),
    ],
)
def test_stream_part(make, bench):
    run_bench(make(), __file__, tests=bench)
