"""It first runs the project's check, if the config has one. If that fails, or a
merge or rebase is open, it exits with 1 and the task stays open. Otherwise the
watcher sends the human your summary.
"""

from argparse import ArgumentParser, Namespace
from functools import partial

from marvin_watch.cli import options


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument("--summary", metavar="TEXT", default="", help="what was done, for the alert")
    parser.add_argument("--failing", action="store_true", help="give up, and leave the task to the human")


def run(args: Namespace) -> None:
    agent, _ = options.marvin(args).done(args.summary, args.failing, say=partial(print, flush=True))
    if args.failing:
        print(f"{agent} gave up and stepped down. The task waits for the human, who is told why.")
    else:
        print(f"{agent} finished the work and stepped down. The brief is kept, with no next step in it.")
