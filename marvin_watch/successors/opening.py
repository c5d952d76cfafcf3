"""The lines that open a successor's handoff."""

from collections.abc import Sequence

from marvin_watch.base.access import Access
from marvin_watch.base.text import one_line
from marvin_watch.base.times import format_duration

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
