from argparse import ArgumentParser, Namespace

from marvin_watch.base.errors import UsageError
from marvin_watch.cli import options
from marvin_watch.memory import notes


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    options.add_note(parser)
    parser.add_argument("--force", action="store_true", help="take it even from a live holder")


def run(args: Namespace) -> None:
    if notes.is_reserved(args.note):
        raise UsageError("That note would read as a release, a launch or an excuse. Word it another way.")
    with options.writer_for(args) as writer:
        writer.take(args.note, force=args.force)
    print(writer.standing + (" `marvin-watch resume` prints the handoff." if writer.leading else ""))
