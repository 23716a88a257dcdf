"""The boundary between the shell and a role."""

from typing import Any, ClassVar

from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw.part import Part
from hw.stream import packet_stream

BOUNDARY_VERSION = 1


class Role(wiring.Component):
    """The user's part of a design. Its ``sync`` domain is the role's own clock.

    A role answers each packet on ``request`` with one packet on ``reply``, in order, and may work
    on many at once. Its parameters are the annotated keyword arguments of its constructor, which
    passes them on to this one so that the board can tell its clients. A reset may come at any
    time, and lasts at least 64 cycles.
    """

    name: ClassVar[str]
    #: A reply depends on its request alone, so the shell may run a request again.
    stateless: ClassVar[bool] = False
    #: The gateware depends only on the parameters and its package's Python files, so the virtual
    #: board need not elaborate it at each start. A subclass must say so again.
    self_contained: ClassVar[bool] = False
    #: The parameter to lower when the design does not fit.
    size_parameter: ClassVar[str | None] = None
    #: The placer's seed to try first, by board.
    seeds: ClassVar[dict[str, int]] = {}

    # A role is often made only to be described, so Amaranth need not warn that it went unused.
    _MustUse__silence = True

    request: stream.Interface
    reply: stream.Interface

    def __init__(self, **parameters: int | str) -> None:
        self.parameters = parameters
        super().__init__({"request": In(packet_stream()), "reply": Out(packet_stream())})

    @classmethod
    def defaults(cls, part: Part, given: dict[str, Any]) -> dict[str, Any]:
        """Values for the parameters that depend on the chip and that the user has not ``given``."""
        return {}

    def clock_mhz(self, part: Part) -> float:
        """The clock that the role closes timing at on ``part``."""
        return 125.0
