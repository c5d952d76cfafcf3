from argparse import REMAINDER, ArgumentParser, Namespace

from marvin_watch.base.errors import UsageError
from marvin_watch.cli import options
from marvin_watch.cli.launch_warning import advise_on, warn_of_launch
from marvin_watch.project.locate import find_project
from marvin_watch.successors.foreground import run_in_terminal


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument("--force", action="store_true", help="take the lease even from a live holder")
    parser.add_argument("words", metavar="-- COMMAND", nargs=REMAINDER, help="the orchestrator and its arguments")


def run(args: Namespace) -> int:
    command = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not command:
        raise UsageError("Name the orchestrator to run, for example: marvin-watch run -- claude")
    project = find_project(args.folder)
    advise_on(command)
    code = run_in_terminal(project, args.agent or project.agent, command, force=args.force)
    warn_of_launch(args.folder)
    return code
