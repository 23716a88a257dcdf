"""The user's cache: folders of tool output, found by the content that they were made from."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from hw.errors import NacreError

_LAYOUT = "v1"
_COMPLETE = ".complete"


def cache_root() -> Path:
    """The cache's folder. ``NACRE_CACHE`` moves it; deleting it loses only time."""
    root = os.environ.get("NACRE_CACHE") or platformdirs.user_cache_dir("nacre")
    return Path(root).absolute() / _LAYOUT


def content_key(*parts: str | bytes) -> str:
    """A name that changes whenever one of ``parts`` does."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:24]


def lookup(kind: str, key: str) -> Path | None:
    """The finished entry for ``key``, if there is one."""
    folder = cache_root() / kind / key
    return folder if (folder / _COMPLETE).exists() else None


def cached(kind: str, key: str, make: Callable[[Path], object]) -> Path:
    """The entry for ``key``, after ``make`` has filled its empty folder if nobody has yet.

    Processes that want the same entry wait for the first. ``make`` works at the entry's final
    path, since compilers record it, and the entry counts only once ``make`` has returned. What a
    failed ``make`` leaves stays there to be read until the next attempt.
    """
    if folder := lookup(kind, key):
        return folder
    folder = cache_root() / kind / key
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.parent / f"{key}.lock").acquire()
    except OSError as error:
        raise NacreError(
            f"cannot write to the cache {cache_root()}: {error.strerror}; "
            "set NACRE_CACHE to another folder"
        ) from error
    with lock:
        if not lookup(kind, key):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            (folder / _COMPLETE).touch()
    return folder
