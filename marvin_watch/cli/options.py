"""Options that several commands share, and what they lead to."""

from argparse import REMAINDER, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from marvin_watch.api import Marvin
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.base.times import SECOND, parse_duration
from marvin_watch.project.config import agent_name, positive_duration
from marvin_watch.project.locate import Project, all_roots, bare_channel, find_project

T = TypeVar("T")


def checked(read: Callable[[str], T]) -> Callable[[str], T]:
    """An argparse type that shows the reader's own words when it refuses a value."""

    def convert(text: str) -> T:
        try:
            return read(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return convert


def duration(text: str, read: Callable[[str], int] = parse_duration) -> timedelta:
    return timedelta(seconds=checked(read)(text) / SECOND)


name = checked(agent_name)


def add_agent(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--agent", metavar="NAME", type=name, help="sign with this name (default: `agent` in the config)"
    )


def add_note(parser: ArgumentParser) -> None:
    parser.add_argument("--note", metavar="TEXT", default="", help="a line that the next agent can read")


def add_since(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--since",
        metavar="DURATION",
        type=lambda text: duration(text, positive_duration),
        default="24h",
        help="how far to look back, such as 12h or 7d (default %(default)s)",
    )


def add_all(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="all your projects on this machine, and their worktrees")


def all_folders(args: Namespace) -> list[str]:
    if args.folder or getattr(args, "folders", None) or getattr(args, "channel", None):
        raise UsageError("--all means every project. Name none with it.")
    if not (roots := all_roots()):
        raise MarvinError("You have no project on this machine.", "Run `marvin-watch init` in a repository.")
    return [str(root) for root in roots]


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")


def add_reading(parser: ArgumentParser) -> None:
    parser.add_argument("--channel", metavar="DIR", help="only read this shared folder, which needs no project")
    add_json(parser)


def add_command(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument("words", metavar="-- COMMAND", nargs=REMAINDER, help=meaning)


def command_in(args: Namespace) -> list[str]:
    words: list[str] = args.words
    return words[1:] if words[:1] == ["--"] else words


def project_to_read(args: Namespace) -> Project:
    return bare_channel(args.channel) if args.channel else find_project(args.folder)


def marvin(args: Namespace) -> Marvin:
    if channel := getattr(args, "channel", None):
        return Marvin.open_channel(channel)
    return Marvin.open(args.folder, getattr(args, "agent", None))
