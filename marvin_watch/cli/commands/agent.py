"""The agent's own commands. A heartbeat comes this way, so all that is slow to load is imported where it is used."""

import io
import sys
import time
from argparse import ArgumentParser, Namespace
from functools import partial

from marvin_watch.base.errors import MarvinError, Refused, UsageError
from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.cli import options
from marvin_watch.cli.output import pass_on_messages, warn
from marvin_watch.ferryman.marvin_records import SECTIONS
from marvin_watch.memory.pages import read_memory
from marvin_watch.memory.writer import MAX_PAGE_CHARS
from marvin_watch.project.locate import find_project
from marvin_watch.project.trust import read_membership

MEANINGS = {
    "objective": "what the work is meant to achieve",
    "deadline": "by when; blank removes it",
    "constraints": "what must hold, whoever takes over",
    "in_flight": "work under way, with task ids if there are any",
    "decided": "what was decided, and why",
    "rejected": "what was ruled out, and why",
    "waiting_on_human": "what only a person can answer",
    "next": "what you would do next",
}


def brief_arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    sections = parser.add_argument_group(
        "sections", "A flag replaces its section; the value - reads standard input.\nWith none, your brief is shown."
    )
    for name in SECTIONS:
        flag = "--" + name.replace("_", "-")
        sections.add_argument(flag, metavar="TEXT", action="append", help=MEANINGS[name])
    sections.add_argument(
        "--append", action="store_true", help="add a line to each section given, instead of replacing it"
    )


def run_brief(args: Namespace) -> None:
    """The brief is your own account of the work, which a successor gets if you die.
    Writing it also shows that you are alive. If nobody is in charge, it puts you
    in charge. If another agent is, it saves your text and exits 3.
    """
    given = {name: values for name in SECTIONS if (values := getattr(args, name))}
    if not given and args.append:
        raise UsageError('--append needs a section to add to, such as --decided "...".')
    if not given:
        _show(args)
        return
    if sum(values.count("-") for values in given.values()) > 1:
        raise UsageError("Only one section can come from standard input. Give the others as text.")
    marvin = options.marvin(args)
    with marvin._beating_if_refused():
        changes = {
            name: "\n".join(_standard_input() if value == "-" else value for value in values)
            for name, values in given.items()
        }
    try:
        held = marvin.brief(args.append, **changes)
    except Refused as refusal:
        from marvin_watch.memory.callers import sign_of_an_agent

        if sign_of_an_agent():
            raise
        raise Refused(
            f"{refusal}\n", 'If you are the human, say it to the agent in charge: marvin-watch tell "..."'
        ) from None
    warn(*held.warnings)
    print(f"Brief saved ({', '.join(changes)}). {held.message}")
    pass_on_messages(marvin)


def _standard_input() -> str:
    try:
        text = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig").read(MAX_PAGE_CHARS + 2) if sys.stdin else ""
    except UnicodeError:
        raise MarvinError("Standard input is not UTF-8 text. Convert it first, for example with iconv.") from None
    if len(text.removesuffix("\n")) > MAX_PAGE_CHARS:
        raise MarvinError(
            f"Standard input is over the brief's limit of {MAX_PAGE_CHARS:,} characters. It was left as it was.\n"
            "Shorten the text, or put the detail in a file and name it in the brief."
        )
    if not text.strip():  # More likely a pipe that failed than a wish to lose the section.
        raise MarvinError('Standard input is empty, so the brief was left as it was. To clear a section, give it "".')
    return text.rstrip()


def _show(args: Namespace) -> None:
    from marvin_watch.handoff.fit import quoted
    from marvin_watch.handoff.markdown import TITLES

    project, now = find_project(args.folder), time.time_ns()
    agent = args.agent or project.agent
    page = read_memory(project, read_membership(project).keyring, now).pages.get(agent)
    if page is None:
        print(f'{agent} has no brief yet. Start one: marvin-watch brief --objective "..." --next "..."')
    elif page.brief is None:
        remedy = "\nWriting a section starts a sound one." if page.objection else ""
        raise MarvinError(f"Your brief is withheld: {page.withheld}.{remedy}")
    else:
        print(f"# The brief of {agent}, written {format_duration(now - page.brief.updated_at)} ago")
        for name, text in page.brief.sections().items():
            if text.strip():
                print(f"\n## {TITLES[name]}\n\n{quoted(text)}")


def beat_arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument(
        "--busy-for",
        metavar="DURATION",
        type=options.duration,
        help="you will be silent for this long, such as 1h (at most stale_after in the config, 4h by default)",
    )


def run_beat(args: Namespace) -> None:
    """An agent that is silent for too long (30 minutes by default) can be replaced.
    With hooks, its tool calls beat for it. If nobody is in charge, this puts you
    in charge. If another agent is, it exits 3.
    """
    marvin = options.marvin(args)
    held = marvin.beat(args.busy_for)
    warn(*held.warnings)
    excuse = format_duration(round(held.excused_for.total_seconds() * SECOND))
    if args.busy_for and held.excused_for < args.busy_for:
        excuse += ", the longest that stale_after in the config allows"
    print(held.message + (f" You may be silent for {excuse}." if held.excused_for else ""))
    pass_on_messages(marvin)


def take_arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    options.add_note(parser)
    parser.add_argument("--force", action="store_true", help="even if another agent is in charge and alive")


def run_take(args: Namespace) -> None:
    """Only one agent is in charge of a project at a time. If another agent is in
    charge and alive, this exits 3.
    """
    held = options.marvin(args).take(args.note, args.force)
    warn(*held.warnings)
    print(held.message)


def done_arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument("--summary", metavar="TEXT", default="", help="what was done, for the alert")
    parser.add_argument("--failing", action="store_true", help="give up, and leave the task to the human")


def run_done(args: Namespace) -> None:
    """It first runs the project's check, if the config has one. If that fails, or a
    merge or rebase is open, it exits with 1 and the task stays open. Otherwise the
    watcher sends the human your summary.
    """
    agent, _ = options.marvin(args).done(args.summary, args.failing, say=partial(print, flush=True))
    if args.failing:
        print(f"{agent} gave up and stepped down. The task waits for the human, who is told why.")
    else:
        print(f"{agent} finished the work and stepped down. The brief is kept, with no next step in it.")


def release_arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    options.add_note(parser)


def run_release(args: Namespace) -> None:
    """The brief stays. If work is waiting, the watcher may start a successor for it.
    If the work is finished, use `marvin-watch done` instead.
    """
    from marvin_watch.cli.launch_warning import warn_of_launch

    agent, released = options.marvin(args).release(args.note)
    print(f"{agent} has stepped down. The brief is kept." if released else "Nobody is in charge, so nothing changed.")
    warn_of_launch(args.folder)
