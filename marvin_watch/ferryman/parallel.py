"""A large read, shared among child processes. What a child fails to deliver is read here, so they only save time.

Not `multiprocessing`: its children import the caller's script again, and its pools outlive a parent that is killed.
A child of ours is told its whole share at once and then only writes, so it ends with the pipe.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress

from marvin_watch import __version__
from marvin_watch.ferryman.entries import BATCH, RULES, Entry, Reader
from marvin_watch.system import native

_CHILD = "marvin_watch.ferryman.parallel"
# Each child takes 20 MB while it lasts, and this process could not keep up with many more.
_MOST_CHILDREN = 8
# After an upgrade under a running watcher, a child may read by other rules.
_EDITION = (__version__, RULES)
# A watcher may start on a hundred projects at once, and one read is enough to fill the cores.
_sharing = threading.Lock()


def read_all(reader: Reader, keys: list[str], now: int, most_children: int) -> Generator[Entry | None, None, None]:
    """The entry of each key, in their order. Closing the generator ends the children."""
    # A pipe holds the answers to several, so a child need not wait for its turn.
    batches = [keys[start : start + BATCH] for start in range(0, len(keys), BATCH)]
    wanted = min(_cores(), most_children, _MOST_CHILDREN)
    with ExitStack() as ending:
        children: list[_Child] = []
        if wanted > 1 and _sharing.acquire(blocking=False):
            ending.callback(_sharing.release)
            with suppress(OSError):
                while len(children) < wanted:
                    children.append(ending.enter_context(closing(_Child())))
        for number, child in enumerate(children):
            child.ask((_EDITION, reader, batches[number :: len(children)], now))
        for number, batch in enumerate(batches):
            answer = children[number % len(children)].answer() if children else None
            yield from answer or reader.read_all(batch, now)


def _cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Child:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] = subprocess.Popen(
            [sys.executable, "-P", "-m", _CHILD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            **native.DETACHED,
        )

    def ask(self, request: object) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:  # A dead child shows by its missing answer.
            pickle.dump(request, pipe)

    def answer(self) -> list[Entry | None] | None:
        """Its next batch. None from its first failure on."""
        assert self._process.stdout
        try:
            entries: list[Entry | None] = pickle.load(self._process.stdout)
        except Exception:  # A stream that is cut short or closed can raise nearly anything.
            self.close()
            return None
        return entries

    def close(self) -> None:
        with self._process:  # Closes the pipes, and waits.
            self._process.kill()


def _serve() -> None:
    """On any fault it just ends. The parent then meets the same fault, and has the words for it."""
    edition, reader, batches, now = pickle.load(sys.stdin.buffer)
    if edition == _EDITION:
        for batch in batches:
            pickle.dump(list(reader.read_all(batch, now)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
