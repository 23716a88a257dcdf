from dataclasses import replace
from ipaddress import IPv4Address

import pytest

from hw.errors import NacreError
from shell.record import Record, word_of

ADDRESSES = [IPv4Address(text) for text in ("10.1.2.3", "255.255.0.0", "10.1.0.1")]
EXAMPLE = Record(
    bytes.fromhex("020000abcdef"), *ADDRESSES, key=b"sixteen-byte-key", secret=b"\xab" * 16
)


def test_layout():
    head = bytes.fromhex("0002 020000abcdef 0a010203 ffff0000 0a010001")
    assert EXAMPLE.pack().startswith(head + b"sixteen-byte-key" + b"ab" * 16)
    assert EXAMPLE.words()[word_of("ip")] == 0x0A010203


def test_key_and_secret_are_not_shown():
    assert "sixteen" not in repr(EXAMPLE)
    assert "secret" not in repr(EXAMPLE)


def test_with_no_gateway_every_peer_is_on_the_link():
    assert replace(EXAMPLE, gateway=IPv4Address(0)).pack()[12:20] == bytes(8)


def test_the_generator_hangs_on_the_secret_which_no_tenant_has():
    def schedule(**change):
        return replace(EXAMPLE, **change).words()[word_of("schedule") :]

    assert schedule(key=bytes(16)) == schedule()
    assert not set(schedule(secret=bytes(16))) & set(schedule())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": b"short"}, "key must be 16 bytes, not 5"),
        ({"secret": b""}, "secret must be 16 bytes, not 0"),
        ({"mac": b"\xff" * 6}, "a group's MAC address"),
        ({"gateway": IPv4Address("10.2.0.1")}, "gateway 10.2.0.1 is outside"),
    ],
)
def test_a_bad_record_is_named(change, message):
    with pytest.raises(NacreError, match=message):
        replace(EXAMPLE, **change)
