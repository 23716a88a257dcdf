from pathlib import Path

import pytest

from hw.build import main

TINY = Path(__file__).with_name("tiny.py")


@pytest.fixture(scope="session")
def tiny_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache of tiny designs")


@pytest.fixture
def build_tiny(tiny_cache, tmp_path, monkeypatch):
    """Runs the command on a design from tiny.py, and returns its output folder."""
    monkeypatch.setenv("NACRE_CACHE", str(tiny_cache))

    def run(*options, role="Sum"):
        main([f"{TINY}:Tiny", "--role", f"{TINY}:{role}", "--out", str(tmp_path / "out"), *options])
        return tmp_path / "out"

    return run
