"""After a usage limit or a failure, a successor rests: it is not started again
for some time. Use this when the limit was lifted, or you mended the fault.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a successor (default: all of them)")


def run(args: Namespace) -> None:
    woken = options.marvin(args).wake(args.name)
    if woken:
        print(f"No longer resting: {', '.join(woken)}. The watcher may launch any of these again.")
    else:
        print(f"{args.name} was not resting." if args.name else "No successor was resting.")
