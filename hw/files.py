"""Output files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from hw.errors import NacreError


@contextmanager
def atomic_output(path: str | Path, mode: str = "w", *, private: bool = False) -> Iterator[IO[Any]]:
    """Opens a file that takes the place of ``path`` only if the block ends without an exception.

    Only its owner can ever read a ``private`` file. A device or a pipe, such as ``/dev/stdout``,
    cannot be replaced and is written as it is.
    """
    path = Path(path)
    encoding = None if "b" in mode else "utf-8"
    if path.exists() and not path.is_file():
        with _explained(path):
            file = path.open(mode, encoding=encoding)
        with file:
            yield file
        return

    target = path.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    with _explained(path):
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    try:
        with open(descriptor, mode, encoding=encoding) as file:
            yield file
            with _explained(path):
                file.flush()
        with _explained(path):
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: str | Path, content: str | bytes, *, private: bool = False) -> None:
    """Writes a whole file through :func:`atomic_output`."""
    with _explained(Path(path)), atomic_output(path, "wb", private=private) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NacreError(f"cannot write {path}: {error.strerror}") from error
