"""The successor's session opens in this terminal, with all that it has done so
far. With a COMMAND, that agent starts instead, and gets the handoff.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.launch_warning import advise_on, warn_of_launch


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument(
        "--force", action="store_true", help="even from a live agent that is not this machine's successor"
    )
    options.add_command(parser, "start this agent instead")


def run(args: Namespace) -> int:
    command = options.command_in(args)
    advise_on(command)
    code = options.marvin(args).take_back(command, args.force)
    warn_of_launch(args.folder)
    return code
