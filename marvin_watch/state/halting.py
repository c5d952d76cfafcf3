"""Ending this machine's successor for the human, whether or not a watcher runs."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.run_ids import successor_of
from marvin_watch.base.times import SECOND
from marvin_watch.hooks.lease_view import holder_of
from marvin_watch.memory.ending import Ending, How
from marvin_watch.memory.terms import new_token
from marvin_watch.memory.writer import writing
from marvin_watch.policy.state import Run
from marvin_watch.project.locate import Project
from marvin_watch.state import controls
from marvin_watch.successors.runs import Runs
from marvin_watch.system.files import is_locked
from marvin_watch.system.process_tree import SECONDS_TO_STOP

_PATIENCE = 6 * SECONDS_TO_STOP  # Time to give up on a keeper too.


class Stopped(NamedTuple):
    successors: tuple[str, ...]  # Those that were ended on this machine.
    paused_until: datetime
    unshared: str | None  # Why other machines will not hear of it.
    elsewhere: str | None  # Who still holds Marvin: a successor on another machine, or no successor at all.


def stop(project: Project, agent: str) -> Stopped:
    until, unshared = controls.stop(project, agent, time.time_ns())
    runs = end_successors(project)
    holder = None
    with suppress(MarvinError, OSError):
        holder = holder_of(project, time.time_ns())
    return Stopped(tuple(run.successor for run in runs), datetime.fromtimestamp(until / SECOND, UTC), unshared, holder)


def end_successors(project: Project) -> list[Run]:
    end(project, runs := living(project))
    for run in runs:
        with suppress(MarvinError, OSError), writing(project, run.agent, run.token) as writer:  # Or the watcher will.
            if writer.holds:
                writer.release(Ending(How.STOPPED))
    return runs


def living(project: Project) -> list[Run]:
    """The runs of which something may be alive, or about to start."""
    runs, known = Runs(project.home), controls.saved_policy_state(project).run
    strays = [
        Run(successor_of(name), project.agent, 0, name, new_token())
        for name in runs.names()
        if not (known and name == known.id) and is_locked(runs.folder(name).lock)
    ]
    return [*strays, known] if known and not runs.has_ended(known.id) else strays


def end(project: Project, targets: list[Run]) -> None:
    """Returns once nothing of them lives."""
    runs, give_up = Runs(project.home), time.monotonic() + _PATIENCE
    for run in targets:
        runs.halt(run.id)
    for run in targets:
        while not runs.inspect(run, time.time_ns()).ending:
            if time.monotonic() > give_up:
                raise MarvinError(
                    f"{run.successor} was told to end, and still runs after {_PATIENCE} s.",
                    f"Its process id is in {runs.folder(run.id).process}. End it by hand.",
                )
            time.sleep(0.05)
