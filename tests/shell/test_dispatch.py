import random

import cocotb

from shell import discovery, protocol
from shell.dispatch import GRACE_CYCLES, OFFER_CYCLES, RATION, RATION_TICKS, Dispatcher
from shell.net.formats import BROADCAST, ENVELOPE
from shell.routing.formats import FIRST_PORT
from sim.bench import Bench, run_bench

OWNERS = {
    "jobs": [protocol.PORT, 69, FIRST_PORT - 1, FIRST_PORT + 256],
    "nodes": [FIRST_PORT, FIRST_PORT + 68, FIRST_PORT + 255],
    "management": [68, discovery.PORT],
}


def packet(port, length=12, flags=0):
    envelope = ENVELOPE.pack(protocol=17 | flags, peer=1, peer_port=FIRST_PORT, port=port)
    return envelope + random.randbytes(length)


@cocotb.test()
@cocotb.parametrize(gaps=[0, 0.5], stalls=[0, 0.5], flags=[0, BROADCAST])
async def each_port_has_one_owner_and_broadcasts_go_to_management_alone(dut, gaps, stalls, flags):
    bench = await Bench.start(dut)
    source = bench.source("i", gaps=gaps)
    sinks = {name: bench.sink(name, stalls=stalls) for name in OWNERS}
    packets = [
        (name, packet(port, length, flags))
        for name, ports in OWNERS.items()
        for port in ports
        for length in (0, 1, 9, 30)
    ]
    random.shuffle(packets)
    for _, each in packets:
        source.send_packet(each)
    for name, each in packets:
        if name == "management" or not flags:
            assert await sinks[name].receive_packet() == each
    await source.drain()
    for sink in sinks.values():
        await sink.expect_nothing()


@cocotb.test()
async def management_that_is_busy_loses_a_datagram_and_delays_others_little(dut):
    bench = await Bench.start(dut)
    source, jobs = bench.source("i"), bench.sink("jobs", patience=100)
    source.send_packet(packet(68))
    source.send_packet(job := packet(protocol.PORT))
    await bench.cycles(OFFER_CYCLES)
    assert bench["offered"]
    await bench.cycles(GRACE_CYCLES)
    assert bench["management.valid"] and not bench["offered"]
    assert await jobs.receive_packet() == job
    source.send_packet(later := packet(68))
    assert await bench.sink("management").receive_packet() == later


@cocotb.test()
async def management_gets_a_ration_of_a_flood(dut):
    bench = await Bench.start(dut)
    source, management = bench.source("i"), bench.sink("management")
    for period in (1, 2):
        packets = [packet(discovery.PORT) for _ in range(RATION + 3)]
        for each in packets:
            source.send_packet(each)
        assert [await management.receive_packet() for _ in range(RATION)] == packets[:RATION]
        await management.expect_nothing(200)
        bench["ticks"] = period * RATION_TICKS


def test_dispatcher():
    run_bench(Dispatcher(), __file__)
