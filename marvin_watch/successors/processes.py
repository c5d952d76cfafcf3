"""Ending everything that a successor started, and nothing else."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

import psutil

from marvin_watch.system import native

SECONDS_TO_STOP = 5


def birth(pid: int) -> float | None:
    """With the id, this names a process for good: ids alone are used again."""
    with suppress(psutil.Error):
        return psutil.Process(pid).create_time()
    return None


def end_all(leader: int | None, mark: Mapping[str, str]) -> None:
    """Ask, wait, then kill: the leader's group, whatever bears the run's mark, and their descendants."""
    asked: set[psutil.Process] = set()
    kill_at = time.monotonic() + SECONDS_TO_STOP
    while living := {process for process in asked | _find(leader, mark) if _is_alive(process)}:
        overdue = time.monotonic() - kill_at
        if overdue > SECONDS_TO_STOP:
            return  # Not ours to kill, or stuck in the kernel.
        for process in living if overdue > 0 else living - asked:
            with suppress(psutil.Error):
                process.kill() if overdue > 0 else process.terminate()
        asked |= living
        time.sleep(0.05)


def _find(leader: int | None, mark: Mapping[str, str]) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            grouped = leader is not None and native.in_group(process.pid, leader)
            # Agents run their tools in groups of their own, which keep the environment.
            if grouped or mark.items() <= process.environ().items():
                found |= {process, *process.children(recursive=True)}
    return {process for process in found if process.pid != os.getpid()}


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
