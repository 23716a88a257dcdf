"""Puts one board's record and pin delays into a finished design, in place of placeholders."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from hw.errors import NacreError

_RAM_WORDS = re.compile(r"^(\.bram_init \d+\n)((?:[0-9a-f ]+\n)+)", re.MULTILINE)
_DELAY_WORD = re.compile(r"(?<=\.DELAY\.DEL_VALUE )[01]{7}$", re.MULTILINE)
_RAM_PARAMETERS = re.compile(r"(?: *\.INITVAL_[0-3][0-9A-F]\(320'h[0-9a-fx]{80}\),\n){64}")
_DELAY_PARAMETER = re.compile(r"(?<=\.DEL_VALUE\(32'd)\d+")


@dataclass(frozen=True)
class Patch:
    """New contents for a block RAM of 2,048 bytes, and new tap counts for delay cells."""

    placeholder: bytes
    contents: bytes = field(repr=False)
    #: From the tap count that marks some delay cells to the count that they get.
    taps: Mapping[int, int]

    def in_configuration(self, text: str) -> str:
        """``text``, a configuration in Project Trellis's format, with the patch in it."""
        rams = [
            match
            for match in _RAM_WORDS.finditer(text)
            if self._marks([int(word, 16) for word in match[2].split()])
        ]
        self._check(len(rams), {int(bits, 2) for bits in _DELAY_WORD.findall(text)})
        rows = (self.contents[start : start + 8] for start in range(0, len(self.contents), 8))
        words = "".join(" ".join(f"{byte:03x}" for byte in row) + "\n" for row in rows)
        text = text[: rams[0].start(2)] + words + text[rams[0].end(2) :]
        return _DELAY_WORD.sub(lambda match: f"{self._tap(int(match[0], 2)):07b}", text)

    def in_verilog(self, text: str) -> str:
        """``text``, a synthesised netlist, with the patch in it."""
        rams = [match for match in _RAM_PARAMETERS.finditer(text) if self._marks(_words(match[0]))]
        self._check(len(rams), set(map(int, _DELAY_PARAMETER.findall(text))))
        lines = ""
        for row in range(64):
            row_bytes = self.contents[32 * row : 32 * (row + 1)]
            value = sum(byte << _position(index) for index, byte in enumerate(row_bytes))
            lines += f"    .INITVAL_{row:02X}(320'h{value:080x}),\n"
        text = text[: rams[0].start()] + lines + text[rams[0].end() :]
        return _DELAY_PARAMETER.sub(lambda match: str(self._tap(int(match[0]))), text)

    def _marks(self, words: list[int]) -> bool:
        return bytes(word & 0xFF for word in words) == self.placeholder

    def _tap(self, count: int) -> int:
        return self.taps.get(count, count)

    def _check(self, rams: int, taps: set[int]) -> None:
        if rams != 1:
            raise NacreError(f"the record's placeholder is in {rams} block RAMs, not in one")
        if missing := set(self.taps) - taps:
            raise NacreError(f"the design has no delay cell marked with {min(missing)} taps")


def _position(index: int) -> int:
    """A row of ``INITVAL`` holds 32 words of 9 bits, each pair in 20 bits."""
    return 20 * (index // 2) + 9 * (index % 2)


def _words(parameters: str) -> list[int]:
    rows = [int(row.replace("x", "0"), 16) for row in re.findall(r"'h(\w+)", parameters)]
    return [row >> _position(index) & 0x1FF for row in rows for index in range(32)]
