"""What has to go on whatever HTTP is doing."""

from shell.manage import dhcp
from shell.manage.board import keep_time, note
from shell.manage.ports import io


def do_chores() -> None:
    keep_time()
    if io.event.ready():
        note(io.event.get())
    dhcp.poll()


def glance() -> None:
    """For each byte of HTTP: a datagram is offered only briefly, and a lease may hang on it."""
    if dhcp.io.datagram_offered.value:
        do_chores()
