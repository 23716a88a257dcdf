"""``nacre doctor``, always inside the network namespace of a virtual board on TAP."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hw import nodes
from sim.board import MAC, VirtualBoard

NACRE = Path(sys.executable).with_name("nacre")
#: A further user namespace leaves a command no privilege over the network, like a plain user's.
UNPRIVILEGED = ["unshare", "--user"]


@pytest.fixture(scope="module")
def board():
    with VirtualBoard("echo", tap=True) as board:
        yield board


def store(board, **changes):
    info = board.info
    node = nodes.StoredNode(
        "lab", info.host, "255.255.255.0", "0.0.0.0", MAC.hex(":"), info.key.hex(), info.token
    )
    nodes.save(replace(node, **changes))


def run(board, *command):
    result = board.run(command, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in result.stderr
    assert board.info.key.hex() not in result.stdout + result.stderr
    assert board.info.token not in result.stdout + result.stderr
    return result


def verdicts(result):
    return dict(re.findall(r"^  (\w+) +(ok|skipped|FAILED) ", result.stdout, re.MULTILINE))


def allow_ping(board, groups):
    board.run(["sh", "-c", f"echo {groups} > /proc/sys/net/ipv4/ping_group_range"], check=True)


@pytest.mark.parametrize(
    ("prefix", "groups", "ping"),
    [([], "1 0", "ok"), (UNPRIVILEGED, "1 0", "skipped"), (UNPRIVILEGED, "0 0", "ok")],
    ids=["root", "user who may not ping", "user"],
)
def test_a_sound_board_passes_every_step(board, prefix, groups, ping):
    store(board)
    if groups != "1 0":  # a new namespace's own setting
        allow_ping(board, groups)
    result = run(board, *prefix, NACRE, "doctor")
    steps = dict.fromkeys(["subnet", "ARP", "ping", "key", "secret", "job", "counters"], "ok")
    assert verdicts(result) == steps | {"ping": ping}
    assert result.returncode == 0
    assert "echo gave the right answer" in result.stdout


@pytest.mark.parametrize(
    ("changes", "step", "advice"),
    [
        ({"address": "192.168.5.1"}, "subnet", "sudo ip address add 192.168.5.2/24 dev"),
        ({"address": "192.168.77.1"}, "subnet", "another address"),
        ({"address": "192.168.77.3"}, "ARP", "read the board's LED"),
        ({"mac": "02:00:00:00:00:01"}, "ARP", "another device has its address"),
        ({"key": "00" * 16}, "key", "has another key"),
    ],
    ids=["other subnet", "own address", "no board", "other device", "wrong key"],
)
def test_the_first_step_that_fails_gives_the_next_thing_to_do(board, changes, step, advice):
    store(board, **changes)
    result = run(board, NACRE, "doctor", "--node", "lab")
    *passed, last = verdicts(result).items()
    assert last == (step, "FAILED")
    assert all(verdict == "ok" for _, verdict in passed)
    assert advice in result.stdout.partition("Next: ")[2]
    assert result.returncode == 1


def test_a_wrong_secret_is_told_from_a_wrong_key(board):
    store(board, secret="00" * 16)
    result = run(board, NACRE, "doctor")
    assert [step for step, verdict in verdicts(result).items() if verdict != "ok"] == ["secret"]
    assert "another secret" in result.stdout and result.returncode == 1


def test_drops_are_shown_by_kind(board):
    def other_port():
        found = re.search(r"(\d+) other_port: ", run(board, NACRE, "doctor").stdout)
        return int(found[1]) if found else 0

    store(board)
    before = other_port()
    script = f"import socket; socket.socket(2, 2).sendto(b'x', ({board.info.host!r}, 7))"
    board.run([sys.executable, "-c", script], check=True)
    assert other_port() == before + 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"key": "00" * 16}, "the key is wrong"),
        ({"address": "192.168.77.4"}, "off or out of reach"),
    ],
)
def test_connect_tells_a_wrong_key_from_an_absent_board(board, changes, message):
    store(board, **changes)
    script = "import host; host.connect('lab', timeout=0.5)"
    assert (
        message in board.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


def test_a_stored_board_is_found_by_its_address(board):
    store(board)
    assert run(board, NACRE, "doctor", "--node", board.info.host).returncode == 0


def test_an_info_file_serves_inside_its_own_namespace_alone(board, tmp_path):
    board.info.write(info := tmp_path / "info.json")
    assert run(board, NACRE, "doctor", "--node", info).returncode == 0
    elsewhere = run(board, "unshare", "--net", NACRE, "doctor", "--node", info)
    assert (elsewhere.returncode, elsewhere.stdout) == (1, "")
    assert "python -m sim.enter" in elsewhere.stderr


def test_with_no_stored_board_it_says_to_build_one(board):
    result = run(board, NACRE, "doctor")
    assert result.returncode == 1
    assert "python -m hw.build" in result.stderr
