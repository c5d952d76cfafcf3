"""Changing files that are the user's own."""

import re
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from marvin_watch.system import native
from marvin_watch.system.files import write_atomic


def line_end_of(content: bytes) -> bytes:
    return found[0] if (found := re.search(rb"\r\n?|\n", content)) else b"\n"


def rewrite(file: Path, content: bytes) -> None:
    """It keeps its mode, and a link into someone's dotfiles stays a link."""
    target = file.resolve()
    if not target.exists():
        return write_atomic(target, content)
    mode = stat.S_IMODE(target.stat().st_mode)
    write_atomic(target, content, mode)
    return target.chmod(mode)  # Whatever the umask.


@contextmanager
def signals_deferred() -> Iterator[list[int]]:
    """Ctrl-C and its like take effect once the block is over. Gives the list of those that have come."""
    caught: list[int] = []
    before = {}
    with suppress(ValueError):  # No signal interrupts a thread other than the main one.
        for number in native.signals_to_pass_on():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                before[number] = signal.signal(number, lambda number, _: caught.append(number))
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
