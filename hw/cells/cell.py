"""How a platform replaces a cell's body."""

from amaranth import Module
from amaranth.build import Platform
from amaranth.lib import wiring


class Cell(wiring.Component):
    """A component whose body a platform may replace with its chip's primitives.

    The platform's ``tuned_cells`` maps a cell's class to a function from the cell to a body that
    behaves the same in every cycle, or to ``None`` for a size that it does not serve.
    """

    def portable(self) -> Module:
        raise NotImplementedError

    def elaborate(self, platform: Platform | None) -> Module:
        tune = getattr(platform, "tuned_cells", {}).get(type(self))
        tuned = tune(self) if tune else None
        return self.portable() if tuned is None else tuned
