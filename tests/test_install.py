"""Nacre works when installed outside the checkout, with no extras.

Nothing is downloaded. Each environment gets links to this one's copies of the packages that Nacre
declares, and to no others. The designs are those of other tests, so they come from the cache.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
OFFLINE = ["--no-index", "--no-build-isolation"]


def run(*command, cwd=None):
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "GIT_"))}
    result = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def needed(requirements, extras=("",)):
    """The installed distributions that ``requirements`` ask for, directly or not."""
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in extras):
            yield (found := distribution(requirement.name))
            yield from needed(found.requires or [], ("", *requirement.extras))


def environment(folder, requirements):
    """A virtual environment that holds only ``requirements``; returns its ``bin``."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for found in needed(requirements):
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(found.locate_file(top))
    return folder / "bin"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the checkout's present files, so that building leaves nothing in it."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    run(*git, "init")
    packages = [path.parent.name for path in CHECKOUT.glob("*/__init__.py")]
    run(*git, "--work-tree", CHECKOUT, "add", "pyproject.toml", "README.md", "LICENSE", *packages)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Snapshot")
    run(*git, "checkout", "--", ".")
    return folder


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_extend_and_build_work_once_installed(source, repository, tmp_path):
    project = tomllib.loads((repository / "pyproject.toml").read_text())
    builder = environment(tmp_path / "builder", project["build-system"]["requires"])
    scripts = environment(tmp_path / "user", project["project"]["dependencies"])

    # This is what pip install does with a URL, but for fetching setuptools.
    origin = repository if source == "wheel" else f"git+{repository.as_uri()}"
    run(*PIP, "--python", builder / "python", "wheel", *OFFLINE, "--no-deps", origin, cwd=tmp_path)
    (wheel,) = tmp_path.glob("nacre-*.whl")
    run(*PIP, "--python", scripts / "python", "install", *OFFLINE, wheel)

    (work := tmp_path / "work").mkdir()
    where = run(scripts / "python", "-c", "import host; print(host.__file__)", cwd=work)
    assert Path(where).is_relative_to(tmp_path / "user")

    (work / "in.tsv").write_text("query\ttarget\th0\nACGTACGTAC\tACGTACGTAC\t20\n")
    small = ["--board", "colorlight", "-p", "pes=2", "--stats", "stats.json"]
    run(scripts / "nacre", "extend", "in.tsv", "-o", "out.tsv", *small, cwd=work)
    # Ten matches, each worth 1, on top of h0.
    assert (work / "out.tsv").read_text().splitlines()[1] == "30\t10\t10\t10\t30\t0"
    assert json.loads((work / "stats.json").read_text())["fallback"] == 0

    run(
        scripts / "python", "-m", "hw.build", "colorlight", "--role", "echo", "--out", ".", cwd=work
    )
    assert b"LFE5U-25F" in (work / "top.bit").read_bytes()[:100]
    clocks = json.loads((work / "report.json").read_text())["clocks"]
    assert all(clock["achieved_mhz"] >= clock["target_mhz"] for clock in clocks.values())
