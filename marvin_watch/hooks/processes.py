"""Which process a hook speaks for. Asked only when a session starts, ends, waits or takes the lease."""

import os
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from marvin_watch import agents
from marvin_watch.agents.dialect import Payload
from marvin_watch.base.times import SECOND
from marvin_watch.hooks.payloads import dialect_of
from marvin_watch.system.ancestry import process_space

if TYPE_CHECKING:
    import psutil

_SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "cmd", "powershell", "pwsh"}
# A process's start is known only this well, and a hook of the user's is over in less.
_SLACK = 2 * SECOND


class Processes(NamedTuple):
    agent: int = 0  # 0 if it cannot be told.
    above: tuple[int, ...] = ()
    bound_lives: bool = False  # The process of the run that was bound last. One that is not known may live.
    space: str = ""  # As in `Session`.
    server: int = 0
    account: str = ""


def look_at_processes(bound: int, payload: Payload) -> Processes:
    import psutil  # Too slow for every tool call.

    lives, server = not bound or is_running(bound), 0
    with suppress(psutil.Error):
        agent = next((process for process in psutil.Process().parents() if not _runs_the_hook(process)), None)
        if agent and dialect_of(payload.vendor).is_server(agent.cmdline()):
            server, agent = agent.pid, _only_terminal(payload)
        if agent:
            # A script between the CLI and the hook ends at once, and must not pass for the holder dying.
            names = {_program(agent), *(PureWindowsPath(word).stem.lower() for word in agent.cmdline()[:4])}
            space = process_space() if payload.vendor and payload.vendor in names else ""
            above = tuple(parent.pid for parent in agent.parents())
            return Processes(agent.pid, above, lives, space, server, _account(payload, agent if space else None))
    return Processes(bound_lives=lives, account=_account(payload, None))


def is_running(pid: int) -> bool:
    """An id that was used again passes for the old process, which only leaves its death to the quiet window."""
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except (psutil.Error, ValueError, OverflowError):
        return False


def has_run_since(pid: int, instant: int) -> bool:
    import psutil

    with suppress(psutil.Error):
        return is_running(pid) and psutil.Process(pid).create_time() * SECOND < instant + _SLACK
    return False


def commands_started(pid: int, since: int, now: int) -> list[str]:
    """Those of its children that have lasted."""
    import psutil

    commands = []
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children():
            with suppress(psutil.Error):
                if since - _SLACK < child.create_time() * SECOND < now - _SLACK:
                    commands.append(" ".join(child.cmdline()))
    return commands


def booted_at() -> int:
    import psutil

    return int(psutil.boot_time() * SECOND)


def _account(payload: Payload, agent: "psutil.Process | None") -> str:
    """From the CLI's own environment if we may read it, for a CLI may keep its token from its hooks."""
    import psutil

    from marvin_watch.agents.accounts import account_of

    env, argv = dict(os.environ), []
    with suppress(psutil.Error):
        if agent:
            env, argv = agent.environ() or env, agent.cmdline()
    cli = agents.find(payload.vendor) if payload.vendor else None
    return str(account_of(cli, env, argv)) if cli else ""


def _runs_the_hook(process: "psutil.Process") -> bool:
    return _program(process) in _SHELLS or "hook" in process.cmdline()[-3:]


def _program(process: "psutil.Process") -> str:
    from marvin_watch.system.processes import program_name

    return program_name(process)


def _only_terminal(payload: Payload) -> "psutil.Process | None":
    """A server's hooks do not say which of its terminals they are for."""
    import psutil

    terminals = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _program(process) == payload.vendor and Path(process.cwd()) == Path(payload.cwd).resolve():
                terminals += [process] * dialect_of(payload.vendor).is_terminal(process.cmdline())
    return terminals[0] if len(terminals) == 1 else None


def outlasts(pid: int, seconds: float) -> bool:
    """Returns as soon as the process has ended."""
    import psutil

    with suppress(psutil.Error):
        psutil.Process(pid).wait(seconds)
    return is_running(pid)
