"""The info file, by which a client finds a running virtual board."""

import json
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from pathlib import Path
from typing import Self

from hw.errors import NacreError
from hw.files import write_file

VERSION = 1
KEY_BYTES = 16
_LARGEST_FILE = 1 << 16


@dataclass(frozen=True)
class BoardInfo:
    """Where a virtual board takes jobs, and its key."""

    host: str
    port: int
    key: bytes = field(repr=False)
    #: With TAP: the board's process, and the inode of the only namespace in which ``host`` is it.
    namespace: tuple[int, int] | None = None

    def text(self) -> str:
        """The file's contents."""
        fields = {"version": VERSION, "address": self.host, "port": self.port}
        fields |= {"key": self.key.hex(), "namespace": self.namespace}
        return json.dumps(fields, indent=2) + "\n"

    def write(self, path: str | Path) -> None:
        """Writes a file that only its owner can read."""
        write_file(path, self.text(), private=True)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            with open(path, "rb") as file:
                fields = json.loads(file.read(_LARGEST_FILE))
            if fields["version"] != VERSION:
                raise ValueError(f"its version is {fields['version']!r}, not {VERSION}")
            port, key = int(fields["port"]), bytes.fromhex(fields["key"])
            if not 0 < port < 1 << 16:
                raise ValueError(f"{port} is not a port")
            if len(key) != KEY_BYTES:
                raise ValueError(f"its key has {len(key)} bytes, not {KEY_BYTES}")
            namespace = None
            if fields.get("namespace") is not None:
                pid, inode = fields["namespace"]
                namespace = (int(pid), int(inode))
            return cls(str(IPv4Address(fields["address"])), port, key, namespace)
        except OSError as error:
            raise NacreError(f"cannot read {path}: {error.strerror}") from error
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise NacreError(f"{path} is not a virtual board's info file: {cause}") from error
