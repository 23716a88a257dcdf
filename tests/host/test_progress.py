import io
import itertools
import re
import threading

from rich.console import Console

from host import progress


class Log(io.StringIO):
    def __init__(self):
        super().__init__()
        self.estimated = threading.Event()

    def write(self, text):
        if re.search(r"50% 7 reads .* left \d+:\d\d:\d\d", text):
            self.estimated.set()
        return super().write(text)


def test_a_log_file_gets_plain_lines_with_the_time_left(monkeypatch):
    log, clock = Log(), itertools.count()
    console = Console(file=log, force_terminal=False, width=100, get_time=lambda: next(clock))
    monkeypatch.setattr(progress, "_console", console)
    monkeypatch.setattr(progress, "LOG_SECONDS", 0.01)
    with progress.progress("[bold]a.fq", total=1000, unit="reads") as bar:
        bar.advance(3, done=250)
        bar.advance(4, done=500)
        assert log.estimated.wait(30)
    assert "[bold]a.fq" in log.getvalue()
    assert "\x1b" not in log.getvalue()
