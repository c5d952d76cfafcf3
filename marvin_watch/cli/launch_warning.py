"""What the human is told as they start an orchestrator, and as they leave Marvin."""

import time
from collections.abc import Sequence
from contextlib import suppress

from marvin_watch import agents
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import format_duration
from marvin_watch.cli.output import warn
from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.memory.ending import How
from marvin_watch.project.locate import Project, find_project
from marvin_watch.state.lock import is_watched


def advise_on(command: Sequence[str]) -> None:
    if (vendor := agents.vendor_of(command)) and (advice := agents.named(vendor).advice_for_run(command)):
        warn(advice)


def warn_of_launch(folder: str | None) -> None:
    """Whoever has just left by hand may not expect the work to go on."""
    with suppress(MarvinError, OSError):  # The terminal may be gone.
        project = find_project(folder)
        lease_view = read_lease_view(project, time.time_ns()) if is_watched(project.home) else None
        if lease_view and lease_view.lease.ended(How.BY_HAND) and (warning := _coming_launch(project)):
            warn(warning)


def _coming_launch(project: Project) -> str | None:
    from marvin_watch.state.status import Reporter, Status  # Too slow to load before the command.

    status = Reporter(project.name, lambda: project).look()
    if not isinstance(status, Status):
        return None
    launch, owed = status.settings.launch, status.verdict.owed
    allowed = status.settings.successor and status.state in launch.on and launch.has_budget
    if not owed or not allowed or status.paused_until:
        return None
    wait = format_duration(status.settings.watch.grace)
    return (
        f"No agent is in charge now, and work waits: {owed.what}. A successor will start, in {wait} at the earliest. "
        "To prevent that, run `marvin-watch pause`, or `marvin-watch done` if the work is finished."
    )
