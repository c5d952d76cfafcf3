"""The real command line on a pseudo-terminal that is its own, and a person who answers it."""

import os
import termios
from contextlib import contextmanager

from tests.support import warm
from tests.support.site import MARVIN_WATCH, PATIENCE, wait_for
from tests.support.terminal import Screen


class Keyboard(Screen):
    def __init__(self, process, terminal):
        self._keys, self._answered = os.dup(terminal), 0
        super().__init__(process, terminal)

    def answer(self, question, keys):
        """Once the question has been put anew, and its prompt is the last thing on the screen."""

        def is_asked():
            last_line = self.text[self._answered :].rpartition("\n")[2]
            return question in last_line and last_line.endswith("] ")

        wait_for(is_asked, lambda: f"{question!r} in:\n{self.text}")
        self._answered = len(self.text)
        os.write(self._keys, (keys if keys in ("\x03", "\x04") else f"{keys}\n").encode())

    def ended(self):
        code = self.process.wait(PATIENCE)
        self.reader.join(PATIENCE)
        return code

    @property
    def words(self):
        return " ".join(self.text.split())


@contextmanager
def typing(site, *words, **env):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, 100))
    command = [*MARVIN_WATCH, *map(str, words)]
    env = site.env | {"TERM": "xterm-256color"} | env
    # Only a controlling terminal turns Ctrl-C into a signal.
    process = warm.start(command, site.root, env, theirs, log_in=True)
    os.close(theirs)
    keyboard = Keyboard(process, ours)
    try:
        yield keyboard
    finally:
        process.kill()
        process.wait()
        os.close(keyboard._keys)
    assert "Traceback" not in keyboard.text, keyboard.text
