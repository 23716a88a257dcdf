"""Runs a function in a process of its own.

BWA needs one: it ends its process on any error, nothing interrupts it, and the shim must be loaded
before it is.
"""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self

from hw.errors import NacreError

Send = Callable[[Any], None]


class Worker:
    """Calls ``function(send, *arguments)`` in a process that inherits ``descriptors``.

    Iterating gives what it sends, and raises :class:`NacreError` if it fails. ``log`` gets each
    line that it prints. It is killed on leaving the ``with`` block, and dies with its parent.
    """

    def __init__(
        self,
        function: Callable[..., None],
        *arguments: Any,
        descriptors: Sequence[int] = (),
        log: Callable[[str], None] = lambda line: None,
    ) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno(), *descriptors],
                errors="replace",
            )
        self._last_words: deque[str] = deque(maxlen=1)
        self._listener = threading.Thread(target=self._listen, args=(log,), daemon=True)
        self._listener.start()
        self._connection.send((function, arguments))

    def _listen(self, log: Callable[[str], None]) -> None:
        for line in self._process.stdout or ():
            if line := line.strip():
                log(line)
                if not line.startswith("[M::"):  # BWA's mark for routine messages
                    self._last_words.append(line)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            message = self._connection.recv()
        except (EOFError, OSError):
            status = self._process.wait()
            self._listener.join()
            if status == 0:
                raise StopIteration from None
            ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            hint = "; it may have run out of memory" if status == -signal.SIGKILL else ""
            words = "".join(f": {line}" for line in self._last_words)
            raise NacreError(f"BWA stopped ({ending}){words}{hint}") from None
        if isinstance(message, NacreError):
            raise message
        return message

    def kill(self) -> None:
        self._process.kill()

    def __enter__(self) -> Iterator[Any]:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._process, self._connection:
            self.kill()
            self._listener.join()


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    connection, lock = Connection(int(sys.argv[1])), threading.Lock()

    def send(message: Any) -> None:
        with lock:
            connection.send(message)

    function, arguments = connection.recv()
    try:
        function(send, *arguments)
    except NacreError as error:
        send(NacreError(str(error)))
        sys.exit(1)


if __name__ == "__main__":
    _main()
