"""The decoupler alone, with the bench as both the shell and the role."""

import cocotb
import pytest

from shell.decoupler import Decoupler
from shell.role import Role
from sim.bench import Bench, run_bench

PATIENCE = 4


class Connected(Role):
    tcp = True
    patience_ms = PATIENCE


async def pulse(bench, name):
    bench[name] = 1
    await bench.cycles(1)
    bench[name] = 0


async def start(dut):
    bench = await Bench.start(dut)
    await bench.cycles(120)
    assert bench["running"]
    return bench


async def wait(bench, ticks=2 * PATIENCE + 1):
    """The faults after that many ticks."""
    await bench.cycles(30)
    for _ in range(ticks):
        bench["ticks"] += 1
        await bench.cycles(6)
    return [name for name, raised in bench["faults"].items() if raised]


def unfinished(data):
    return [{"data": byte, "last": 0} for byte in data]


#: What the shell offers, what the role gives, the streams that are taken, and the fault.
CASES = {
    "idle": ({}, {}, "", None),
    "answered": ({"request": b"ab"}, {"reply": b"c"}, "request reply", None),
    "answered early": ({"request": unfinished(b"a")}, {"reply": b"c"}, "request reply", None),
    "slow client": (
        {"request": unfinished(b"ab")},
        {"reply": unfinished(b"c")},
        "request reply",
        None,
    ),
    "replies held back": ({"request": bytes(99)}, {"reply": bytes(99)}, "", None),
    "peer holds back": ({"tcp_in": bytes(99)}, {"tcp_out": bytes(99)}, "", None),
    "no answer": ({"request": b"a"}, {}, "request reply", "role_stalled"),
    "takes nothing": ({"tcp_in": bytes(99)}, {}, "", "role_stalled"),
    "half a reply": (
        {"request": b"a"},
        {"reply": unfinished(b"c")},
        "request reply",
        "role_truncated",
    ),
    "half a segment": ({}, {"tcp_out": unfinished(b"cdefg")}, "tcp_out", "role_truncated"),
    "unasked": ({}, {"reply": b"c"}, "reply", "role_flooded"),
}


async def play(bench, offered, given, taken):
    for name in taken.split():
        bench[f"{'far' if name in ('request', 'tcp_in') else 'near'}.{name}.ready"] = 1
    for side, domain, packets in (("near", "sync", offered), ("far", "role", given)):
        for name, data in packets.items():
            source = bench.source(f"{side}.{name}", domain=domain)
            (source.send_packet if isinstance(data, bytes) else source.send)(data)
        await bench.cycles(10)


@cocotb.test()
@cocotb.parametrize(case=list(CASES))
async def only_a_role_at_fault_is_cut_off(dut, case):
    bench = await start(dut)
    *scene, fault = CASES[case]
    await play(bench, *scene)
    if fault != "role_flooded":
        assert await wait(bench, PATIENCE - 1) == []
    assert await wait(bench) == [fault] * bool(fault)
    assert bench["evict"] == bool(fault) != bench["running"]
    assert not bench["role_reset"]


@cocotb.test()
async def a_role_that_says_it_is_busy_may_take_its_time(dut):
    bench = await start(dut)
    bench["far.busy"] = 1
    await play(bench, *CASES["no answer"][:-1])
    assert await wait(bench, 5 * PATIENCE) == []
    bench["far.busy"] = 0
    assert await wait(bench) == ["role_stalled"]


@cocotb.test()
@cocotb.parametrize(by=["restart", "reset"])
async def the_first_fault_stands_until_the_role_is_reset(dut, by):
    bench = await start(dut)
    for fault in ("role_bad_length", "role_flooded"):
        bench["accused"] = {fault: 1}
        assert await wait(bench, 0) == ["role_bad_length"]
    bench["accused"] = {}
    await pulse(bench, "evicted")
    assert await wait(bench) == ["role_bad_length"] and not bench["evict"]
    await pulse(bench, by)
    if by == "reset":
        await bench.cycles(20)
        assert bench["evict"] and not bench["role_reset"]
        await pulse(bench, "evicted")
    await bench.cycles(20)
    assert bench["role_reset"]
    await bench.cycles(100)
    assert await wait(bench) == [] and bench["running"] and not bench["evict"]


def test_decoupler():
    run_bench(Decoupler(Connected()), __file__, clocks={"sync": 125, "role": 150})


def test_patience_is_a_power_of_two():
    role = Connected()
    role.patience_ms = 1000
    with pytest.raises(ValueError, match="not 1000"):
        Decoupler(role)
