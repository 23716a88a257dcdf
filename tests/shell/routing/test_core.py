"""The routing core alone, with the bench in the places of the stack, the engine and the role."""

import random
from collections import Counter

import cocotb

from shell.net.formats import ENVELOPE
from shell.routing.core import FEEDBACK_TICKS, RoutingCore
from shell.routing.datagrams import GAP_CYCLES
from shell.routing.formats import FIRST_PORT, MAX_DATAGRAM_BYTES, NODES, News, Order
from shell.tcp import ports as tcp
from sim.bench import Bench, run_bench

MEMBERS = {0: 0x0A000001, 7: 0x0A000002, 31: 0xC0A80001}
PACES = {"gaps": [0, 0.5], "stalls": [0, 0.5]}


def wire(address, peer_port=FIRST_PORT + 2, port=FIRST_PORT + 255):
    return ENVELOPE.pack(protocol=17, peer=address, peer_port=peer_port, port=port)


async def set_table(bench, members):
    bench["update.open"] = 0
    await bench.cycles(1)
    for node in range(NODES):
        bench["update.node"], bench["update.address"] = node, members.get(node, 0)
        bench["update.write"] = 1
        await bench.cycles(1)
    bench["update.write"], bench["update.open"] = 0, 1
    await bench.cycles(2)


async def start(dut, members=MEMBERS):
    """The bench, and a running count of the cycles of each event, accusation and ``clear``."""
    bench = await Bench.start(dut)
    bench["running"] = 1
    if members:
        await set_table(bench, members)
    seen = Counter()

    async def count(port):
        while True:
            await bench.pin(port).value_change
            value = bench[port]
            flags = value if isinstance(value, dict) else {port: value}
            seen.update(name for name, raised in flags.items() if raised)

    for port in ("events", "accused", "engine.clear"):
        cocotb.start_soon(count(port))
    return bench, seen


@cocotb.test()
@cocotb.parametrize(**PACES)
async def datagrams_pass_between_members_and_the_role_by_node_id(dut, gaps, stalls):
    bench, seen = await start(dut)
    received, udp_out = (bench.source(name, gaps=gaps) for name in ("received", "udp_out"))
    udp_in, send = (bench.sink(name, stalls=stalls) for name in ("udp_in", "send"))
    for node, length in zip([*MEMBERS] * 2, (0, 1, 2, 17, 100, MAX_DATAGRAM_BYTES), strict=True):
        payload = random.randbytes(length)
        received.send_packet(wire(MEMBERS[node] ^ 4 << random.randrange(30)) + payload[:30])
        received.send_packet(wire(MEMBERS[node], peer_port=53) + payload[:30])
        received.send_packet(outside := wire(MEMBERS[node]) + payload)
        udp_out.send_packet(bytes([node ^ 1, 2, 255]) + payload[:30])
        udp_out.send_packet(bytes([node + NODES, 2, 255]) + payload[:30])
        udp_out.send_packet(inside := bytes([node, 2, 255]) + payload)
        assert await udp_in.receive_packet() == inside
        assert await send.receive_packet() == outside
    await udp_in.expect_nothing()
    await send.expect_nothing()
    assert seen == {"not_member": 12, "no_route": 12}


@cocotb.test()
async def the_ports_are_closed_until_there_is_a_table_and_follow_it(dut):
    bench, seen = await start(dut, members=None)
    received, udp_out = bench.source("received"), bench.source("udp_out")
    udp_in, send = bench.sink("udp_in"), bench.sink("send")
    received.send_packet(wire(MEMBERS[7]) + b"early")
    udp_out.send_packet(b"\7\2\xffwaits")
    await udp_in.expect_nothing(200)
    await send.expect_nothing(1)
    await set_table(bench, {7: MEMBERS[0]})
    assert await send.receive_packet() == wire(MEMBERS[0]) + b"waits"
    received.send_packet(wire(MEMBERS[7]) + b"gone")
    received.send_packet(wire(MEMBERS[0]) + b"moved")
    assert await udp_in.receive_packet() == b"\7\2\xffmoved"
    assert seen == {"not_member": 2}


@cocotb.test()
async def a_role_that_takes_nothing_loses_whole_datagrams_and_holds_up_nothing(dut):
    bench, seen = await start(dut)
    received = bench.source("received")
    payloads = [random.randbytes(600) for _ in range(5)] + [b"fits"]
    for payload in payloads:
        received.send_packet(wire(MEMBERS[0]) + payload)
    await received.drain()
    assert received.transfers[-1] - received.transfers[0] < len(received.transfers) + 6 * 48
    udp_in = bench.sink("udp_in")
    for payload in [*payloads[:3], b"fits"]:
        assert await udp_in.receive_packet() == b"\0\2\xff" + payload
    assert seen == {"role_full": 2}


@cocotb.test()
@cocotb.parametrize(
    case=[
        ("udp_out", b"\0\0", True, "role_bad_length"),
        ("tcp_out", b"\0\0\0", True, "role_bad_length"),
        ("udp_out", bytes(3 + MAX_DATAGRAM_BYTES + 1), True, "role_bad_length"),
        ("udp_out", bytes(3 + 10), False, "role_truncated"),
    ]
)
async def a_bad_packet_is_an_offence_and_never_fits_a_frame(dut, case):
    port, data, ended, fault = case
    bench, seen = await start(dut)
    source, send = bench.source(port), bench.sink("send")
    source.send({"data": b, "last": ended and n == len(data) - 1} for n, b in enumerate(data))
    await source.drain()
    if not ended:
        await bench.cycles(GAP_CYCLES - 100)
        assert not seen
    await bench.cycles(200)
    assert seen == {fault: 1}
    bench["running"] = 0
    await bench.cycles(64)
    bench["running"] = 1
    await bench.cycles(2)
    (source if port == "udp_out" else bench.source("udp_out")).send_packet(b"\7\2\xffnext")
    if len(data) > 3:
        assert len(await send.receive_packet()) > ENVELOPE.size + MAX_DATAGRAM_BYTES
    assert await send.receive_packet() == wire(MEMBERS[7]) + b"next"


@cocotb.test()
@cocotb.parametrize(relief=[None, "answers", "pauses"])
async def sending_without_pause_or_answer_is_a_flood(dut, relief):
    bench, seen = await start(dut)
    received, udp_out = bench.source("received"), bench.source("udp_out")
    bench["send.ready"] = bench["udp_in.ready"] = 1
    for period in range(1, 5):
        udp_out.send_packet(bytes(100))
        if relief == "answers":
            received.send_packet(wire(MEMBERS[7]))
        await udp_out.drain()
        await bench.cycles(300 if relief == "pauses" else 1)
        bench["ticks"] = period * FEEDBACK_TICKS
    assert set(seen) == (set() if relief else {"role_flooded"})


async def admit(bench, peer, connection, port=FIRST_PORT + 9):
    for name, value in {"peer": peer, "port": port, "connection": connection, "valid": 1}.items():
        bench[f"engine.admit.{name}"] = value
    for _ in range(40):
        await bench.cycles(1)
        if bench["engine.admit.ready"]:
            granted = bench["engine.admit.granted"]
            bench["engine.admit.valid"] = 0
            await bench.cycles(3)
            return granted
    raise AssertionError("the engine was kept waiting")


def beats(connection, payload=b"", command=None):
    fields = [(byte, n == len(payload) - 1, 0) for n, byte in enumerate(payload)]
    fields += [(command, 0, 1)] * (command is not None)
    return [{"data": d, "last": e, "control": c, "connection": connection} for d, e, c in fields]


@cocotb.test()
@cocotb.parametrize(**PACES)
async def members_alone_are_admitted_and_their_bytes_carry_their_id(dut, gaps, stalls):
    bench, seen = await start(dut)
    received, tcp_out = (bench.source(n, gaps=gaps) for n in ("engine.role.received", "tcp_out"))
    tcp_in, send = (bench.sink(n, stalls=stalls) for n in ("tcp_in", "engine.role.send"))
    assert await admit(bench, MEMBERS[31], 2) and await admit(bench, MEMBERS[7], 1, FIRST_PORT)
    assert not await admit(bench, MEMBERS[7] + 1, 2)
    assert not await admit(bench, MEMBERS[7], 2, port=22)
    assert await admit(bench, MEMBERS[7], tcp.NO_CONNECTION, port=22)
    for packet in (b"\x12", b"\x11hello", b"\x02!", b"\x22bye"):
        received.send_packet(packet)
    for packet in (b"\2\x10\x1f\x09", b"\1\x10\7\0hello", b"\2\0\x1f\x09!", b"\2\x20\x1f\x09bye"):
        assert await tcp_in.receive_packet() == packet

    orders = {Order.FINISH: tcp.FINISH, Order.CLOSE: tcp.CLOSE, Order.ABORT: tcp.ABORT, 0: None}
    for order, command in orders.items():
        for payload in (b"", b"x", b"several"):
            tcp_out.send_packet(bytes([2, order, 0, 0]) + payload)
            expected = beats(2, payload, command)
            assert await send.receive(len(expected)) == expected
    await send.expect_nothing()
    assert seen == {"not_member": 2}


@cocotb.test()
async def a_role_connects_to_members_alone_and_always_hears_how_it_went(dut):
    bench, seen = await start(dut)
    received, tcp_out = bench.source("engine.role.received"), bench.source("tcp_out")
    tcp_in, connect = bench.sink("tcp_in"), bench.sink("engine.connect")
    refused = bytes([tcp.NO_CONNECTION, News.RESET | News.OUTGOING])
    for node in (1, 2):
        tcp_out.send_packet(bytes([0, Order.CONNECT, node, 80]))
    assert [await tcp_in.receive_packet() for _ in range(2)] == [refused + b"\1P", refused + b"\2P"]
    ports = set()
    for number in (tcp.NO_CONNECTION, 3):
        bench["engine.connected"] = number
        tcp_out.send_packet(bytes([0, Order.CONNECT, 7, 80]))
        (asked,) = await connect.receive(1)
        assert (asked["peer"], asked["peer_port"]) == (MEMBERS[7], FIRST_PORT + 80)
        ports.add(asked["port"])
    assert len(ports) == 2 and min(ports) >= 49152
    assert await tcp_in.receive_packet() == refused + b"\7P"
    received.send_packet(bytes([3 | tcp.OPENED]))
    assert await tcp_in.receive_packet() == bytes([3, News.OPENED | News.OUTGOING, 7, 80])
    assert seen == {"no_route": 2}


@cocotb.test()
async def a_new_table_ends_every_connection_and_nothing_old_reaches_a_new_one(dut):
    bench, seen = await start(dut)
    tcp_out, tcp_in = bench.source("tcp_out"), bench.sink("tcp_in")
    send = bench.sink("engine.role.send")
    await set_table(bench, MEMBERS)
    assert (await tcp_in.receive_packet())[:2] == bytes([tcp.NO_CONNECTION, News.RESET])
    assert seen == {"engine.clear": 1}
    tcp_out.send_packet(b"\0\0\0\0for the old peer")
    assert not await admit(bench, MEMBERS[0], 0)
    tcp_out.send_packet(bytes([tcp.NO_CONNECTION, Order.ABORT, 0, 0]))
    await send.expect_nothing(50)
    assert await admit(bench, MEMBERS[0], 0)
    tcp_out.send_packet(b"\0\0\0\0new")
    assert await send.receive(3) == beats(0, b"new")

    bench["running"] = 0
    assert not await admit(bench, MEMBERS[0], 1)
    assert seen["engine.clear"] == 2


def test_routing_core():
    run_bench(RoutingCore(), __file__)
