"""The management program's start and main loop."""

from functools import cache

from hw.sequencer import Program, compile_program
from shell.manage import dhcp
from shell.manage.api import Event
from shell.manage.board import clock, note, random, record
from shell.manage.calls import admit_tenant
from shell.manage.chores import do_chores
from shell.manage.ports import io, loader
from shell.manage.server import serve_packet
from shell.record import RECORD_WORDS, Record, word_of


def main() -> None:
    io.mac.value = record[word_of("mac")]
    io.mac.value = record[word_of("mac") + 1]
    # A reset, unlike a power-up, leaves the RAM as it was.
    clock.seconds = clock.milliseconds = clock.second_began = 0
    note(Event.BOOT)
    admit_tenant()
    dhcp.start()
    io.booted.value = 1
    io.tcp_secret.value = random()
    io.tcp_secret.value = random()
    while True:
        do_chores()
        if io.received.ready():
            io.serving.value = 1
            serve_packet()
            io.serving.value = 0


def load_and_run() -> None:
    for index in range(RECORD_WORDS):
        loader.record_index.value = index
        record[index] = loader.record_word.value
    main()


@cache
def program(*, loaded: bool = False) -> Program:
    """The compiled program, which is the same for every board and role."""
    if loaded:
        return compile_program(load_and_run, io, dhcp.io, loader)
    return compile_program(main, io, dhcp.io)


def record_image(contents: Record | None = None) -> bytes:
    """The program's data RAM with a board's record; with none, as it is in a cached design."""
    return program().image({record: contents.words()} if contents else {})
