from argparse import ArgumentParser, Namespace

from marvin_watch.base.times import format_duration
from marvin_watch.cli import options
from marvin_watch.memory import notes


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument(
        "--busy-for", metavar="DURATION", type=options.duration, help="excuse a silence, up to stale_after"
    )


def run(args: Namespace) -> None:
    with options.writer_for(args) as writer:
        excuse = min(args.busy_for or 0, writer.project.rules.stale_after)
        writer.beat(notes.busy_note(excuse) if excuse else "")
    capped = ", the longest that stale_after allows" if excuse < (args.busy_for or 0) else ""
    print(writer.standing + (f" Silence is excused for {format_duration(excuse)}{capped}." if excuse else ""))
