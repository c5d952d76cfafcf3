"""A watcher that outlives the terminal. Once one was asked for, `run` and the hooks see to it that one is there.

Hooks come this way, so psutil is imported only where a watcher is started or ended.
"""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from marvin_watch.agents.dialect import HookEvent, Payload
from marvin_watch.base.access import ACCESS_VARIABLE
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import one_line
from marvin_watch.hooks.gate import RUN_VARIABLE
from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.memory.terms import SUPERVISED_VARIABLE, TOKEN_VARIABLE, is_supervised, load_terms
from marvin_watch.project import presence
from marvin_watch.project.home import Home, load
from marvin_watch.project.locate import PROJECT_VARIABLE, Project
from marvin_watch.state.lock import is_watched, watcher_pid
from marvin_watch.system import native
from marvin_watch.system.files import locked, make_folder, remove_file
from marvin_watch.system.process import ProcessRef, ancestors, look_up

_SECONDS_TO_START, _SECONDS_TO_END, _SECONDS_TO_WAKE = 60, 8, 5
_LARGEST_OLD_LOG = 2**20
_NOT_THE_WATCHERS = (
    *(TOKEN_VARIABLE, SUPERVISED_VARIABLE, PROJECT_VARIABLE, ACCESS_VARIABLE, RUN_VARIABLE),
    *("NOTIFY_SOCKET", "WATCHDOG_USEC"),
)
_OF_ANY_PROCESS = ("HOME", "USER", "LOGNAME", "SHELL", "LANG", "TZ", "TMPDIR", "TEMP", "SYSTEMROOT", "USERPROFILE")
# It ends at once, so the watcher is nobody's descendant: some terminals kill a whole tree as they close.
_GO_BETWEEN = f"""import subprocess, sys
print(subprocess.Popen(sys.argv[1:], stdout=sys.stderr, **{native.DETACHED!r}).pid)"""


class Watching(NamedTuple):
    started: bool  # False if one was running already.
    pid: int | None
    log: Path | None  # Of one that was started now.


def start_watcher(project: Project) -> Watching:
    """Returns once a sound watcher has the project."""
    home = project.home.main
    home.create()
    with locked(home.start_lock, patience=2 * _SECONDS_TO_START):
        make_way(home, on_demand=True)
        if is_watched(home):
            return Watching(False, watcher_pid(home), None)
        log = _log_file(home)
        earlier = log.stat().st_size
        if (pid := _spawn(home, log, os.environ)) and _comes_up(pid, home, log, earlier):
            return Watching(True, pid, log)
        if is_watched(home):  # A service, say, was quicker.
            return Watching(False, watcher_pid(home), None)
    said = log.read_bytes()[earlier:].decode(errors="replace").strip().removeprefix("marvin-watch: ")
    raise MarvinError(
        f"The watcher did not start: {one_line(said[-600:], 600) or 'it gave no reason.'}\n",
        f"Its log is {log}, and `marvin-watch doctor` looks for the cause.",
    )


def revive_watcher(payload: Payload, project: Project) -> None:
    """For a hook, which cannot wait. A watcher that does not come up is tried again a minute later."""
    with suppress(MarvinError, OSError):
        home = project.home.main
        if not presence.needs_watcher(home) or _would_race(payload, project):
            return
        with locked(home.start_lock, patience=0):
            with suppress(FileNotFoundError):
                if 0 <= time.time() - home.starting_watcher.stat().st_mtime < _SECONDS_TO_START:
                    return
            home.starting_watcher.touch()
            _spawn(home, _log_file(home), _environment_for_hook(home))


def _would_race(payload: Payload, project: Project) -> bool:
    """The human has opened a session beside a dead holder. Its first prompt takes the work up, before any successor."""
    if payload.moment is not HookEvent.START:
        return False
    view, holder = read_lease_view(project, time.time_ns()), load_terms(project.home).bound
    if not view or not holder or holder.has(payload.session):
        return False
    return bool(view.lease.death) or (not view.lease.released and holder.agent.process.has_ended())


def stop_watcher(project: Project) -> bool:
    """For good: nothing starts one until it is asked for again. False if none was running."""
    home = project.home.main
    remove_file(home.wanted_watcher)
    if not is_watched(home):
        return False
    watcher = presence.running(home)
    process = watcher.process if watcher and watcher.alone else _of_earlier_release(home)
    if not process:
        cause = "The watcher also watches other projects, or runs where this command cannot reach it."
        raise MarvinError(cause, "End it where it was started. Nothing will start it again.")
    _end(process)
    return True


def make_way(home: Home, *, on_demand: bool) -> None:
    """End a watcher that is broken, and for `watch` or the service also one that `run` or a hook started."""
    watcher = presence.running(home)
    if not watcher or not watcher.alone or watcher.process.pid == os.getpid():
        return
    give_up = time.monotonic() + _SECONDS_TO_WAKE
    while not presence.has_pulse(home) and time.monotonic() < give_up:  # The machine may only have slept.
        time.sleep(0.1)
    if presence.flaw_of_watcher(home) or (watcher.on_demand and not on_demand):
        _end(watcher.process)


def _of_earlier_release(home: Home) -> ProcessRef | None:
    """It is named only in the open lock, which an agent can write, so its command line has to bear that out."""
    pid = watcher_pid(home)
    found = look_up(pid) if pid else None
    return found.ref() if found and found.argv[-3:] == ["marvin_watch", "watch", str(home.root)] else None


def _end(process: ProcessRef) -> None:
    """Its successor carries on, and the next watcher adopts it."""
    import psutil

    with suppress(psutil.Error):
        watcher = psutil.Process(process.pid)
        for signal in (watcher.terminate, watcher.kill):
            if process.is_running():
                signal()
            give_up = time.monotonic() + _SECONDS_TO_END
            while process.is_running() and time.monotonic() < give_up:
                time.sleep(0.02)


def _environment_for_hook(home: Home) -> Mapping[str, str]:
    """The agent's own, since a CLI may keep its login from its hooks. A successor's has its account and its limits."""
    from marvin_watch.system.process_tree import environment_of

    if is_supervised():
        saved = load(home.wanted_watcher, lambda document: dict(document["env"]), remedy="") or {}
        return {name: os.environ[name] for name in _OF_ANY_PROCESS if name in os.environ} | saved
    agent = next((each for each in ancestors() if " hook --cli " not in " ".join(each.argv)), None)
    return {**(environment_of(agent.pid) if agent else {}), **os.environ}


def _spawn(home: Home, log: Path, inherited: Mapping[str, str]) -> int | None:
    import subprocess

    from marvin_watch.successors.environment import AGENT_VARIABLE, without_agent_run

    dropped = (*_NOT_THE_WATCHERS, AGENT_VARIABLE) if TOKEN_VARIABLE in inherited else _NOT_THE_WATCHERS
    watch = [sys.executable, "-P", "-m", "marvin_watch", "watch", "--on-demand", str(home.root)]
    with open(log, "ab") as output:
        pid = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _GO_BETWEEN, *watch],
            cwd=home.root.anchor,  # Windows cannot move a folder that a process stands in.
            env={name: text for name, text in without_agent_run(inherited).items() if name not in dropped},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            check=False,
            **native.DETACHED,
        ).stdout
    return int(pid) if pid.strip().isdigit() else None


def _log_file(home: Home) -> Path:
    log = home.watcher_log
    make_folder(log.parent)
    if log.exists() and log.stat().st_size > _LARGEST_OLD_LOG:
        with suppress(PermissionError):  # On Windows, while someone reads it.
            log.replace(log.with_name("watcher.log.1"))
    log.touch(0o600)
    native.give_to_folders_owner(log, log.parent)
    return log


def _comes_up(pid: int, home: Home, log: Path, earlier: int) -> bool:
    """It takes its lock before it opens its database, so only its first words show that it got through."""
    give_up = time.monotonic() + _SECONDS_TO_START
    found = look_up(pid)
    while found and found.ref().is_running():
        overdue = time.monotonic() > give_up
        if (overdue or log.stat().st_size > earlier) and is_watched(home):
            return True
        if overdue:
            _end(found.ref())
        time.sleep(0.02)
    return False
