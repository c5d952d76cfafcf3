"""It also pauses for 8 hours, or until `marvin-watch unpause`. An agent that you
started yourself is left alone.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.base.times import SECOND, format_time
from marvin_watch.cli import options
from marvin_watch.cli.output import warn_if_local


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)


def run(args: Namespace) -> None:
    done = options.marvin(args).stop()
    warn_if_local(done.unshared)
    print(f"Stopped {', '.join(done.successors)}." if done.successors else "No successor runs on this machine.")
    if done.elsewhere:
        print(
            f"{done.elsewhere} is still in charge. If that is a successor, its watcher ends it once the folder has "
            "synced; a session that a person started is left alone. `marvin-watch status` shows when it has stopped."
        )
    until = format_time(int(done.paused_until.timestamp()) * SECOND)
    print(f"No successor is launched and no death is reported until {until}. `marvin-watch unpause` ends that sooner.")
