"""The commands that read what agents have written down."""

import time
from argparse import ArgumentParser, Namespace

from marvin_watch.base.secrets import masked, masked_data
from marvin_watch.base.text import one_line
from marvin_watch.base.times import format_duration
from marvin_watch.cli import options
from marvin_watch.cli.output import print_columns, print_json, scan_progress
from marvin_watch.ferryman.names import shown
from marvin_watch.handoff.data import handoff_data, in_order, page_data
from marvin_watch.handoff.fit import DEFAULT_CHARS
from marvin_watch.memory.pages import read_memory
from marvin_watch.project.trust import read_membership


def resume_arguments(parser: ArgumentParser) -> None:
    options.add_reading(parser)
    parser.add_argument(
        "--max-chars", metavar="N", type=int, default=DEFAULT_CHARS, help="cut it to this size (default %(default)s)"
    )


def run_resume(args: Namespace) -> None:
    """The handoff has the brief, what the human said in the agent's session, and the
    state of the git working tree. Printing it does not put you in charge.
    """
    marvin = options.marvin(args)
    with scan_progress() as progress:
        found = handoff_data(marvin._survey(progress)) if args.json else marvin._handoff(args.max_chars, progress)
    if args.json:
        print_json(found)
    else:
        print(found, end="")


def list_arguments(parser: ArgumentParser) -> None:
    options.add_reading(parser)


def run_list(args: Namespace) -> None:
    """Each line gives a brief's author, its age, whether its signature is valid, and
    its objective.
    """
    project, now = options.project_to_read(args), time.time_ns()
    memory = read_memory(project, read_membership(project).keyring, now)
    pages = in_order(memory)
    if args.json:
        print_json({"pages": [masked_data(page_data(page)) for page in pages]})
        return
    if not pages:
        print('No agent has written a brief yet. An agent starts one with: marvin-watch brief --objective "..."')
        return
    rows = [
        (
            shown(page.agent),
            "?" if page.claimed_date is None else format_duration(now - page.claimed_date),
            page.signature,
            one_line(masked(page.brief.objective), 80) if page.brief else "(withheld)",
        )
        for page in pages
    ]
    print_columns([("AUTHOR", "AGE", "SIGNATURE", "OBJECTIVE"), *rows])
    for remark in (*(page.withheld for page in pages if page.verified and page.withheld), *memory.problems):
        print(f"! {remark}")
