"""What has to go on whatever HTTP is doing."""

from shell.manage import dhcp
from shell.manage.board import keep_time, note
from shell.manage.ports import io


def do_chores() -> None:
    keep_time()
    if io.event.ready():
        note(io.event.get())
    dhcp.poll()
