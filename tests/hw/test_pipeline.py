import pytest
from amaranth import Module, Signal
from amaranth.sim import Simulator

from hw.pipeline import Pipeline, equal_later


def trace(m, source, values, outputs):
    seen = []

    async def bench(ctx):
        for value in values:
            ctx.set(source, value)
            seen.append(tuple(ctx.get(output) for output in outputs))
            await ctx.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return seen


def test_values_stay_with_their_item_across_branches():
    m, x = Module(), Signal(8)
    item = Pipeline(m, x=x)
    short, long = item.fork(), item.fork()
    short.step(x=short.x + 100)
    long.step(double=long.x * 2)
    long.step(triple=long.double + long.x)
    item.join(short, long)
    outputs = [item.x, item.triple, item.following("double"), item.preceding("double")]
    assert trace(m, x, [1, 2, 3, 4, 5], outputs)[3:] == [(102, 6, 6, 2), (103, 9, 8, 4)]


def test_a_value_cannot_be_read_before_it_exists():
    item = Pipeline(Module(), x=Signal())
    item.step(y=item.x)
    with pytest.raises(AttributeError, match="no value 'y' in stage 0"):
        item.following("y")


def test_a_value_first_read_under_a_condition_is_not_stale():
    m, x, seen = Module(), Signal(8), Signal(8)
    item = Pipeline(m, x=x)
    item.step(odd=x[0])
    with m.If(item.odd):
        m.d.comb += seen.eq(item.x)
    assert trace(m, x, [2, 3, 4, 5, 6], [seen]) == [(0,), (0,), (3,), (0,), (5,)]


def test_equal_later_sees_every_bit():
    m, x = Module(), Signal(10)
    values = [0x155, *(0x155 ^ 1 << n for n in range(10)), 0]
    assert trace(m, x, values, [equal_later(m, x, 0x155)])[1:] == [(1,)] + [(0,)] * 10
