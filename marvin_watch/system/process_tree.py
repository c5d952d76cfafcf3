"""Searching among all processes: to end all that an agent started, or to wake one that holds a lock.

It needs psutil, which is slow to import, so commands come here only when they must.
"""

import os
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import psutil

from marvin_watch.system import native
from marvin_watch.system.process import ProcessInfo, look_up, program_name

SECONDS_TO_STOP = 5
# The human's sessions and the fleet's workers live on these, whoever happened to start the server.
MULTIPLEXERS = ("tmux", "tmux:*", "tmate*", "screen", "screen-[0-9]*", "zellij", "dtach", "abduco", "wezterm-mux-*")
# A human may have unsaved work in these, whoever opened them.
EDITORS = (
    *("vi", "vim", "vim.*", "nvim", "gvim", "macvim", "neovide", "emacs", "emacs-*", "emacsclient", "nano", "micro"),
    *("hx", "helix", "kak", "code", "code-insiders", "code-oss", "codium", "cursor", "windsurf", "zed", "zed-editor"),
    *("subl", "sublime_text", "gedit", "gnome-text-edit*", "kate", "kwrite", "mousepad", "geany", "notepad*", "devenv"),
    *("idea", "idea64", "pycharm*", "webstorm*", "goland*", "clion*", "rider*", "rubymine*", "phpstorm*", "rustrover*"),
)
BROWSERS = (
    *("firefox*", "librewolf*", "zen", "zen-bin", "chrome", "chrome_crashpad*", "google?chrome*", "chromium*"),
    *("brave*", "msedge", "microsoft?edge*", "opera", "vivaldi*", "safari", "epiphany*", "falkon", "qutebrowser"),
    *("xdg-open", "x-www-browser", "sensible-browse*", "sensible-editor"),
)


class Family(NamedTuple):
    """The leader's group, whatever bears the mark, the adopter's children, and the descendants of them all."""

    mark: Mapping[str, str] | None = None
    leader: int | None = None  # It is never spared.
    adopter: int | None = None  # The leader's parent, to which Linux hands the orphans. It is no member.
    spare: Sequence[str] = ()  # Names of programs, besides the multiplexers.
    attended: bool = False  # It ran in the human's terminal, so editors and browsers are spared too.

    def members(self) -> set[psutil.Process]:
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.pid == self.adopter:
                    found |= set(process.children(recursive=True))
                elif process not in found and self._is_marked(process):
                    found |= {process, *process.children(recursive=True)}
        return {process for process in found if process.pid != os.getpid() and not self._is_spared(process)}

    def _is_marked(self, process: psutil.Process) -> bool:
        grouped = self.leader is not None and native.in_group(process.pid, self.leader)
        # Agents run their tools in groups of their own, which keep the environment.
        return grouped or bool(self.mark and self.mark.items() <= process.environ().items())

    def _is_spared(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            for each in (process, *process.parents()):
                if each.pid in (self.leader, self.adopter):
                    break  # A multiplexer further up is only where we ourselves were started.
                if _is_named(each, (*MULTIPLEXERS, *self.spare)) or (self.attended and _is_editor_or_browser(each)):
                    return True
        return False


def _is_named(process: psutil.Process, patterns: Sequence[str]) -> bool:
    name = program_name(process)
    return any(fnmatchcase(name, pattern.lower()) for pattern in patterns)


def _is_editor_or_browser(process: psutil.Process) -> bool:
    """A headless one has no window that a human could be using: it is a tool of the agent's."""
    if not _is_named(process, (*EDITORS, *BROWSERS)):
        return False
    return not re.search(r" --?headless\b", " ".join(process.cmdline()))


def end_all(find: Callable[[], set[psutil.Process]]) -> list[str]:
    """Ask, wait, then kill. It looks again and again, as a process may start another while it ends.

    Returns the names of those that it ended.
    """
    asked: dict[psutil.Process, str] = {}
    kill_at = time.monotonic() + SECONDS_TO_STOP
    while living := set(filter(is_alive, asked.keys() | find())):
        overdue = time.monotonic() - kill_at
        if overdue > SECONDS_TO_STOP:
            break  # Not ours to kill, or stuck in the kernel.
        # Parents first: an agent that sees its tool die takes that for a failure, and acts on it.
        for process in sorted(living if overdue > 0 else living - asked.keys(), key=_depth):
            asked.setdefault(process, describe(process))
            with suppress(psutil.Error):
                if overdue > 0:
                    process.kill()
                else:
                    process.terminate()
        time.sleep(0.05)
    return [name for process, name in asked.items() if process not in living]


def _depth(process: psutil.Process) -> int:
    with suppress(psutil.Error, OSError):
        return len(process.parents())
    return 0


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def outlasts(pid: int, seconds: float) -> bool:
    """Returns as soon as the process has ended."""
    with suppress(psutil.Error):
        psutil.Process(pid).wait(seconds)
    return look_up(pid) is not None


def booted_at() -> float:
    return psutil.boot_time()


def environment_of(pid: int) -> dict[str, str]:
    """Empty if we may not read it."""
    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).environ()
    return {}


def commands_started(parent: int, after: float, before: float) -> list[str]:
    """The command lines of its living children that began between those times, in seconds."""
    commands = []
    with suppress(psutil.Error):
        for child in psutil.Process(parent).children():
            with suppress(psutil.Error):
                if after < child.create_time() < before:
                    commands.append(" ".join(child.cmdline()))
    return commands


def running_in(folder: Path, program: str) -> list[ProcessInfo]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if program_name(process) == program and Path(process.cwd()) == folder:
                found.append(look_up(process.pid))
    return [process for process in found if process]


def agents_in(folder: Path, programs: Collection[str], since: float) -> list[tuple[str, ProcessInfo]]:
    """Those programs, or scripts of that name, that were started since then at or below the folder."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            script = [Path(word).stem for word in process.cmdline()[1:2] if os.path.isabs(word)]
            names = (program_name(process), *script)
            name = next((name for name in programs if name in names), None)
            is_there = name and process.create_time() > since and Path(process.cwd()).is_relative_to(folder)
            if name and is_there and (info := look_up(process.pid)):
                found.append((name, info))
    return found


def describe(process: psutil.Process) -> str:
    """Never with its arguments, which may hold a brief or a secret."""
    with suppress(psutil.Error, OSError):
        return f"process {process.pid} ({process.name()})"
    return f"process {process.pid}"


def thaw(process: psutil.Process) -> None:
    """Undo Ctrl-Z or SIGSTOP. Unlike a kill, this lets it finish what it was writing."""
    with suppress(psutil.Error):
        if process.status() == psutil.STATUS_STOPPED:
            process.resume()


def thaw_users_of(lock: Path) -> None:
    for process in _users_of(lock, only_stopped=True):
        thaw(process)


def name_users_of(lock: Path) -> str:
    return " or ".join(map(describe, _users_of(lock, only_stopped=False)))


def _users_of(lock: Path, *, only_stopped: bool) -> Iterator[psutil.Process]:
    path = os.path.realpath(lock)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            suspect = process.pid != os.getpid() and (not only_stopped or process.status() == psutil.STATUS_STOPPED)
            if suspect and any(file.path == path for file in process.open_files()):
                yield process
