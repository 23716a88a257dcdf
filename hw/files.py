"""Output files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from hw.errors import NacreError

_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}


@contextmanager
def atomic_output(path: str | Path, mode: str = "w", *, private: bool = False) -> Iterator[IO[Any]]:
    """Opens a file that takes the place of ``path`` only if the block ends without an exception.

    Only its owner can ever read a ``private`` file; any other keeps the permissions of the one that
    it replaces. A device, a pipe or ``/dev/stdout`` cannot be replaced and is written as it is.
    """
    if str(path).endswith(os.sep):
        raise NacreError(f"cannot write {path}: that names a folder")
    path = Path(path)
    encoding = None if "b" in mode else "utf-8"
    # The shell may have sent a standard stream to a file, which holds more than this output.
    stream = None if private else _STANDARD_STREAMS.get(str(path))
    if stream or (path.exists() and not path.is_file()):
        with _explained(path):
            file = open(os.dup(stream) if stream else path, mode, encoding=encoding)  # noqa: SIM115
        with file:
            yield file
        return

    target = path.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    with _explained(path):
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    try:
        with open(descriptor, mode, encoding=encoding) as file:
            if not private:
                with suppress(OSError):  # There is no such file yet, or no permissions on its disk.
                    shutil.copymode(target, draft)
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
