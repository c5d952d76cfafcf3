"""Which process a hook speaks for. Asked only when a session starts, ends or takes the lease."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from marvin_watch.agents.dialect import Payload
from marvin_watch.hooks.payloads import dialect_of

if TYPE_CHECKING:
    import psutil

_SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "cmd", "powershell", "pwsh"}


class Processes(NamedTuple):
    agent: int = 0  # 0 if it cannot be told.
    above: tuple[int, ...] = ()
    bound_lives: bool = False  # The process of the run that was bound last. One that is not known may live.


def look_at_processes(bound: int, payload: Payload) -> Processes:
    import psutil  # Too slow for every tool call.

    lives = not bound
    with suppress(psutil.Error, ValueError, OverflowError):
        lives = lives or psutil.Process(bound).status() != psutil.STATUS_ZOMBIE
    with suppress(psutil.Error):
        agent = next((process for process in psutil.Process().parents() if not _runs_the_hook(process)), None)
        if agent and dialect_of(payload.vendor).is_server(agent.cmdline()):
            agent = _only_terminal(payload)
        if agent:
            return Processes(agent.pid, tuple(parent.pid for parent in agent.parents()), lives)
    return Processes(bound_lives=lives)


def _runs_the_hook(process: "psutil.Process") -> bool:
    return _program(process) in _SHELLS or "hook" in process.cmdline()[-3:]


def _program(process: "psutil.Process") -> str:
    return process.name().lower().removesuffix(".exe")


def _only_terminal(payload: Payload) -> "psutil.Process | None":
    """A server's hooks do not say which of its terminals they are for."""
    import psutil

    terminals = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _program(process) == payload.vendor and Path(process.cwd()) == Path(payload.cwd).resolve():
                terminals += [process] * dialect_of(payload.vendor).is_terminal(process.cmdline())
    return terminals[0] if len(terminals) == 1 else None
