"""The ``echo`` role's gateware."""

from amaranth import Module
from amaranth.build import Platform
from amaranth.lib import wiring

from shell.role import Role


class Echo(Role):
    """Replies to each request with its own bytes. Latency 0; one byte a cycle."""

    name = "echo"
    stateless = True
    self_contained = True

    def __init__(self) -> None:
        super().__init__()

    def elaborate(self, platform: Platform | None) -> Module:
        m = Module()
        wiring.connect(m, wiring.flipped(self.request), wiring.flipped(self.reply))
        return m
