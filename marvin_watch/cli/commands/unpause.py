import time
from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import warn_if_local
from marvin_watch.project.locate import find_project
from marvin_watch.state import controls


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)


def run(args: Namespace) -> None:
    project = find_project(args.folder)
    warn_if_local(controls.pause(project, args.agent or project.agent, 0, time.time_ns()))
    print("Launches and death alerts are on.")
