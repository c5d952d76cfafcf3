"""What the human is told as they start an orchestrator, and as they leave Marvin."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from marvin_watch import agents
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import format_duration, format_time
from marvin_watch.cli.output import warn
from marvin_watch.hooks.install import off_words, switched_off_in
from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.memory.ending import How
from marvin_watch.memory.own_records import FOLDER
from marvin_watch.memory.tasks import TaskState
from marvin_watch.project.locate import Project, find_project
from marvin_watch.state.lock import is_watched


def advise_on(command: Sequence[str]) -> None:
    if (vendor := agents.vendor_of(command)) and (advice := agents.named(vendor).advice_for_run(command)):
        warn(advice)
    if vendor and agents.named(vendor).hooks and (file := switched_off_in(vendor, Path.cwd(), os.environ)):
        warn(off_words(vendor, file))


def end_stop(project: Project, agent: str) -> None:
    """The human is back at work. Any other pause stays, and is named."""
    if not (project.home.control.exists() or any((project.channel / FOLDER).glob("control.*"))):
        return
    from marvin_watch.state import controls  # Too slow to load before every command.

    with suppress(MarvinError, OSError):
        if until := controls.end_stop(project, agent, time.time_ns()):
            warn(f"Alerts and successors are paused until {format_time(until)}. `marvin-watch unpause` ends that.")


def warn_of_launch(folder: str | None) -> None:
    """Whoever has just left may not expect the work to go on, or to stand."""
    with suppress(MarvinError, OSError):  # The terminal may be gone.
        project = find_project(folder)
        if not (lease_view := read_lease_view(project, time.time_ns())):
            return
        lease, task = lease_view.lease, lease_view.tasks.current
        if task and task.state is TaskState.PARKED and task.term == lease.term and lease.released:
            warn(f"Task {task.id} is parked, so nothing is launched. `marvin-watch hand-over` gives it to a successor.")
        elif (lease.death or lease.ended(How.BY_HAND)) and (warning := _what_follows(project)):
            warn(warning)
        elif lease.starting:
            warn("A successor is starting. `marvin-watch logs -f` follows it, and `marvin-watch stop` ends it.")


def _what_follows(project: Project) -> str | None:
    if not is_watched(project.home):
        return None
    from marvin_watch.report.status import Reporter, Status  # Too slow to load before the command.

    status = Reporter(project.name, lambda: project).look()
    if not isinstance(status, Status):
        return None
    launch, owed = status.settings.launch, status.verdict.owed
    holder = status.evidence.situation.holder
    if not holder or not holder.lease.ended(How.BY_HAND):
        if holder and not holder.lease.released:
            return "Your agent died, and a successor has started. `marvin-watch stop` ends it."
        return f"{status.reason} {status.next_step}"
    allowed = status.settings.successor and status.state in launch.on and launch.has_budget
    if not owed or not allowed or status.paused_until:
        return None
    wait = format_duration(status.settings.watch.grace)
    return (
        f"No agent is in charge now, and work waits: {owed.what}. A successor will start, in {wait} at the earliest. "
        "To prevent that, run `marvin-watch pause`, or `marvin-watch done` if the work is finished."
    )
