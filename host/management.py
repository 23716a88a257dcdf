"""A client for a board's management API, which docs/management.md describes."""

import http.client
import json
import operator
import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from host.table import Table, checked_table
from host.target import Target, find_target, info_target
from hw import nodes
from hw.errors import NacreError
from sim.info import BoardInfo

#: Longer than other clients can keep a board's management waiting.
TIMEOUT_SECONDS = 30.0
_LONGEST_REPLY = 1 << 16
_HINTS = {
    401: "it has another secret than the one that is stored for it",
    504: "the role does not answer",
}


class Refused(NacreError):
    """The board has answered with an error, whose HTTP code is ``status``."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Management:
    """One board's management. It holds no connection, so any thread may use it."""

    def __init__(self, target: Target, timeout: float = TIMEOUT_SECONDS) -> None:
        if not target.secret:
            raise NacreError(f"cannot manage {target.name}: that file is a tenant's, with no token")
        self.target = target
        self._timeout = timeout

    def status(self) -> dict[str, Any]:
        """What the board is and runs, its node id, link, uptime, temperature and counters."""
        return self._call("GET", "/status")

    def recorder(self) -> list[dict[str, Any]]:
        """The flight recorder's events, oldest first: ``time``, ``event`` and ``detail``."""
        return self._call("GET", "/recorder")["events"]

    def set_node_id(self, node_id: int) -> None:
        self._call("PUT", "/node_id", _word("a node id", node_id))

    def set_routing(self, table: Table) -> None:
        """Replaces the table from node ids to addresses. An empty one closes the role's ports."""
        self._call("POST", "/routing", json.dumps(checked_table(table)))

    def start_role(self) -> None:
        """Raises the role's ``start``."""
        self._call("POST", "/role/start")

    def reset_role(self) -> None:
        """Resets and stops the role, closes its session and connections, and clears its fault."""
        self._call("POST", "/role/reset")

    def read_register(self, address: int) -> int:
        return self._call("GET", f"/role/registers/{_word('an address', address)}")["value"]

    def write_register(self, address: int, value: int) -> None:
        path = f"/role/registers/{_word('an address', address)}"
        self._call("PUT", path, _word("a register's value", value))

    def new_tenant(self) -> bytes:
        """Clears the routing and the node id, resets the role, and returns the board's new key.

        The key is also stored where the secret came from, so that this user's jobs go on working.
        """
        target = self.target
        if target.stored:
            with nodes.lock():
                key = self._new_key()
                nodes.save(replace(nodes.find(target.stored.name), tenant_key=key.hex()))
        else:
            key = self._new_key()
            if target.file:
                replace(BoardInfo.read(target.file), key=key).write(target.file)
        return key

    def _new_key(self) -> bytes:
        if not nodes.is_token(key := self._call("POST", "/tenant").get("key")):
            raise NacreError(f"{self.target.name} has sent a key that is not 32 hexadecimal digits")
        return bytes.fromhex(str(key))

    def _call(self, method: str, path: str, body: str | None = None) -> dict[str, Any]:
        # Not urllib, which would hand the secret to a proxy or carry it along a redirection.
        target = self.target
        connection = http.client.HTTPConnection(target.host, target.http_port, self._timeout)
        try:
            with closing(connection):
                connection.request(method, path, body, {"Authorization": f"Bearer {target.secret}"})
                with connection.getresponse() as response:
                    text = response.read(_LONGEST_REPLY)
            if (status := response.status) != http.HTTPStatus.OK:
                cause = _HINTS.get(status) or http.client.responses.get(status, "").lower()
                raise Refused(f"{target.name} refused {method} {path}: {cause} ({status})", status)
            if not isinstance(reply := json.loads(text), Mapping):
                raise ValueError
        except OSError as error:
            advice = "start it again with python -m sim" if target.local else "run nacre doctor"
            raise NacreError(
                f"cannot reach the management of {target.name}: {error.strerror or error}; {advice}"
            ) from None
        except (http.client.HTTPException, ValueError, RecursionError):
            raise NacreError(f"{target.name} does not answer {path} as a Nacre board") from None
        return dict(reply)


def manage(
    node: str | os.PathLike[str] | BoardInfo, timeout: float = TIMEOUT_SECONDS
) -> Management:
    """The management of the board that ``node`` names as for ``connect``, or of a virtual one."""
    if isinstance(node, BoardInfo):
        return Management(info_target("the virtual board", node), timeout)
    return Management(find_target(node), timeout)


def _word(what: str, value: int) -> str:
    if not 0 <= operator.index(value) < 1 << 32:
        raise NacreError(f"{what} must be from 0 to {(1 << 32) - 1}, not {value}")
    return str(operator.index(value))
