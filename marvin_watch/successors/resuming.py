"""Whether a successor continues the session that died, and what it needs for that."""

import os
import sys
from collections.abc import Callable

from marvin_watch import agents
from marvin_watch.base.death import Cause
from marvin_watch.base.times import SECOND
from marvin_watch.handoff.findings import Findings
from marvin_watch.memory.handover import SILENT
from marvin_watch.project import home
from marvin_watch.project.settings import Settings, Successor
from marvin_watch.successors import fork_first
from marvin_watch.successors.run_folder import RunFolder

# A full context would only fill again. After a release or a cap nobody died, and a fresh start is cheaper.
_RESUMED_AFTER = (SILENT, Cause.USAGE_LIMIT, Cause.THROTTLED, Cause.AUTH, Cause.CRASHED)
_RESUMED = """
This is a copy of that last session, so what came before is your own work. Your rights may have changed, and a tool \
call that shows no result may not have finished. What follows is newer than what you remember.

"""


def launcher(
    settings: Settings, successor: Successor, findings: Findings, run: RunFolder, opening: str, short: Callable[[], str]
) -> list[str]:
    """What to put before the successor's command, so that it tries a fork first. `short` makes that one's handoff."""
    past = findings.last_session
    if not (past and successor.resume and past.cli == successor.preset):
        return []
    if findings.handover.previous_end not in _RESUMED_AFTER:
        return []
    # It may have run on the account of any successor, or on the usual one.
    places = ("HOME", "XDG_DATA_HOME", *agents.named(past.cli).home_variables)
    usual = {name: os.environ.get(name, "") for name in places}
    others = [
        usual | {name: each.env[name].get_secret_value() for name in places if name in each.env}
        for each in settings.successor
    ]
    request = fork_first.Request(
        past.cli,
        past.session,
        "" if past.is_output else past.file,
        [usual, *others],
        opening + _RESUMED + short(),
        settings.launch.confirm_within / SECOND / 2,
    )
    home.save(file := run.path / "fork.json", request._asdict())
    return [sys.executable, "-P", "-m", fork_first.__name__, str(file)]
