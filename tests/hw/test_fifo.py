import random

import cocotb
import pytest

from hw.fifo import MARGIN_BYTES, RELEASE_LATENCY, PacketFifo
from sim.bench import Bench, run_bench

PACES = {"gaps": [0, 0.5], "stalls": [0, 0.7]}


async def pulse(bench, name):
    bench[name] = 1
    await bench.cycles(1)
    bench[name] = 0


async def put(bench, source, packet, verdict="commit"):
    source.send_packet(packet)
    await source.drain()
    await pulse(bench, verdict)


@cocotb.test()
@cocotb.parametrize(**PACES)
async def only_committed_packets_come_out(dut, gaps, stalls):
    bench = await Bench.start(dut)
    source, sink = bench.source("i", gaps=gaps), bench.sink("o", stalls=stalls)
    kept = []
    for length in [1, 2, 15, 16, 17, 150] * 6:
        packet, verdict = random.randbytes(length), random.choice(["commit", "commit", "discard"])
        await put(bench, source, packet, verdict)
        kept += [packet] * (verdict == "commit")
    source.send_packet(b"undecided")
    assert [await sink.receive_packet() for _ in kept] == kept
    await sink.expect_nothing()


@cocotb.test()
async def it_takes_its_capacity_and_sends_it_without_a_gap(dut):
    bench = await Bench.start(dut)
    source, sink = bench.source("i"), bench.sink("o")
    capacity = bench.parameters["size"] - MARGIN_BYTES
    await put(bench, source, before := random.randbytes(100))
    assert await sink.receive_packet() == before
    await put(bench, source, packet := random.randbytes(capacity))
    assert await sink.receive_packet() == packet
    for port in (source, sink):
        assert port.transfers[-1] - port.transfers[100] == capacity - 1


@cocotb.test()
async def it_fills_up_without_loss_wherever_it_wraps(dut):
    bench = await Bench.start(dut)
    source, size = bench.source("i"), bench.parameters["size"]
    sink = None
    for length in (size - MARGIN_BYTES, 2100):
        await put(bench, source, packet := random.randbytes(length))
        if sink is None:
            source.send_packet(more := random.randbytes(200))
            await bench.cycles(300)
            assert not bench["i.ready"]
            sink = bench.sink("o")
            assert await sink.receive_packet() == packet
            await pulse(bench, "commit")
            packet = more
        assert await sink.receive_packet() == packet
    source.send_packet(bytes(size))
    await bench.cycles(size)
    assert 0 <= len(source.transfers) - (2 * (size - MARGIN_BYTES) + 2300) < MARGIN_BYTES


@cocotb.test()
@cocotb.parametrize(**PACES)
async def a_rewind_resends_from_the_release(dut, gaps, stalls):
    bench = await Bench.start(dut)
    source, sink = bench.source("i", gaps=gaps), bench.sink("o", stalls=stalls)
    position = 0
    for length in [1, 2, 17, 90] * 3:
        released, lost = random.randbytes(length), random.randbytes(length)
        for packet in (released, lost):
            await put(bench, source, packet)
            assert await sink.receive_packet() == packet
        position += length
        for release in (position, position + length + 1):  # The second is beyond what it holds.
            bench["release"] = release % bench.parameters["size"]
            await bench.cycles(RELEASE_LATENCY)
            await pulse(bench, "rewind")
            assert await sink.receive_packet() == lost
        position += length
        bench["release"] = position % bench.parameters["size"]
    await sink.expect_nothing()


@cocotb.test()
async def what_is_not_released_is_not_overwritten(dut):
    bench = await Bench.start(dut)
    source, sink = bench.source("i"), bench.sink("o")
    await put(bench, source, first := random.randbytes(150))
    source.send_packet(second := random.randbytes(150))
    await bench.cycles(400)
    await pulse(bench, "rewind")
    assert [await sink.receive_packet() for _ in range(2)] == [first, first]
    bench["release"] = len(first)
    await source.drain()
    await pulse(bench, "commit")
    assert await sink.receive_packet() == second


PLAIN = ["only_committed_packets_come_out", "it_takes_its_capacity_and_sends_it_without_a_gap"]
RETAINING = ["a_rewind_resends_from_the_release", "what_is_not_released_is_not_overwritten"]


@pytest.mark.parametrize(
    ("size", "tests"),
    [
        (256, PLAIN),
        (8192, PLAIN[1:]),
        (6144, ["it_fills_up_without_loss_wherever_it_wraps"]),
        (256, RETAINING),
    ],
)
def test_packet_fifo(size, tests):
    fifo = PacketFifo(size, retain=tests is RETAINING)
    run_bench(fifo, __file__, tests=tests, parameters={"size": size})


def test_size_is_a_power_of_two_or_whole_banks():
    with pytest.raises(ValueError, match="not 3000"):
        PacketFifo(3000)
