"""Which process a hook speaks for. Asked only when a session starts, ends or takes the lease."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import psutil

_SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "cmd", "powershell", "pwsh"}


class Processes(NamedTuple):
    agent: int = 0  # 0 if it cannot be told.
    above: tuple[int, ...] = ()
    bound_lives: bool = False  # The process of the run that was bound last. One that is not known may live.


def look_at_processes(bound: int, cwd: str) -> Processes:
    import psutil  # Too slow for every tool call.

    lives = not bound
    with suppress(psutil.Error, ValueError, OverflowError):
        lives = lives or psutil.Process(bound).status() != psutil.STATUS_ZOMBIE
    with suppress(psutil.Error):
        agent = next((process for process in psutil.Process().parents() if not _runs_the_hook(process)), None)
        if agent and "app-server" in agent.cmdline():
            agent = _only_codex_terminal(cwd)
        if agent:
            return Processes(agent.pid, tuple(parent.pid for parent in agent.parents()), lives)
    return Processes(bound_lives=lives)


def _runs_the_hook(process: "psutil.Process") -> bool:
    return process.name().lower().removesuffix(".exe") in _SHELLS or process.cmdline()[-1:] == ["hook"]


def _only_codex_terminal(cwd: str) -> "psutil.Process | None":
    """Codex runs all of a user's terminals in one server, whose hooks do not say which terminal they are for."""
    import psutil

    terminals = []
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            if process.info["name"] in ("codex", "codex.exe") and Path(process.cwd()) == Path(cwd).resolve():
                terminals += [] if {"app-server", "exec"} & set(process.cmdline()) else [process]
    return terminals[0] if len(terminals) == 1 else None
