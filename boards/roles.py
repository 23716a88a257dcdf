"""Fits a role to a board."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from boards.board import Board
from hw import plugins
from hw.errors import NacreError
from shell.role import Role


@dataclass(frozen=True)
class FittedRole:
    """A role, and the clock that the board's PLL really makes for it."""

    role: Role
    clock_mhz: float


def find_board(board: str | Board) -> Board:
    """The board with this name, or at ``FILE.py:Name``."""
    if isinstance(board, Board):
        return board
    return plugins.construct(plugins.find("board", board, Board), {})


def fit_role(
    role: str | type[Role], board: str | Board, parameters: Mapping[str, Any] | None = None
) -> FittedRole:
    """Makes ``role`` from the user's ``parameters`` and its own defaults for the board's chip.

    Values may be text, as from ``-p``. Every role takes ``clock_mhz``.
    """
    board = find_board(board)
    cls = plugins.find("role", role, Role) if isinstance(role, str) else role
    if not hasattr(cls, "name"):
        raise NacreError(f"the role {cls.__name__} must set name, by which clients know it")
    given = plugins.parse_parameters(cls, parameters or {}, clock_mhz=float)
    wanted_mhz = given.pop("clock_mhz", None)
    made = plugins.construct(cls, cls.defaults(board.part, dict(given)) | given)
    if wanted_mhz is None:
        wanted_mhz = made.clock_mhz(board.part)
    return FittedRole(made, board.nearest_clock_mhz(wanted_mhz))
