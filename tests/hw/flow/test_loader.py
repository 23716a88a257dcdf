"""``--program``, against a script that stands in for openFPGALoader."""

import json
import sys

import pytest

from hw import nodes
from hw.build import find_target
from hw.flow.loader import Loader

FAKE = """#!{python}
import json, os, sys
with open({log!r}, "a") as log:
    print(json.dumps(sys.argv[1:]), file=log)
if said := os.environ.get("FAKE_ERROR"):
    sys.exit(said)
if "--dump-flash" in sys.argv:
    size = int(sys.argv[sys.argv.index("--file-size") + 1])
    open(sys.argv[-1], "wb").write(b"o" * int(os.environ.get("FAKE_SIZE", size)))
"""
PROGRAM = "--program", "--cable", "ft232"


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Makes the fake the only program on PATH; gives a function that lists its calls."""
    log, tool = tmp_path / "calls", tmp_path / "openFPGALoader"
    log.touch()
    tool.write_text(FAKE.format(python=sys.executable, log=str(log)))
    tool.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("OPENFPGALOADER", raising=False)
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


def test_the_bitstream_goes_to_ram_through_the_users_cable(build_tiny, calls):
    out = build_tiny(*PROGRAM)
    assert calls() == [["--cable", "ft232", "--write-sram", str(out / "top.bit")]]


def test_a_board_with_a_programmer_needs_no_cable(calls, tmp_path):
    Loader(find_target("ecpix5-45")).load(tmp_path / "top.bit", "a")
    assert calls()[0][:2] == ["--board", "ecpix5"]


def test_the_flash_is_saved_before_each_write(build_tiny, calls):
    build_tiny(*PROGRAM, "--flash")
    build_tiny(*PROGRAM, "--flash")
    assert [call[2] for call in calls()] == ["--dump-flash", "--write-flash"] * 2
    backups = list((nodes.data_root() / "flash").iterdir())
    assert [(path.stat().st_mode & 0o777, path.read_bytes()) for path in backups] == [
        (0o600, b"o" * 4096)
    ] * 2


def test_a_flash_that_was_not_saved_whole_is_not_written(build_tiny, calls, monkeypatch):
    monkeypatch.setenv("FAKE_SIZE", "100")
    with pytest.raises(SystemExit, match="only 100 of the flash's 4,096 bytes"):
        build_tiny(*PROGRAM, "--flash")
    assert len(calls()) == 1
    assert list((nodes.data_root() / "flash").iterdir()) == []


@pytest.mark.parametrize(
    ("said", "advice"),
    [
        ("unable to open ftdi device: -4 (usb_open() failed)\nJTAG init failed", "udev rules"),
        ("Couldn't open device. Check permissions for /dev/hidraw0", "udev rules"),
        ("unable to open ftdi device: -3 (device not found)", "cable was not found"),
        ("Error: block protection is set", "write-protected"),
        ("something new", "exit status 1"),
    ],
)
def test_a_failure_is_shown_and_explained(build_tiny, calls, monkeypatch, capsys, said, advice):
    monkeypatch.setenv("FAKE_ERROR", said)
    with pytest.raises(SystemExit, match=advice):
        build_tiny(*PROGRAM)
    assert said in capsys.readouterr().err


def test_a_missing_cable_or_tool_is_found_before_the_build(build_tiny, calls, tmp_path):
    with pytest.raises(SystemExit, match="name yours with --cable"):
        build_tiny("--program")
    (tmp_path / "openFPGALoader").unlink()
    with pytest.raises(SystemExit, match="openFPGALoader, which is not on PATH; install"):
        build_tiny(*PROGRAM)
    assert not (tmp_path / "out").exists()
