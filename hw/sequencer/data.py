"""Gives each variable, array, table and string of a program its cell of data memory."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from hw.sequencer.isa import Cell, Word
from hw.sequencer.language import MASK, Array, Records, Variables, rotate_left
from hw.sequencer.tree import Place

LONGEST_STRING = 255


def kind_of(value: Any) -> Records[Any] | None:
    return value.records if isinstance(value, Variables) else None


def fits_a_word(value: Any) -> bool:
    return isinstance(value, int | bytes) or kind_of(value) is not None


class Data:
    def __init__(self) -> None:
        self._cells: dict[Hashable, tuple[Any, Cell]] = {}
        self._text = bytearray()
        #: A string is the number of a byte here, which is its length. Its own bytes follow.
        self.strings = Array(1)
        self.array(self.strings).name = "strings"

        strings = self.strings

        def byte_at(place: int) -> int:
            word = strings[place >> 2]
            if place & 2:
                word = rotate_left(word, 16)
            if place & 1:
                word = rotate_left(word, 8)
            return word >> 24

        self.byte_at = byte_at

    @property
    def cells(self) -> list[Cell]:
        return [cell for _, cell in self._cells.values()]

    def encode(self, value: Any) -> int:
        """The word that stands for a number, a string or a record."""
        if isinstance(value, bytes):
            return self._string(value)
        if kind_of(value) is not None:
            return value.index
        if not isinstance(value, int):
            raise ValueError(f"{value!r} is not a number, bytes or a record")
        if not ~MASK <= value <= MASK:
            raise ValueError(f"{value} does not fit 32 bits")
        return int(value) & MASK  # An IntFlag would keep its type, and Amaranth its width.

    def array(self, array: Array) -> Cell:
        cell = self._cell(array, None, "array", lambda: array.words)
        cell.at = array.at
        return cell

    def table(self, values: Sequence[Any]) -> Cell:
        words = tuple(map(self.encode, values))
        return self._cells.setdefault(words, (None, Cell("table", list(words))))[1]

    def field(self, owner: Variables, name: str) -> Place:
        """Each field of a set of records is an array, so that a record is an index."""
        group = owner.records or (owner,)
        cell = self._cell(next(iter(group)), name, name, lambda: [getattr(m, name) for m in group])
        return Place(Word(cell, owner.index), kind=kind_of(getattr(owner, name)))

    def module_variable(self, namespace: dict[str, Any], name: str) -> Place:
        value = namespace.get(name, 0)
        return Place(Word(self._cell(namespace, name, name, lambda: [value])), kind=kind_of(value))

    def find(self, owner: Any, key: str | int) -> tuple[Cell, int]:
        """The cell and offset of an element of an array, a field, or a module's variable."""
        if isinstance(key, int):
            identity, offset = (id(owner), None), range(len(owner))[key]
        elif isinstance(owner, Variables):
            identity, offset = (id(owner.records[0] if owner.records else owner), key), owner.index
        else:
            identity, offset = (id(vars(owner)), key), 0
        if identity not in self._cells:
            raise KeyError(f"the program never uses {key!r} of {owner!r}")
        return self._cells[identity][1], offset

    def _cell(self, owner: Any, key: str | None, name: str, init: Callable[[], list[Any]]) -> Cell:
        if (id(owner), key) not in self._cells:
            self._cells[id(owner), key] = (owner, Cell(name, list(map(self.encode, init()))))
        return self._cells[id(owner), key][1]

    def _string(self, text: bytes) -> int:
        if len(text) > LONGEST_STRING:
            raise ValueError(f"a string has at most {LONGEST_STRING} bytes, not {len(text)}")
        counted = bytes([len(text)]) + text
        if counted not in self._text:
            self._text += counted
            words = (self._text[n : n + 4].ljust(4, b"\0") for n in range(0, len(self._text), 4))
            self.array(self.strings).init = list(map(int.from_bytes, words))
        return self._text.index(counted)
