"""The brief's next step is cleared, so no successor is started for it, and the
watcher sends the human your summary.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument("--summary", metavar="TEXT", default="", help="what was done, for the alert")


def run(args: Namespace) -> None:
    agent, _ = options.marvin(args).done(args.summary)
    print(f"{agent} finished the work and stepped down. The brief is kept, with no next step in it.")
