"""The transmitter alone, with gaps and stalls, and with the ticks in the bench's hands."""

import random

import cocotb
from scapy.layers.l2 import ARP, Ether

from shell.net.formats import ENVELOPE
from shell.net.transmit import Transmitter
from sim.bench import Bench, run_bench
from tests.shell import peer

HOST = peer.ADDRESSES["ip"] + 8


def enveloped(payload):
    return ENVELOPE.pack(protocol=17, peer=HOST, peer_port=40000, port=7) + payload


async def start(dut):
    bench = await Bench.start(dut)
    bench["addresses"] = peer.ADDRESSES
    bench["learn.mac"], bench["learn.ip"] = int(peer.HOST_MAC.replace(":", ""), 16), HOST
    await bench.cycles(4)
    bench["learn.valid"] = 1
    await bench.cycles(1)
    bench["learn.valid"] = 0
    return bench


@cocotb.test()
@cocotb.parametrize(gaps=[0, 0.4], stalls=[0, 0.6])
async def frames_equal_scapys_and_an_overlong_packet_is_dropped(dut, gaps, stalls):
    bench = await start(dut)
    source, sink = bench.source("i", gaps=gaps), bench.sink("o", stalls=stalls)
    payloads = [random.randbytes(length) for length in (0, 1, 1473, 2, 1472, 15, 900, 16, 0)]
    for payload in payloads:
        source.send_packet(enveloped(payload))
    for payload in payloads:
        if len(payload) <= 1472:
            assert peer.padded(await sink.receive_packet()) == peer.answer_to(peer.udp(payload))
    await sink.expect_nothing()


@cocotb.test()
async def an_entry_lasts_up_to_a_minute_and_arp_is_tried_four_times(dut):
    bench = await start(dut)
    source, sink = bench.source("i"), bench.sink("o")

    async def pass_time(*ticks):
        for bench["ticks"] in ticks:
            await bench.cycles(100)

    forgotten = HOST % 16 * 4096
    await pass_time(*range(0, forgotten, 4096))
    source.send_packet(enveloped(b"known"))
    assert Ether(await sink.receive_packet()).dst == peer.HOST_MAC
    await pass_time(forgotten)
    source.send_packet(enveloped(b"forgotten"))
    for now in range(forgotten, forgotten + 128, 32):
        assert Ether(await sink.receive_packet())[ARP].pdst == peer.HOST_IP
        await pass_time(now + 31)
        await sink.expect_nothing()
        await pass_time(now + 32)
    await source.drain()
    await sink.expect_nothing()


def test_transmitter():
    run_bench(Transmitter(), __file__)
