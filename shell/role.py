"""The boundary between the shell and a role."""

from collections.abc import Container, Sequence
from typing import Any, ClassVar

from amaranth import Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw.logic import one_of
from hw.part import Part
from hw.stream import packet_stream
from shell.net.formats import flags

BOUNDARY_VERSION = 2
#: Why a role is cut off.
FAULTS = flags("role_stalled", "role_flooded", "role_truncated", "role_bad_length")
MAX_REGISTERS = 256
#: One access to a register. It is done, and ``value`` is read, when ``ready`` meets ``valid``.
REGISTERS = wiring.Signature(
    {
        "valid": Out(1),
        "write": Out(1),
        "address": Out(range(MAX_REGISTERS)),
        "data": Out(32),
        "ready": In(1),
        "value": In(32),
    }
)


def stream_pairs(*, udp: bool, tcp: bool) -> dict[str, str]:
    """The name of each stream into a role, and of its partner out."""
    pairs = {f"{name}_in": f"{name}_out" for name, on in (("udp", udp), ("tcp", tcp)) if on}
    return {"request": "reply", **pairs}


def role_signature(*, udp: bool = False, tcp: bool = False) -> wiring.Signature:
    """A role's ports."""
    pairs = stream_pairs(udp=udp, tcp=tcp)
    return wiring.Signature(
        {
            **dict.fromkeys(pairs, In(packet_stream())),
            **dict.fromkeys(pairs.values(), Out(packet_stream())),
            "node_id": In(32),
            "start": In(1),
            "busy": Out(1),
            "registers": In(REGISTERS),
        }
    )


class Role(wiring.Component):
    """The user's part of a design. Its ``sync`` domain is the role's own clock.

    A role answers each packet on ``request`` with one packet on ``reply``, in order, and may work
    on many at once. Its parameters are the annotated keyword arguments of its constructor, which
    passes them on to this one so that the board can tell its clients. A reset may come at any
    time, and lasts at least 64 cycles. docs/roles.md has the whole contract.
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
    #: It takes a byte of a request in every cycle and says no more than it hears, so clients may
    #: send further ahead than the shell's buffer holds.
    keeps_pace: ClassVar[bool] = False
    #: Asks for ``udp_in`` and ``udp_out``. Like the next three, a constructor may set it first.
    udp: bool = False
    #: Asks for ``tcp_in`` and ``tcp_out``.
    tcp: bool = False
    #: How many addresses ``registers`` answers, from 0.
    register_count: int = 0
    #: How long it may leave work waiting with no byte moved and ``busy`` low: a power of two.
    patience_ms: int = 4096

    # A role is often made only to be described, so Amaranth need not warn that it went unused.
    _MustUse__silence = True

    request: stream.Interface
    reply: stream.Interface
    udp_in: Any
    udp_out: Any
    tcp_in: Any
    tcp_out: Any
    registers: Any
    node_id: Signal
    start: Signal
    busy: Signal

    def __init__(self, **parameters: int | str) -> None:
        if not 0 <= self.register_count <= MAX_REGISTERS:
            raise ValueError(
                f"register_count must be from 0 to {MAX_REGISTERS}, not {self.register_count}"
            )
        self.parameters = parameters
        super().__init__(role_signature(udp=self.udp, tcp=self.tcp))

    @classmethod
    def defaults(cls, part: Part, given: dict[str, Any]) -> dict[str, Any]:
        """Values for the parameters that depend on the chip and that the user has not ``given``."""
        return {}

    def clock_mhz(self, part: Part) -> float:
        """The clock that the role closes timing at on ``part``."""
        return 125.0

    def expose(self, m: Module, values: Sequence[Value], writable: Container[int] = ()) -> None:
        """Serves ``values`` as the registers. Those at the ``writable`` addresses are signals."""
        if len(values) != self.register_count:
            raise ValueError(f"register_count is {self.register_count}, not {len(values)}")
        port = self.registers
        chosen = Signal(len(values))
        m.d.sync += port.ready.eq(port.valid & ~port.ready)
        m.d.comb += port.value.eq(one_of(zip(chosen, values, strict=True)))
        for address, value in enumerate(values):
            m.d.sync += chosen[address].eq(port.address == address)
            if address in writable:
                with m.If(port.ready & port.write & chosen[address]):
                    m.d.sync += value.eq(port.data)
