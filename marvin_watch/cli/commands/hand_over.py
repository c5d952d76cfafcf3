"""It takes the open task, or else the last that was parked, or else the first in
the queue. It also ends a pause that came from `stop`.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.base.text import one_line
from marvin_watch.cli import options


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)


def run(args: Namespace) -> None:
    task, message = options.marvin(args).hand_over()
    print(f"Handed over task {task.id}: {one_line(task.text, 200)}\n{message}")
