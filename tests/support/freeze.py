"""A real `beat`, stopped at the worst moment."""

import os
import subprocess
from contextlib import contextmanager

from tests.support.watcher import RIGGED


@contextmanager
def frozen_beat(site, *words):
    """It holds the write lock, and has written nothing yet."""
    beat = subprocess.Popen(
        [*RIGGED, "beat", *words], cwd=site.root, env=site.env | {"FREEZE": "writer"}, stderr=subprocess.DEVNULL
    )
    try:
        assert os.WIFSTOPPED(os.waitpid(beat.pid, os.WUNTRACED)[1])
        yield beat
    finally:
        beat.kill()
        beat.wait()
