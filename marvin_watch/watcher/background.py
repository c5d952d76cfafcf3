"""A watcher that outlives the terminal, for `run --watch`."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import one_line
from marvin_watch.memory.terms import SUPERVISED_VARIABLE, TOKEN_VARIABLE
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.state.lock import is_watched, watcher_pid
from marvin_watch.successors.environment import without_agent_run
from marvin_watch.system import native
from marvin_watch.system.files import locked, make_folder
from marvin_watch.system.process_tree import is_alive

_SECONDS_TO_START = 60
_LARGEST_OLD_LOG = 2**20
_NOT_THE_WATCHERS = (TOKEN_VARIABLE, SUPERVISED_VARIABLE, "NOTIFY_SOCKET", "WATCHDOG_USEC")
# It ends at once, so the watcher is nobody's descendant: some terminals kill a whole tree as they close.
_GO_BETWEEN = f"""import subprocess, sys
print(subprocess.Popen(sys.argv[1:], stdout=sys.stderr, **{native.DETACHED!r}).pid)"""


class Watching(NamedTuple):
    started: bool  # False if one was running already.
    pid: int | None
    log: Path | None  # Of one that was started now.


def start_watcher(project: Project) -> Watching:
    """Returns once a watcher has the project."""
    home = project.home.main
    home.create()
    with locked(home.start_lock, patience=2 * _SECONDS_TO_START):
        if is_watched(home):
            return Watching(False, watcher_pid(home), None)
        log = _log_file(home)
        with open(log, "ab") as output:
            earlier = output.tell()
            watch = [sys.executable, "-P", "-m", "marvin_watch", "watch", str(home.root)]
            env = {name: text for name, text in without_agent_run(os.environ).items() if name not in _NOT_THE_WATCHERS}
            pid = subprocess.run(
                [sys.executable, "-I", "-S", "-c", _GO_BETWEEN, *watch],
                cwd=home.root.anchor,  # Windows cannot move a folder that a process stands in.
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=output,
                check=False,
                **native.DETACHED,
            ).stdout
        with suppress(psutil.Error, ValueError):
            if _comes_up(psutil.Process(int(pid)), home, log, earlier):
                return Watching(True, int(pid), log)
        if is_watched(home):  # A service, say, was quicker.
            return Watching(False, watcher_pid(home), None)
    said = log.read_bytes()[earlier:].decode(errors="replace").strip().removeprefix("marvin-watch: ")
    raise MarvinError(
        f"The watcher did not start: {one_line(said[-600:], 600) or 'it gave no reason.'}\n",
        f"Its log is {log}, and `marvin-watch doctor` looks for the cause.",
    )


def _log_file(home: Home) -> Path:
    log = home.watcher_log
    make_folder(log.parent)
    if log.exists() and log.stat().st_size > _LARGEST_OLD_LOG:
        with suppress(PermissionError):  # On Windows, while someone reads it.
            log.replace(log.with_name("watcher.log.1"))
    log.touch(0o600)
    native.give_to_folders_owner(log, log.parent)
    return log


def _comes_up(watcher: psutil.Process, home: Home, log: Path, earlier: int) -> bool:
    """It takes its lock before it opens its database, so only its first words show that it got through."""
    give_up = time.monotonic() + _SECONDS_TO_START
    while is_alive(watcher):
        overdue = time.monotonic() > give_up
        if (overdue or log.stat().st_size > earlier) and is_watched(home):
            return True
        if overdue:
            watcher.kill()
        time.sleep(0.02)
    return False
