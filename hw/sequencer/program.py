"""A compiled program: the ROM, the data at power-up, and what they mean."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hw.sequencer import isa
from hw.sequencer.data import Data
from hw.sequencer.isa import Cell, Instruction, Op, Slot
from hw.sequencer.language import Array, Port


@dataclass(frozen=True, repr=False)
class Program:
    rom: list[int]
    #: The instruction at each address, and the address of each label.
    steps: list[Instruction]
    labels: dict[int | None, int]
    ports: list[Port]
    #: What each port number stands for.
    slots: list[Slot]
    bases: dict[Cell, int]
    data: Data

    @property
    def words(self) -> int:
        return len(self.rom)

    @property
    def data_words(self) -> int:
        return max((base + len(cell.init) for cell, base in self.bases.items()), default=0)

    def address(self, owner: Any, key: str | int) -> int:
        """Where an array's element, a field of ``Variables`` or a module's variable is."""
        cell, offset = self.data.find(owner, key)
        if cell not in self.bases:
            raise KeyError(f"the program never uses {key!r} of {owner!r}")
        return self.bases[cell] + offset

    def image(self, arrays: Mapping[Array, Iterable[int]] | None = None) -> bytes:
        """Data memory at power-up, in little-endian words, with new first words for ``arrays``."""
        words = [0] * isa.DATA_WORDS
        for cell, base in self.bases.items():
            words[base : base + len(cell.init)] = cell.init
        for array, values in (arrays or {}).items():
            for n, value in enumerate(values):
                words[self.address(array, n)] = value
        return b"".join(word.to_bytes(4, "little") for word in words)

    def memory(self, image: bytes | None = None) -> list[int]:
        """The words of ``image``, or of the program's own."""
        image = self.image() if image is None else image
        if len(image) != 4 * isa.DATA_WORDS:
            raise ValueError(f"an image has {4 * isa.DATA_WORDS} bytes, not {len(image)}")
        return [int.from_bytes(image[n : n + 4], "little") for n in range(0, len(image), 4)]

    def sizes(self) -> dict[str, int]:
        """The words that came from each function, largest first."""
        return dict(Counter(step.origin for step in self.steps).most_common())

    def listing(self) -> str:
        lines = []
        for address, step in enumerate(self.steps):
            parts = [step.op.name.lower() + " not" * step.negate]
            if step.op in (Op.SET, Op.SHIFT, *isa.NEAR):
                parts.append(str(step.value))
            if step.operand is not None:
                parts.append(str(step.operand))
            if step.target is not None:
                parts.append(f"-> {self.labels[step.target]}")
            lines.append(f"{address:4} {self.rom[address]:05x}  {' '.join(parts):40} {step.origin}")
        return "\n".join(lines)
