"""The job server alone, where its streams can be given gaps and stalls that the stack never has."""

import random

import cocotb
from cocotb.triggers import RisingEdge, with_timeout

from shell.jobs.server import JobServer
from shell.net.formats import ENVELOPE
from shell.protocol import PORT, REFUSAL, REQUEST, STATUS, TAG, VERSION, Answer, Command
from sim.bench import Bench, run_bench

KEY = bytes(range(16))
OWNER, OTHER = (ENVELOPE.pack(protocol=17, peer=n, peer_port=n, port=PORT) for n in (0x111, 0x222))


def datagram(envelope, sequence, flags, payload=b""):
    fields = {"version": VERSION, "key": KEY, "client": 9, "release": 0}
    return envelope + REQUEST.pack(**fields, sequence=sequence, flags=flags) + payload


@cocotb.test()
@cocotb.parametrize(gaps=[0, 0.5], stalls=[0, 0.5])
async def requests_replies_and_answers_do_not_mix(dut, gaps, stalls):
    bench = await Bench.start(dut)
    bench["key"] = int.from_bytes(KEY)
    received, reply, report = (bench.source(n, gaps=gaps) for n in ("received", "reply", "report"))
    send, request = (bench.sink(name, stalls=stalls) for name in ("send", "request"))
    messages = [random.randbytes(length) for length in (2, 3, 17, 100)]

    received.send_packet(datagram(OWNER, 0, Command.OPEN))
    for n, message in enumerate(messages):
        received.send_packet(datagram(OWNER, 2 * n + 1, 0, message[:1]))
        received.send_packet(datagram(OTHER, 1000 + n, Command.LAST, b"out of turn"))
        received.send_packet(datagram(OWNER, 2 * n + 2, Command.LAST, message[1:]))
        received.send_packet(datagram(OTHER, 0, Command.QUERY))
        report.send_packet(message)
    for message in messages:
        assert await request.receive_packet() == message
        reply.send_packet(message[::-1])

    got = {flag: [] for flag in Answer}
    while sum(map(len, got.values())) < 3 * len(messages):
        packet = await send.receive_packet()
        if flags := STATUS.unpack(packet, -STATUS.size)["flags"]:
            got[flags].append(packet[: -STATUS.size])
    numbered = list(enumerate(messages))
    tags = [TAG.pack(message=n, fragment=0, last=1) for n, _ in numbered]
    assert got[Answer.FRAGMENT] == [OWNER + message[::-1] + tags[n] for n, message in numbered]
    assert got[Answer.REFUSED] == [OTHER + REFUSAL.pack(sequence=1000 + n) for n, _ in numbered]
    assert got[Answer.REPORT] == [OTHER + message for message in messages]


@cocotb.test()
async def a_role_cannot_send_outside_a_session(dut):
    bench = await Bench.start(dut)
    bench["key"] = int.from_bytes(KEY)
    received, reply, send = bench.source("received"), bench.source("reply"), bench.sink("send")
    reply.send_packet(b"unasked")
    await bench.cycles(100)
    received.send_packet(datagram(OWNER, 0, Command.OPEN))
    status = STATUS.unpack(await send.receive_packet(), -STATUS.size)
    assert (status["flags"], status["owner"], status["replies"]) == (0, 9, 0)
    await send.expect_nothing()


@cocotb.test()
@cocotb.parametrize(delay=range(0, 200, 23))
async def an_eviction_amid_traffic_ends_the_session_and_tells_its_owner(dut, delay):
    bench = await Bench.start(dut)
    bench["key"] = int.from_bytes(KEY)
    received, send = bench.source("received"), bench.sink("send")
    received.send_packet(datagram(OWNER, 0, Command.OPEN))
    for n in range(1, 5):
        received.send_packet(datagram(OWNER, n, Command.LAST, bytes(30)))
        received.send_packet(datagram(OTHER, 1000, Command.LAST))
    await bench.cycles(60 + delay)
    bench["evict"] = 1
    await with_timeout(RisingEdge(bench.pin("evicted")), 2, "us")
    await bench.cycles(1)
    bench["evict"] = 0
    await received.drain()
    assert not bench["request.valid"]
    status = None
    while status is None or status["flags"]:
        status = STATUS.unpack(packet := await send.receive_packet(), -STATUS.size)
    assert packet.startswith(OWNER) and status["owner"] == 0


@cocotb.test()
async def each_drop_is_counted_under_its_own_cause(dut):
    bench = await Bench.start(dut)
    bench["key"] = int.from_bytes(KEY)
    received, good = bench.source("received"), datagram(OWNER, 0, Command.LAST, b"abc")
    flipped = {
        "bad_key": ENVELOPE.size + 1,
        "other_port": ENVELOPE.size - 1,
        "bad_version": ENVELOPE.size,
    }
    drops = [
        (cause, good[:n] + bytes([good[n] ^ 4]) + good[n + 1 :]) for cause, n in flipped.items()
    ]
    for cause, packet in [*drops, ("refused", good), *drops[::-1]]:
        received.send_packet(packet)
        seen = []
        for _ in range(60):
            await bench.cycles(1)
            seen += [name for name, pulse in bench["events"].items() if pulse]
        assert seen == [cause]


def test_job_server():
    run_bench(JobServer(2048, 2048, replay=True), __file__)
