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
    if incidents := controls.open_incidents(project):
        warn_if_local(controls.acknowledge(project, args.agent or project.agent, incidents, time.time_ns()))
        print("Acknowledged: no more reminders or escalation for this incident. Launches and the all-clear still come.")
    else:
        print("No incident is open.")
