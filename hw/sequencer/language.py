"""What a program imports. All of it also runs as plain Python, which defines its meaning."""

import copy
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

MASK = 0xFFFF_FFFF
SIGN = 0x8000_0000


def u32(value: int) -> int:
    """``value`` modulo 2**32, as every result is on a sequencer."""
    return int(value) & MASK


def before(a: int, b: int) -> bool:
    """Whether ``a < b`` among numbers that wrap around, such as times."""
    return bool((a - b) & SIGN)


def rotate_left(value: int, count: int) -> int:
    return u32(u32(value) << count % 32 | u32(value) >> -count % 32)


def pause() -> None:
    """Gives the hardware at least four more cycles."""


class Port:
    """A connection to the gateware. The object also holds a test's side of it."""

    name = ""

    def __init__(self, width: int) -> None:
        if not 1 <= width <= 32:
            raise ValueError(f"a port is 1 to 32 bits wide, not {width}")
        self.width = width
        self.mask = (1 << width) - 1


class Input(Port):
    """A value that the program reads."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.source: Callable[[], int] = int

    @property
    def value(self) -> int:
        return self.source() & self.mask

    @value.setter
    def value(self, value: int) -> None:
        self.source = lambda: value


class Output(Port):
    """A register that the program writes, and with ``strobe`` a pulse for each write."""

    def __init__(self, width: int, *, init: int = 0, strobe: bool = False) -> None:
        super().__init__(width)
        self.init = self._value = int(init)
        self.strobe = strobe
        self.on_write: Callable[[int], object] = int

    @property
    def value(self) -> int:
        return self._value

    @value.setter
    def value(self, value: int) -> None:
        self._value = value & self.mask
        self.on_write(self._value)


class Strobe(Port):
    """A pulse of one cycle for each call."""

    def __init__(self) -> None:
        super().__init__(1)
        self.count = 0
        self.on_call: Callable[[], object] = int

    def __call__(self) -> None:
        self.count += 1
        self.on_call()


class InStream(Port):
    """A stream that the program takes from."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.queue: deque[int] = deque()

    def ready(self) -> bool:
        return bool(self.queue)

    def peek(self) -> int:
        """What :meth:`get` would return; undefined unless :meth:`ready`."""
        return self.queue[0] & self.mask if self.queue else 0

    def get(self) -> int:
        """Waits for a beat. Plain Python cannot wait, and raises ``BlockingIOError``."""
        if not self.ready():
            raise BlockingIOError(f"{self.name} is empty")
        return self.queue.popleft() & self.mask


class OutStream(Port):
    """A stream that the program feeds, through a register of one beat."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.queue: deque[int] = deque()
        self.room = True
        self.on_write: Callable[[int], object] = int

    def ready(self) -> bool:
        return self.room

    def put(self, value: int) -> None:
        """Waits for room. Plain Python cannot wait, and raises ``BlockingIOError``."""
        if not self.ready():
            raise BlockingIOError(f"{self.name} is full")
        self.queue.append(value & self.mask)
        self.on_write(value & self.mask)


class Ports:
    """Names the ports that are its attributes. Each instance gets its own copy of its class's."""

    def __init__(self) -> None:
        for name, port in inspect.getmembers(type(self), lambda member: isinstance(member, Port)):
            setattr(self, name, copy.deepcopy(port))

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Port):
            value.name = value.name or name
        super().__setattr__(name, value)


class Field:
    """An annotated attribute of :class:`Variables`."""

    def __init__(self, name: str, default: Any) -> None:
        self.name = name
        self.default = default

    def __get__(self, owner: Any, _class: type | None = None) -> Any:
        return self if owner is None else vars(owner).get(self.name, self.default)

    def __set__(self, owner: Any, value: Any) -> None:
        vars(owner)[self.name] = u32(value) if isinstance(value, int) else value


class Variables:
    """Each attribute that a subclass annotates is a word of data memory."""

    #: The :class:`Records` that this is one of, and its place there.
    records: "Records[Any] | None" = None
    index = 0

    def __init_subclass__(cls) -> None:
        for name in inspect.get_annotations(cls):
            setattr(cls, name, Field(name, vars(cls).get(name, 0)))


V = TypeVar("V", bound=Variables)


class Records(Generic[V]):
    """``count`` instances of ``kind``, to be chosen among at run time."""

    def __init__(self, kind: Callable[[], V], count: int) -> None:
        if count < 1:
            raise ValueError(f"count must be at least 1, not {count}")
        self.members = [kind() for _ in range(count)]
        for index, member in enumerate(self.members):
            member.records, member.index = self, index

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: int) -> V:
        return self.members[index]

    def __iter__(self) -> Iterator[V]:
        return iter(self.members)


class Array:
    """``length`` words of data memory, at the address ``at`` if that is given."""

    def __init__(self, length: int, init: Iterable[int] = (), at: int | None = None) -> None:
        self.words = [u32(word) for word in init]
        if length < max(len(self.words), 1):
            raise ValueError(f"length must be at least {max(len(self.words), 1)}, not {length}")
        self.words += [0] * (length - len(self.words))
        self.at = at

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: int) -> int:
        return self.words[index]

    def __setitem__(self, index: int, value: int) -> None:
        self.words[index] = u32(value)

    def __iter__(self) -> Iterator[int]:
        return iter(self.words)
