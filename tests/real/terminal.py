"""An agent program on a pseudo-terminal, and a human at its keys."""

import os
import pty
import re
import termios
import threading
import time
from contextlib import suppress

import psutil

from tests.support.site import PATIENCE, wait_for


def family(process):
    """The process and all that it has started."""
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def kill(processes):
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


class Terminal:
    def __init__(self, argv, env, cwd):
        self.raw, self.drawn_at = b"", time.monotonic()
        self.keys, screen = pty.openpty()
        termios.tcsetwinsize(screen, (40, 160))
        env = env | {"TERM": "xterm-256color"}
        self.process = psutil.Popen(
            ["setsid", "--ctty", *argv], stdin=screen, stdout=screen, stderr=screen, env=env, cwd=cwd
        )
        os.close(screen)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(OSError):
            while drawn := os.read(self.keys, 65536):
                self.raw, self.drawn_at = self.raw + drawn, time.monotonic()
                if b"\x1b[6n" in drawn:  # Where is the cursor?
                    os.write(self.keys, b"\x1b[1;1R")

    def text(self):
        return " ".join(re.sub(r"\x1b\[[0-9;?<>]*[a-zA-Z]", " ", self.raw.decode("ascii", "ignore")).split())

    def until(self, condition, patience=PATIENCE):
        return wait_for(condition, lambda: f"the agent, whose screen ends: {self.text()[-1500:]}", patience)

    def shows(self, words):
        self.until(lambda: words in self.text())

    def enter(self, line):
        # Keys are lost while a CLI is busy drawing, and an Enter right after text is taken for part of a paste.
        for keys in (line, "\r"):
            self.until(lambda: time.monotonic() - self.drawn_at > 1.5)
            if keys == line:
                self.raw = b""
            self.drawn_at = time.monotonic()
            os.write(self.keys, keys.encode())

    def press(self, key, until):
        """A key is lost on a dialog that has only just opened, so it is pressed again."""
        pressed = [time.monotonic()]

        def again():
            if not (done := until()) and time.monotonic() - pressed[0] > 1 + 4 * (len(pressed) > 1):
                os.write(self.keys, key)
                pressed[:] = [time.monotonic()] * 2
            return done

        self.until(again)

    def close(self):
        kill(family(self.process))
        self.process.wait()
        os.close(self.keys)
