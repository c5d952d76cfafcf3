import os
from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.project.locate import PROJECT_VARIABLE, find_root, open_project, starting_folder
from marvin_watch.project.setup import set_up
from marvin_watch.project.trust import read_membership
from marvin_watch.system.files import real_path

NEXT_STEPS = """
Next:
  1. Have your orchestrator keep the brief:
       marvin-watch brief --objective "..." --next "..."
  2. Add an alert URL and a successor to {config}
  3. marvin-watch test-alert, and marvin-watch doctor
  4. marvin-watch watch"""


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument("--channel", metavar="DIR", help="use this shared folder as the channel")


def run(args: Namespace) -> None:
    start = starting_folder(args.folder)
    root = start if args.folder or os.environ.get(PROJECT_VARIABLE) else find_root(start) or start
    channel = real_path(args.channel) if args.channel else None
    project, done = set_up(root, args.agent, channel)
    for step in done:
        print(f"{step}.")
    print(f"{project.name} is set up in {project.root}, for {project.agent}.")
    if (usual := open_project(root).agent) != project.agent:
        print(f"Commands sign as {usual} unless you pass --agent {project.agent} or set `agent` in the config.")
    if others := sorted(read_membership(project).keyring.trusted - {project.agent}):
        print(f"Also trusted: {', '.join(others)}. `marvin-watch trust` shows their fingerprints.")
    print(NEXT_STEPS.format(config=project.home.config))
