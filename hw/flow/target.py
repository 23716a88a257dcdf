"""What ``hw.build`` asks of a board, and what it gets."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.vendor import LatticeECP5Platform

from hw import plugins
from hw.flow.design import Design
from hw.flow.patch import Patch
from hw.nodes import StoredNode


@dataclass(frozen=True)
class Blueprint:
    """A design that serves every board of one kind, and the way to make it one board's own."""

    design: Design
    parameters: Mapping[str, Any]
    #: The parameter to lower when the design does not fit.
    size_parameter: str | None
    #: The placer's seed to try first.
    seed: int
    patch_for: Callable[[StoredNode], Patch]


class Target(LatticeECP5Platform):
    """A platform that can join a role to a shell."""

    #: What openFPGALoader calls the board, if it has a programmer of its own.
    loader_board: ClassVar[str | None] = None
    #: The size of the configuration flash, all of which is saved before it is written.
    flash_bytes: ClassVar[int | None] = None

    @property
    def name(self) -> str:
        """The board's entry point, or else its class's name in lower case."""
        return plugins.name_of("board", type(self)) or type(self).__name__.lower()

    @abstractmethod
    def blueprint(self, role: str, parameters: Mapping[str, Any]) -> Blueprint:
        """The design with ``role``, a name or ``FILE.py:Name``, made from ``parameters``."""
