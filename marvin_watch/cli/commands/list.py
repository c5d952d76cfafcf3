"""Each line gives a brief's author, its age, whether its signature is valid, and
its objective.
"""

import time
from argparse import ArgumentParser, Namespace

from marvin_watch.base.secrets import masked, masked_data
from marvin_watch.base.text import one_line
from marvin_watch.base.times import format_duration
from marvin_watch.channel.names import shown
from marvin_watch.cli import options
from marvin_watch.cli.output import print_columns, print_json
from marvin_watch.handoff.data import in_order, page_data
from marvin_watch.memory.pages import read_memory
from marvin_watch.project.trust import read_membership


def arguments(parser: ArgumentParser) -> None:
    options.add_reading(parser)


def run(args: Namespace) -> None:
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
