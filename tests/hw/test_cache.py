import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hw.cache import cached, content_key, lookup
from hw.errors import NacreError


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NACRE_CACHE", str(tmp_path / "cache"))


def test_keys_tell_where_one_part_ends():
    assert content_key("ab", "c") != content_key("a", "bc")
    assert content_key("ab") == content_key(b"ab")


def test_an_entry_wanted_by_many_is_made_once():
    calls = []

    def make(folder):
        calls.append(folder)
        time.sleep(0.1)
        (folder / "out").write_text("done")

    with ThreadPoolExecutor(4) as pool:
        texts = pool.map(lambda _: (cached("kind", "key", make) / "out").read_text(), range(4))
    assert list(texts) == ["done"] * 4
    assert len(calls) == 1


def test_a_failed_entry_is_made_again_from_nothing():
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("kind", "key", fail)
    assert lookup("kind", "key") is None
    assert not (cached("kind", "key", lambda folder: None) / "half").exists()


def test_a_cache_that_cannot_be_made_names_the_way_out(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(NacreError, match="set NACRE_CACHE"):
        cached("kind", "key", lambda folder: None)
