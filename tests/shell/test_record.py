from dataclasses import replace
from ipaddress import IPv4Address

import cocotb
import pytest

from hw.errors import NacreError
from shell.record import Record, RecordRom
from sim.bench import Bench, run_bench

ADDRESSES = [IPv4Address(text) for text in ("10.1.2.3", "255.255.0.0", "10.1.0.1")]
EXAMPLE = Record(bytes.fromhex("020000abcdef"), *ADDRESSES, key=b"sixteen-byte-key")


@cocotb.test()
async def the_record_is_out_before_a_frame_can_arrive(dut):
    bench = await Bench.start(dut)
    for _ in range(2):
        await bench.cycles(40)
        assert bench["loaded"]
        assert int(bench.pin("record").value) == int.from_bytes(EXAMPLE.pack())
    await bench.reset("sync")
    await bench.cycles(40)
    assert int(bench.pin("record").value) == int.from_bytes(EXAMPLE.pack())


def test_rom():
    run_bench(RecordRom(EXAMPLE.image()), __file__)


def test_layout():
    head = bytes.fromhex("01 020000abcdef 0a010203 ffff0000 0a010001")
    assert EXAMPLE.pack() == head + b"sixteen-byte-key"
    assert "sixteen" not in repr(EXAMPLE)


def test_with_no_gateway_every_peer_is_on_the_link():
    assert replace(EXAMPLE, gateway=IPv4Address(0)).pack()[11:19] == bytes(8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": b"short"}, "key must be 16 bytes, not 5"),
        ({"mac": b"\xff" * 6}, "a group's MAC address"),
        ({"gateway": IPv4Address("10.2.0.1")}, "gateway 10.2.0.1 is outside"),
    ],
)
def test_a_bad_record_is_named(change, message):
    with pytest.raises(NacreError, match=message):
        replace(EXAMPLE, **change)
