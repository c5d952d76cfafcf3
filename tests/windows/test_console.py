"""How the end of a command under `run` is recorded."""

import os
import pty
import subprocess

import pytest

from tests.support.site import PATIENCE, wait_for
from tests.support.terminal import Screen
from tests.windows.machine import PYTHON

_OBEYS = "import time; open('ready', 'w'); time.sleep(600)"
_CRASHES_LATER = """import sys, time
try:
    open('ready', 'w'); time.sleep(600)
except KeyboardInterrupt:
    time.sleep(10); sys.exit(7)"""


@pytest.mark.parametrize(
    ("script", "code", "note"),
    [(_OBEYS, 130, "released: by hand"), (_CRASHES_LATER, 7, "released: crashed")],
    ids=["ends the command", "does not excuse a later crash"],
)
def test_ctrl_c(site, script, code, note):
    terminal, its_end = pty.openpty()
    words = [*site.program, "run", "--", PYTHON, "-c", script]
    process = subprocess.Popen(words, cwd=site.root, env=site.env, preexec_fn=lambda: os.login_tty(its_end))
    os.close(its_end)
    screen = Screen(process, terminal)
    wait_for((site.root / "ready").exists, lambda: screen.text)
    os.write(terminal, b"\x03")
    assert (process.wait(PATIENCE), site.release_note) == (code, note), screen.text


def test_the_status_of_a_command_is_read_and_passed_on(site):
    def seen_by_windows(status):
        command = [PYTHON, "-c", f"import ctypes; ctypes.windll.kernel32.ExitProcess(ctypes.c_uint({status}))"]
        script = "import subprocess, sys; print(subprocess.call(sys.argv[1:]))"
        return int(site.call(PYTHON, "-c", script, site.program[1], "run", "--", *command).stdout)

    assert (seen_by_windows(0xC000013A), site.release_note) == (130, "released: by hand")
    assert (seen_by_windows(0xC0000005), site.release_note) == (0xC0000005, "released: crashed")
