"""The boards that this user has built for: their addresses and keys, one private file each."""

import json
import os
import re
from dataclasses import asdict, dataclass, field
from ipaddress import IPv4Address
from pathlib import Path

import platformdirs

from hw.errors import NacreError
from hw.files import write_file

VERSION = 1
_NAME = re.compile(r"[a-z][a-z0-9._-]{0,62}")


@dataclass(frozen=True)
class StoredNode:
    """What makes one board different from another with the same design."""

    name: str
    address: str
    netmask: str
    #: ``0.0.0.0`` for none.
    gateway: str
    mac: str
    #: 32 hexadecimal digits.
    key: str = field(repr=False)
    #: ``None`` stands for the board's own value.
    tx_delay_ns: float | None = None
    rx_delay_ns: float | None = None


def data_root() -> Path:
    """Holds what cannot be made again, unlike the cache. ``NACRE_DATA`` moves it."""
    return Path(os.environ.get("NACRE_DATA") or platformdirs.user_data_dir("nacre")).absolute()


def checked_name(name: str) -> str:
    """``name`` in lower case, if it can name a node."""
    if not _NAME.fullmatch(name.lower()):
        raise NacreError(
            f"{name!r} cannot name a board: start with a letter, "
            "and use at most 63 letters, digits, dots, dashes and underscores"
        )
    return name.lower()


def stored() -> list[StoredNode]:
    """Every stored node, by name."""
    return [_read(path) for path in sorted((data_root() / "nodes").glob("*.json"))]


def find(name_or_address: str) -> StoredNode:
    """The node that ``--node NAME`` or ``--node ADDRESS`` means."""
    nodes = stored()
    found = [node for node in nodes if name_or_address.lower() in (node.name, node.address)]
    if len(found) > 1:
        names = " and ".join(node.name for node in found)
        raise NacreError(f"{names} were built for {name_or_address}; give one of these names")
    if not found:
        known = ", ".join(f"{node.name} ({node.address})" for node in nodes) or "none"
        raise NacreError(
            f"no key is stored for {name_or_address!r}; python -m hw.build stores one for each "
            f"board that it builds for. Stored: {known}"
        )
    return found[0]


def save(node: StoredNode) -> Path:
    """Stores ``node`` in place of any other of its name."""
    path = private_folder("nodes") / f"{checked_name(node.name)}.json"
    write_file(
        path, json.dumps({"version": VERSION, **asdict(node)}, indent=2) + "\n", private=True
    )
    return path


def private_folder(name: str) -> Path:
    """A folder in :func:`data_root` that only this user can enter."""
    folder = data_root() / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise NacreError(
            f"cannot make {folder}: {error.strerror}; set NACRE_DATA to another folder"
        ) from error
    return folder


def _read(path: Path) -> StoredNode:
    try:
        fields = json.loads(path.read_bytes())
        if (version := fields.pop("version")) != VERSION:
            raise NacreError(f"{path} has format version {version}; this Nacre reads {VERSION}")
        node = StoredNode(**fields)
        for address in (node.address, node.netmask, node.gateway):
            IPv4Address(str(address))
        if (len(bytes.fromhex(node.key)), len(bytes.fromhex(node.mac.replace(":", "")))) != (16, 6):
            raise ValueError("the key must have 16 bytes and the MAC address 6")
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise NacreError(f"{path} is not a stored board ({error}); mend or remove it") from error
    return node
