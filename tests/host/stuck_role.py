"""A role that is for ever busy."""

from amaranth import Module

from shell.role import Role


class Stuck(Role):
    name = "stuck"

    def __init__(self) -> None:
        super().__init__()

    def elaborate(self, platform):
        return Module()
