"""The agent gets the message at its next tool call. Every later successor gets it
too, until the work is finished.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch import phrases
from marvin_watch.base.text import one_line
from marvin_watch.cli import options
from marvin_watch.cli.output import print_columns, print_json


def arguments(parser: ArgumentParser) -> None:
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


def run(args: Namespace) -> None:
    marvin = options.marvin(args)
    if args.words:
        told = marvin.tell(" ".join(args.words), args.wait)
        print_json(told._asdict()) if args.json else print(told.message)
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
