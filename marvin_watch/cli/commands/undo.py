"""It shows what it will change, and asks. The runs' commits stay in the
repository, no successor starts afterwards, and a second `undo` takes the first
back. It refuses to overwrite what changed after the run.
"""

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from marvin_watch.base.errors import UsageError
from marvin_watch.base.run_ids import launch_of, successor_of
from marvin_watch.base.text import count, one_line
from marvin_watch.base.times import format_time
from marvin_watch.cli import options

if TYPE_CHECKING:
    from marvin_watch.state.undoing import Undo

_PATHS_SHOWN = 40


def arguments(parser: ArgumentParser) -> None:
    meaning = "go back to before this run (default: the first since you last had the work)"
    parser.add_argument("run", metavar="RUN", nargs="?", help=meaning)
    parser.add_argument("--yes", action="store_true", help="do not ask")
    options.add_agent(parser)


def run(args: Namespace) -> int:
    def confirm(undo: "Undo") -> bool:
        _show(undo)
        return bool(args.yes) or _ask()

    undo = options.marvin(args).undo(args.run, confirm=confirm)
    if undo.name:
        print("Undone. No successor starts until an agent is in charge again. `marvin-watch undo` takes this back.")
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
    print(f"This goes back to before the {successor_of(first)} run of {format_time(launch_of(first))}{later}. It will:")
    for verb, paths in (("restore", undo.restored), ("delete", undo.deleted)):
        for path in paths[:_PATHS_SHOWN]:
            print(f"  {verb} {one_line(path)}")
        if paths[_PATHS_SHOWN:]:
            print(f"  {verb} {len(paths) - _PATHS_SHOWN:,} more, which `marvin-watch diff --stat` lists")
    for words in undo.git:
        print(f"  {words}")
    for remark in undo.remarks:
        print(remark)


def _ask() -> bool:
    from marvin_watch.cli.interview import confirm

    if not sys.stdin.isatty():
        raise UsageError("Nothing was changed, because there is no terminal to ask on.", "Add --yes.")
    try:
        return confirm("Undo it?", False)
    except EOFError:
        return False
