"""What HTTP and DHCP share: the record, the time, random numbers and the flight recorder."""

from hw.sequencer import Array, Records, Variables, rotate_left, u32
from shell import speck
from shell.manage.api import RECORDER_EVENTS
from shell.manage.ports import io
from shell.record import RECORD_WORDS, word_of


class Clock(Variables):
    """The time since reset, as of the last ``keep_time``. Unlike ``io.now`` it never wraps."""

    seconds: int = 0
    milliseconds: int = 0
    second_began: int = 0


class Generator(Variables):
    x: int = 0
    y: int = 0


class Entry(Variables):
    seconds: int = 0
    #: The detail, the event and the milliseconds, from the top down.
    facts: int = 0


class Recorder(Variables):
    count: int = 0


EVENT_SHIFT, DETAIL_SHIFT = 10, 16

record = Array(RECORD_WORDS, at=0)
clock = Clock()
generator = Generator()
recorder = Recorder()
entries = Records(Entry, RECORDER_EVENTS)


def keep_time() -> None:
    elapsed = u32(io.now.value - clock.second_began)
    while elapsed >= 1000:
        elapsed -= 1000
        clock.second_began = u32(clock.second_began + 1000)
        clock.seconds += 1
        random()  # Gathers the noise as it comes.
    clock.milliseconds = elapsed


def random() -> int:
    """Half of a block that chains all the noise so far through Speck64/128, as a CBC-MAC does.

    Its key comes from the secret, so nobody without that can foretell it, even with no noise.
    """
    generator.y ^= io.noise.value
    for index in range(word_of("schedule"), word_of("schedule") + speck.ROUNDS):
        generator.x = u32(rotate_left(generator.x, 24) + generator.y) ^ record[index]
        generator.y = rotate_left(generator.y, 3) ^ generator.x
    return generator.x


def note(event: int, detail: int = 0) -> None:
    """Records an event, and the low 16 bits of ``detail``, in place of the oldest."""
    entry = entries[recorder.count % RECORDER_EVENTS]
    entry.seconds = clock.seconds
    entry.facts = u32(detail << DETAIL_SHIFT) | event << EVENT_SHIFT | clock.milliseconds
    recorder.count += 1
