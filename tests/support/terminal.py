"""The real command line on a pseudo-terminal of 80 columns, or on a pipe, read while it runs."""

import os
import re
import termios
import threading
from contextlib import contextmanager, suppress

from tests.support import warm
from tests.support.site import MARVIN_WATCH, PATIENCE, wait_for


class Screen:
    def __init__(self, process, source):
        self.process, self._bytes = process, b""
        self.reader = threading.Thread(target=self._read, args=(source,), daemon=True)
        self.reader.start()

    def _read(self, source):
        with suppress(OSError):  # How a terminal says that the program has ended.
            while chunk := os.read(source, 2**16):
                self._bytes += chunk
        os.close(source)

    @property
    def raw(self):
        return self._bytes.decode(errors="replace")

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.raw)

    def wait(self, words):
        wait_for(lambda: words in self.text, lambda: f"{words!r} in:\n{self.text}")


@contextmanager
def running(site, *words, terminal=True, **env):
    ours, theirs = os.openpty() if terminal else os.pipe()
    if terminal:
        termios.tcsetwinsize(theirs, (40, 80))
    env = site.env | {"TERM": "xterm-256color"} | env
    command = [*MARVIN_WATCH, *map(str, words)]
    process = warm.start(command, site.root, env, theirs)
    os.close(theirs)
    screen = Screen(process, ours)
    try:
        yield screen
    finally:
        process.kill()
        process.wait()
        screen.reader.join(10)
    assert "Traceback" not in screen.text, screen.text


def on_terminal(site, *words, code=0, **env):
    with running(site, *words, **env) as screen:
        assert screen.process.wait(PATIENCE) == code, screen.text
    return screen


def is_plain(text):
    return not re.search("[\x1b\u2500-\u259f]", text)
