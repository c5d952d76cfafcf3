"""Queued tasks are worked in order, each by a fresh successor, once no task is
open or parked and no session of yours lives here. `hand-over` starts at once.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.base.text import one_line
from marvin_watch.cli import options
from marvin_watch.cli.output import print_columns, print_json

_FINISHED_SHOWN = 5


def arguments(parser: ArgumentParser) -> None:
    options.add_json(parser)
    parser.add_argument("--drop", metavar="N", type=int, help="remove that task, whatever its state")
    parser.add_argument("words", metavar="TEXT", nargs="*", help="a task to add; with none, the tasks are listed")


def run(args: Namespace) -> None:
    queue = options.marvin(args).queue(" ".join(args.words) if args.words else None, drop=args.drop)
    if args.json:
        print_json(queue._asdict() | {"tasks": [task._asdict() for task in queue.tasks]})
        return
    if queue.added:
        print(f"Queued as task {queue.added}.")
    elif args.drop is not None:
        print(f"Dropped task {args.drop}.")
    elif queue.tasks:
        older = [task for task in queue.tasks if task.state == "finished"][:-_FINISHED_SHOWN]
        print_columns(
            [(str(task.id), task.state, one_line(task.text, 66)) for task in queue.tasks if task not in older]
        )
    else:
        print('There are no tasks. Try: marvin-watch queue "Add a CSV export"')
    if queue.waits_for:
        print(queue.waits_for)
