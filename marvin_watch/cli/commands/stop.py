"""It parks the task, until `marvin-watch hand-over` or `marvin-watch unpause`, and
pauses for 8 hours. An agent that you started yourself is left alone.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch import phrases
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
    print(phrases.paused(phrases.date_and_time(done.paused_until)))
