import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from hw import nodes
from hw.errors import NacreError
from hw.settings import Settings


def test_boards_built_side_by_side_share_no_address_mac_or_key():
    with ThreadPoolExecutor(3) as pool:
        made = list(pool.map(lambda name: Settings(name).store(), "abc"))
    assert {node.address for node in made} == {"192.168.77.2", "192.168.77.3", "192.168.77.4"}
    assert len({node.mac for node in made}) == len({node.key for node in made}) == 3
    assert {(node.netmask, node.gateway) for node in made} == {("255.255.255.0", "0.0.0.0")}


def test_a_name_keeps_all_that_is_not_changed():
    first = Settings("Lab", "10.1.2.3/16", gateway="10.1.0.1", rx_delay_ns=1.5).store()
    assert Settings("lab").store() == first
    assert Settings("lab", mac="02-AB-00-00-00-01").store() == replace(
        first, mac="02:ab:00:00:00:01"
    )
    assert Settings("lab", gateway="None").settle().gateway == "0.0.0.0"
    assert Settings("lab", new_key=True).settle().key != first.key
    assert nodes.find("LAB").key == nodes.find("10.1.2.3").key == first.key


def test_the_store_is_private_and_versioned():
    path = nodes.save(node := Settings("lab").settle())
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert node.key not in repr(node)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(NacreError, match="format version 2"):
        nodes.find("lab")


@pytest.mark.parametrize("change", [{"key": "00"}, {"address": "x"}, {"mac": 1}, {"more": 1}])
def test_a_damaged_file_is_named_and_never_overwritten(change):
    path = nodes.save(Settings("lab").settle())
    path.write_text(text := json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(NacreError, match=r"lab\.json is not a stored board"):
        Settings("lab").store()
    assert path.read_text() == text


def test_an_unknown_or_shared_address_lists_the_choices():
    Settings("a", "10.0.0.2").store()
    Settings("b", "10.0.0.2").store()
    with pytest.raises(NacreError, match=r"a and b were built for 10\.0\.0\.2"):
        nodes.find("10.0.0.2")
    with pytest.raises(NacreError, match=r"Stored: a \(10\.0\.0\.2\), b"):
        nodes.find("c")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"name": "../x"}, "cannot name a board"),
        ({"name": "10.0.0.2"}, "cannot name a board"),
        ({"address": "10.0.0"}, "not an IPv4 address"),
        ({"address": "10.0.0.255"}, "whole subnet"),
        ({"address": "224.0.0.5"}, "not one that a machine"),
        ({"address": "127.0.0.2"}, "not one that a machine"),
        ({"address": "10.0.0.2/33"}, "not a valid netmask"),
        ({"address": "10.0.0.2/32"}, "from /1 to /30"),
        ({"address": "10.0.0.2/8", "netmask": "255.255.0.0"}, "says /8"),
        ({"netmask": "255.0.255.0"}, "not a valid netmask"),
        ({"gateway": "10.0.0.1"}, "not another machine in the subnet"),
        ({"mac": "02:00:00"}, "not a MAC address"),
        ({"mac": "01:00:5e:00:00:01"}, "single machine"),
    ],
)
def test_bad_settings_are_refused_and_not_stored(given, message):
    with pytest.raises(NacreError, match=message):
        Settings(**{"name": "lab"} | given).store()
    assert nodes.stored() == []
