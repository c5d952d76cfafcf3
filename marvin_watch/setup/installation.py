"""Writing or removing the service's file, and telling the manager. Each step is reported as it is done."""

import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.text import one_line
from marvin_watch.memory.terms import is_supervised
from marvin_watch.project.home import Home, save
from marvin_watch.project.locate import Project, open_project
from marvin_watch.project.settings import Settings
from marvin_watch.setup.service import left_behind, service_name, variables_for
from marvin_watch.setup.service_forms import MANAGERS, NATIVE, Command, Manager
from marvin_watch.system.files import write_atomic
from marvin_watch.watcher.background import stop_watcher

_SECONDS_TO_ANSWER = 120  # Longer than systemd waits for a service to be ready.
_SECONDS_TO_UNLOAD = 60  # launchd kills after 20 at most.


def want_watcher(home: Home) -> None:
    """With the variables that a service would get, for when only a successor's hook is there to start one."""
    home.create()
    if home.owner:
        save(home.wanted_watcher, {"env": variables_for(home, os.environ)})


def retire_older_watcher(project: Project) -> Project:
    """One of an earlier release sees neither our sessions nor the tasks, so it is ended, and one of ours is asked for.

    Returns the project, whose files have then moved. A service comes back by itself, as this release.
    """
    if project.home.is_old and not is_supervised():
        with suppress(MarvinError):  # It is out of reach, and `status` says that it has to be restarted.
            if stop_watcher(project):
                project = open_project(project.root)
                want_watcher(project.home.main)
    return project


def is_installed(home: Home) -> bool:
    return MANAGERS[NATIVE](service_name(home.root)).file.exists()


def warnings_for(project: Project, settings: Settings) -> Iterator[str]:
    if names := left_behind(settings, os.environ):
        yield (
            f"The service will not have these variables of your shell: {', '.join(names)}.\n"
            f"Put what it needs in {project.home.config}; a successor's variables go in its `env`."
        )


def install(manager: Manager, text: str) -> Iterator[str]:
    write_atomic(manager.file, text.encode(manager.encoding), 0o644)
    yield f"Wrote {manager.file}."
    if why := _failure(manager.probe):
        yield f"It is NOT running yet, because {manager.title} does not answer ({why})."
        yield f"Where it does, finish with:\n{_listed(manager.start)}"
    else:
        _unload(manager)
        for done, command in enumerate(manager.start):
            if why := _failure(command):
                raise MarvinError(
                    f"`{_shown(command)}` failed: {why}\n"
                    f"If a watcher runs in a terminal, stop it; `marvin-watch doctor` finds other causes. "
                    f"Then finish with:\n{_listed(manager.start[done:])}"
                )
        yield "Started the watcher. `marvin-watch status` shows what it sees."
    yield manager.advice


def uninstall(manager: Manager) -> Iterator[str]:
    if not manager.file.exists():
        yield f"No service is installed for this project: there is no {manager.file}."
        return
    unanswered = _failure(manager.probe)
    failures = [] if unanswered else [(command, why) for command in manager.stop if (why := _failure(command))]
    # Even so the file goes: stopping also fails for a service that was never loaded.
    manager.file.unlink()
    yield f"Removed {manager.file}."
    if unanswered:
        yield f"Nothing was stopped, because {manager.title} does not answer ({unanswered})."
        yield f"If the service runs, finish with:\n{_listed(manager.stop)}"
        return
    if manager.forget:
        _failure(manager.forget)
    for command, why in failures:
        yield f"`{_shown(command)}` failed: {why}\n`marvin-watch status` shows whether the watcher still runs."
    if not failures:
        yield "Stopped the watcher. A running successor carries on."


def _unload(manager: Manager) -> None:
    """A service that is loaded again before its old self has gone is refused, or goes with it."""
    if manager.unload:
        _failure(manager.unload)
    give_up = time.monotonic() + _SECONDS_TO_UNLOAD
    while manager.loaded and not _failure(manager.loaded):
        if time.monotonic() >= give_up:
            raise MarvinError(
                f"The old watcher has not stopped after {_SECONDS_TO_UNLOAD}s, so the new one was NOT started.\n",
                f"Once `{_shown(manager.loaded)}` no longer finds it, finish with:\n{_listed(manager.start)}",
            )
        time.sleep(0.2)


def _failure(command: Command) -> str | None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS_TO_ANSWER,
        )
    except OSError as error:
        return describe(error)
    except subprocess.TimeoutExpired:
        return f"no answer within {_SECONDS_TO_ANSWER}s"
    return (one_line(done.stderr, 300) or f"exit code {done.returncode}") if done.returncode else None


def _shown(command: Command) -> str:
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)


def _listed(commands: list[Command]) -> str:
    return "\n".join(f"  {_shown(command)}" for command in commands)
