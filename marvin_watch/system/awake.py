"""Keeping the machine from idling to sleep.

The system's own program holds the lock while a child of its reads a pipe from us, so a watcher that is killed frees it.
"""

import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.text import one_line
from marvin_watch.system import native
from marvin_watch.system.threads import meanwhile

_SECONDS_TO_ANSWER, _SECONDS_TO_RETRY = 10, 600
# ES_CONTINUOUS | ES_SYSTEM_REQUIRED, for as long as the thread lives.
_ON_WINDOWS = """
import ctypes, sys
if ctypes.windll.kernel32.SetThreadExecutionState(0x80000001):
    print(input(), flush=True)
    sys.stdin.read()
"""

Inhibitor = subprocess.Popen[bytes]


def inhibit() -> Inhibitor:
    """Returns once the lock is really held. Raises MarvinError with the reason if it cannot be."""
    why = "this system has neither systemd-inhibit nor caffeinate"
    for argv in _commands():
        try:
            pipe = subprocess.PIPE
            process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, **native.DETACHED)
        except OSError as error:
            why = describe(error)
            continue
        if not (why := _why_not_held(process)):
            return process
        release(process)
    raise MarvinError(why)


def release(process: Inhibitor) -> None:
    with suppress(OSError), process:
        try:
            process.communicate(timeout=1)
        except subprocess.TimeoutExpired:
            process.kill()


class Wakefulness:
    """One lock for all who want it. Nobody waits for it to be had."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._wanting: set[object] = set()
        self._inhibitor: Future[Inhibitor] | None = None
        self._tried = 0.0

    def want(self, who: object, wanted: bool) -> None:
        with self._guard:
            if wanted:
                self._wanting.add(who)
            else:
                self._wanting.discard(who)
            if self._inhibitor and (not self._wanting or self._is_lost(self._inhibitor)):
                self._inhibitor.add_done_callback(_release_if_held)
                self._inhibitor = None
            if self._wanting and not self._inhibitor and any(_commands()):
                self._inhibitor, self._tried = meanwhile(inhibit), time.monotonic()

    def _is_lost(self, inhibitor: Future[Inhibitor]) -> bool:
        if not inhibitor.done():
            return False
        if inhibitor.exception():
            return time.monotonic() > self._tried + _SECONDS_TO_RETRY
        return inhibitor.result().poll() is not None


def _release_if_held(inhibitor: Future[Inhibitor]) -> None:
    if not inhibitor.exception():
        release(inhibitor.result())


def _commands() -> Iterator[list[str]]:
    """Each echoes a line once it has the lock."""
    if sys.platform == "win32":
        yield [sys.executable, "-I", "-c", _ON_WINDOWS]
    if program := shutil.which("caffeinate"):
        yield [program, "-i", "cat"]
    if program := shutil.which("systemd-inhibit"):
        for what in ("sleep:idle", "idle"):  # Only a local session may block sleep.
            yield [program, f"--what={what}", "--who=marvin-watch", "--why=A task is open", "cat"]


def _why_not_held(process: Inhibitor) -> str:
    assert process.stdin and process.stdout
    with suppress(OSError):
        process.stdin.write(b"held\n")
        process.stdin.flush()
    try:
        said = meanwhile(process.stdout.readline).result(_SECONDS_TO_ANSWER).decode(errors="replace").strip()
    except (TimeoutError, OSError):
        process.kill()
        return "the request for it got no answer"
    return "" if said == "held" else one_line(said or "the request for it was refused")
