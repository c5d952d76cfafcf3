"""The lines that open a successor's handoff."""

from collections.abc import Sequence

from marvin_watch.base.text import one_line
from marvin_watch.base.times import format_duration

# Every preset's allow rule accepts these forms. They refuse paths, chains, substitutions and redirections.
_OPENING = """\
# You are the successor

You are now the orchestrator of {project}, signing as {agent}. The last one stopped, and what it knew is \
below. You already hold the lease, so do not take it.

1. **First, within {patience}, confirm** with `marvin-watch brief --next "what you will do first"` or \
`marvin-watch beat`. Otherwise you are stopped and replaced.
2. Keep the brief as you work, because you may die without warning. The flags of `marvin-watch brief` are \
`--objective`, `--deadline`, `--constraints`, `--in-flight`, `--decided`, `--rejected`, `--waiting-on-human` \
and `--next`. A flag replaces its section. To add a line: \
`marvin-watch brief --append --decided "what and why"`.
3. Before a long silence, run `marvin-watch beat --busy-for 1h`. To see this handoff afresh, run \
`marvin-watch resume`.
4. **Exit code 3 means that you were replaced.** Stop issuing orders, and end your run.
5. When nothing is left to do, update the brief and run `marvin-watch release`.

Run `marvin-watch` and `ferry` by those bare names, one command at a time, with text as quoted arguments on \
one line. Paths, `&&`, pipes, redirections, heredocs, `$` and backticks may be refused.
"""


def opening(agent: str, project: str, confirm_within: int, failures: Sequence[str]) -> str:
    """`failures` says, in a line each, why earlier successors failed."""
    text = _OPENING.format(agent=one_line(agent), project=one_line(project), patience=format_duration(confirm_within))
    if failures:
        text += "\nSuccessors before you failed:\n\n"
        text += "".join(f"- {one_line(failure, 300)}\n" for failure in failures)
    return text
