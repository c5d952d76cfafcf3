"""The commands with which the human steers."""

import json
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from marvin_watch import phrases
from marvin_watch.base.errors import UsageError
from marvin_watch.base.run_ids import launch_of, successor_of
from marvin_watch.base.text import count, one_line
from marvin_watch.base.times import format_time
from marvin_watch.cli import options
from marvin_watch.cli.launch_warning import advise_on, warn_of_launch
from marvin_watch.cli.output import print_columns, print_json, warn
from marvin_watch.state import controls

if TYPE_CHECKING:
    from marvin_watch.steering.undo import Undo


_PATHS_SHOWN, _FINISHED_SHOWN = 40, 5
_SOONER = "`marvin-watch unpause` ends that sooner."

stop_arguments = unpause_arguments = ack_arguments = hand_over_arguments = options.add_agent


def tell_arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    options.add_json(parser)
    parser.add_argument(
        "--wait",
        metavar="DURATION",
        type=options.duration,
        default="5s",
        help="how long to wait for its delivery (default %(default)s)",
    )
    parser.add_argument("words", metavar="TEXT", nargs="*", help="the message; with none, earlier ones are listed")


def run_tell(args: Namespace) -> None:
    """The agent gets the message at its next tool call. Every later successor gets it
    too, until the work is finished.
    """
    marvin = options.marvin(args)
    if args.words:
        told = marvin.tell(" ".join(args.words), args.wait)
        print(json.dumps(told._asdict(), indent=2) if args.json else told.message)
    elif args.json:
        print_json({"messages": [each._asdict() | {"at": each.at.isoformat()} for each in marvin.told()]})
    elif said := marvin.told():
        print_columns(
            [
                (phrases.date_and_time(at), agent, "delivered" if heard else "waiting", one_line(text))
                for at, agent, text, heard in said
            ]
        )
    else:
        print('Nothing has been said since the work began. Try: marvin-watch tell "Leave the schema alone"')


def run_stop(args: Namespace) -> None:
    """It parks the task, until `marvin-watch hand-over` or `marvin-watch unpause`, and
    pauses for 8 hours. An agent that you started yourself is left alone.
    """
    done = options.marvin(args).stop()
    warn(*phrases.only_here(done.unshared))
    print(phrases.stopped(done), _SOONER)


def take_back_arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument(
        "--force", action="store_true", help="even from a live agent that is not this machine's successor"
    )
    options.add_command(parser, "start this agent instead")


def run_take_back(args: Namespace) -> int:
    """The successor's session opens in this terminal, with all that it has done so
    far. With a COMMAND, that agent starts instead, and gets the handoff.
    """
    command = options.command_in(args)
    advise_on(command)
    code = options.marvin(args).take_back(command, args.force)
    warn_of_launch(args.folder)
    return code


def undo_arguments(parser: ArgumentParser) -> None:
    meaning = "go back to before this run (default: the first since you last had the work)"
    parser.add_argument("run", metavar="RUN", nargs="?", help=meaning)
    parser.add_argument("--yes", action="store_true", help="do not ask")
    options.add_agent(parser)


def run_undo(args: Namespace) -> int:
    """It shows what it will change, and asks. The runs' commits stay in the
    repository, no successor starts afterwards, and a second `undo` takes the first
    back. It refuses to overwrite what changed after the run.
    """

    def confirm(undo: "Undo") -> bool:
        _show(undo)
        return bool(args.yes) or _ask("Take the undo back?" if undo.takes_back_an_undo else "Undo it?")

    undo = options.marvin(args).undo(args.run, confirm=confirm)
    if undo.name:
        print(f"{phrases.undone(undo)} `marvin-watch undo` takes this back.")
        if undo.kept:
            print(f"The commits are kept: git log --glob={undo.kept}")
        return 0
    if undo.is_needed:
        print("Nothing was changed.")
        return 1
    print("There is nothing to undo: the files and the branches are as they were.", *undo.remarks, sep="\n")
    return 0


def _show(undo: "Undo") -> None:
    first = undo.runs[0]
    later = f", and takes back {count(len(undo.runs) - 1, 'later run')} too" if undo.runs[1:] else ""
    what = "takes back your undo" if undo.takes_back_an_undo else f"goes back to before the {successor_of(first)} run"
    print(f"This {what} of {format_time(launch_of(first))}{later}. It will:")
    for verb, paths in (("restore", undo.restored), ("delete", undo.deleted)):
        for path in paths[:_PATHS_SHOWN]:
            print(f"  {verb} {one_line(path)}")
        if paths[_PATHS_SHOWN:]:
            print(f"  {verb} {len(paths) - _PATHS_SHOWN:,} more, which `marvin-watch diff --stat` lists")
    for words in undo.git:
        print(f"  {words}")
    for remark in undo.remarks:
        print(remark)


def _ask(question: str) -> bool:
    from marvin_watch.cli.commands.init import confirm

    if not sys.stdin.isatty():
        raise UsageError("Nothing was changed, because there is no terminal to ask on.", "Add --yes.")
    try:
        return confirm(question, False)
    except EOFError:
        return False


def pause_arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument(
        "--for",
        dest="duration",
        metavar="DURATION",
        type=options.duration,
        default=controls.DEFAULT_PAUSE,
        help="how long, such as 30m or 2h (default %(default)s)",
    )


def run_pause(args: Namespace) -> None:
    """Use it when you mean to leave the work standing. A successor that is at work
    carries on; `marvin-watch stop` ends that too.
    """
    done = options.marvin(args).pause(args.duration)
    warn(*phrases.only_here(done.unshared))
    print(f"{phrases.paused(done.paused_until)} {_SOONER}" if done.paused_until else phrases.paused(None))


def run_unpause(args: Namespace) -> None:
    warn(*phrases.only_here(options.marvin(args).unpause().unshared))
    print(phrases.paused(None))


def run_ack(args: Namespace) -> None:
    """Reminders and escalation stop for the trouble that is open now. Successors are
    still started, and you still get the all-clear.
    """
    done = options.marvin(args).ack()
    warn(*phrases.only_here(done.unshared))
    print(phrases.acknowledged(done.incidents))


def wake_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a successor (default: all of them)")


def run_wake(args: Namespace) -> None:
    """After a usage limit or a failure, a successor rests: it is not started again
    for some time. Use this when the limit was lifted, or you mended the fault.
    """
    print(phrases.woken(options.marvin(args).wake(args.name), args.name))


def queue_arguments(parser: ArgumentParser) -> None:
    options.add_json(parser)
    parser.add_argument("--drop", metavar="N", type=int, help="remove that task, whatever its state")
    parser.add_argument("words", metavar="TEXT", nargs="*", help="a task to add; with none, the tasks are listed")


def run_queue(args: Namespace) -> None:
    """Queued tasks are worked in order, each by a fresh successor, once no task is
    open or parked and no session of yours lives here. `hand-over` starts at once.
    """
    queue = options.marvin(args).queue(" ".join(args.words) if args.words else None, drop=args.drop)
    if args.json:
        print_json(queue.model_dump())
    elif args.words or args.drop is not None:
        print(phrases.queue_changed(queue, args.drop))
    elif queue.tasks:
        older = [task for task in queue.tasks if task.state == "finished"][:-_FINISHED_SHOWN]
        print_columns(
            [(str(task.id), task.state, one_line(task.text, 66)) for task in queue.tasks if task not in older]
        )
        if queue.waits_for:
            print(queue.waits_for)
    else:
        print('There are no tasks. Try: marvin-watch queue "Add a CSV export"')


def run_hand_over(args: Namespace) -> None:
    """It takes the open task, or else the last that was parked, or else the first in
    the queue. It also ends a pause that came from `stop`.
    """
    print(phrases.handed_over(options.marvin(args).hand_over()))
