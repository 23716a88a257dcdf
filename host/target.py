"""What ``--node`` names: where a board is, and its key."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from hw import nodes
from hw.errors import NacreError
from shell.protocol import PORT
from sim.info import BoardInfo


@dataclass(frozen=True)
class Target:
    """A board that may be running."""

    #: For messages, such as "the board lab (192.168.77.2)".
    name: str
    host: str
    port: int
    key: bytes = field(repr=False)
    #: What ``hw.build`` put into the bitstream, if the board is known from there.
    stored: nodes.StoredNode | None = field(default=None, repr=False)

    @property
    def local(self) -> bool:
        """It is a virtual board behind a port of this computer."""
        return self.host.startswith("127.")


def find_target(node: str | os.PathLike[str]) -> Target:
    """The board of an info file, or the stored one with this name or address."""
    text = os.fspath(node)
    if not isinstance(node, str) or os.sep in text or Path(text).is_file():
        info = BoardInfo.read(Path(text))
        # Anywhere else, its address may be another device's, which must not be sent the key.
        if info.namespace and info.namespace[1] != os.stat("/proc/self/ns/net").st_ino:
            raise NacreError(
                f"the board of {text} is in a network namespace of its own; "
                f"run this as python -m sim.enter {text} COMMAND"
            )
        return Target(f"the board of {text}", info.host, info.port, info.key)
    try:
        stored = nodes.find(text)
    except NacreError as error:
        raise NacreError(f"there is no info file {text}, and {error}") from error
    name = f"the board {stored.name} ({stored.address})"
    return Target(name, stored.address, PORT, bytes.fromhex(stored.key), stored)
