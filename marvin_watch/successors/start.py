"""How a successor begins: the lines that open its handoff, and whether it continues the session that died."""

import os
import sys
from collections.abc import Callable, Sequence

from marvin_watch import agents
from marvin_watch.base.access import Access
from marvin_watch.base.death import Cause
from marvin_watch.base.text import one_line
from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.handoff.findings import Findings
from marvin_watch.memory.handover import SILENT
from marvin_watch.project import home
from marvin_watch.project.settings import Settings, Successor
from marvin_watch.successors import fork_first
from marvin_watch.successors.run_folder import RunFolder

# Every preset's allow rule accepts these forms. They refuse paths, chains, substitutions and redirections.
_OPENING = """\
# You are the successor

You are now in charge of {project}, signing as {agent}. The last agent stopped, and what it knew is \
below. Do not run `take`. Nobody is watching: carry the work on to its end.{rights}

1. **First, within {patience}, confirm** with `marvin-watch beat`. Otherwise you are stopped and replaced.
2. Keep the brief as you work, because you may die without warning. The flags of `marvin-watch brief` are \
`--objective`, `--deadline`, `--constraints`, `--in-flight`, `--decided`, `--rejected`, `--waiting-on-human` \
and `--next`. A flag replaces its section, so give `--next` every step that is left. To add a line: \
`marvin-watch brief --append --decided "what and why"`.
3. Before a long silence, run `marvin-watch beat --busy-for 1h`. To see this handoff afresh, run \
`marvin-watch resume`.
4. **Exit code 3 means that you were replaced.** Stop {working}, and end your run.
5. **When all the work is finished, run `marvin-watch done --summary "what was done"`.** If you must stop before \
that, put what is left in `--next` and end your run. Another follows only if you made {progress}; \
otherwise the human is sent your last reply.

Run {programs}, one command at a time, with text as quoted arguments on \
one line. Paths, `&&`, pipes, redirections, heredocs, `$` and backticks may be refused.
"""
_IN_A_FLEET = {
    "working": "issuing orders",
    "progress": "a commit, an edit, an order or a review",
    "programs": "`marvin-watch` and `ferry` by those bare names",
}
_ALONE = {"working": "working", "progress": "a commit or an edit", "programs": "`marvin-watch` by that bare name"}
_TO_DIRECT = (
    "You may read, and run `ferry` and `marvin-watch`. Edits and other commands may be refused: give such work "
    "to the fleet as orders."
)
_RIGHTS = {
    Access.ORCHESTRATE: (
        "You may read, and run `marvin-watch`. Edits and other commands may be refused: say in your last reply what "
        "you need."
    ),
    Access.WORK: (
        "You may edit the project, run its commands and tests, and commit. Git's config may be read-only, so make "
        "branches without `--track`."
    ),
    Access.FULL: "No tool call of yours is held for approval, so keep to the task and to what the human said.",
}
_NO_PUSH = " You may not push: leave your commits here, for the human to read and push."

# A full context would only fill again. After a release or a cap nobody died, and a fresh start is cheaper.
_RESUMED_AFTER = (SILENT, Cause.USAGE_LIMIT, Cause.THROTTLED, Cause.AUTH, Cause.CRASHED)
_RESUMED = """
This is a copy of that last session, so what came before is your own work. Your rights may have changed, and a tool \
call that shows no result may not have finished. What follows is newer than what you remember.

"""


# The lines that open a successor's handoff.


def opening(
    agent: str,
    project: str,
    confirm_within: int,
    failures: Sequence[str],
    access: str | None = None,
    *,
    push: bool = False,
    fleet: bool = False,
) -> str:
    """`failures` says, in a line each, why earlier successors failed. Only a preset has an `access`."""
    rights = f" {_RIGHTS[Access(access)]}" if access else ""
    if fleet and access == Access.ORCHESTRATE:
        rights = f" {_TO_DIRECT}"
    if access and Access(access) is not Access.FULL and not push:
        rights += _NO_PUSH
    text = _OPENING.format(
        agent=one_line(agent),
        project=one_line(project),
        patience=format_duration(confirm_within),
        rights=rights,
        **(_IN_A_FLEET if fleet else _ALONE),
    )
    if failures:
        text += "\nSuccessors before you failed:\n\n"
        text += "".join(f"- {one_line(failure, 300)}\n" for failure in failures)
    return text


# Whether a successor continues the session that died, and what it needs for that.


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
