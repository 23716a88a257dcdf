import os
import subprocess
import sys

import pytest

from hw.errors import NacreError
from hw.files import atomic_output, write_file


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as file:
        file.write("new")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_private_file_is_private_from_its_first_byte(tmp_path):
    path = tmp_path / "key"
    path.write_text("readable by all")
    with atomic_output(path, private=True) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "reads").touch(0o600)
    write_file(path, "new")
    assert path.stat().st_mode & 0o777 == 0o600


def test_standard_output_that_goes_to_a_file_is_added_to(tmp_path):
    (log := tmp_path / "log").write_text("old ")
    script = "from hw.files import write_file; write_file('/dev/stdout', 'new')"
    with log.open("a") as file:
        subprocess.run([sys.executable, "-c", script], stdout=file, check=True)
    assert log.read_text() == "old new"


def test_a_name_that_ends_in_a_slash_makes_no_file(tmp_path):
    with pytest.raises(NacreError, match="names a folder"):
        write_file(f"{tmp_path}/results/", "text")


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write_file(tmp_path / "link", "text")
    assert (tmp_path / "real").read_text() == "text"


def test_a_pipe_is_written_as_it_is():
    reader, writer = os.pipe()
    write_file(f"/dev/fd/{writer}", "text")
    assert os.read(reader, 10) == b"text"


@pytest.mark.parametrize(("name", "cause"), [("missing/out", "No such"), (".", "Is a directory")])
def test_a_path_that_cannot_be_written_is_explained(tmp_path, name, cause):
    with pytest.raises(NacreError, match=f"cannot write .*{cause}"):
        write_file(tmp_path / name, "text")
