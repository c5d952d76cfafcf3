"""Options that several commands share, and what they lead to."""

import gc
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from marvin_watch.base.times import parse_duration
from marvin_watch.memory.terms import own_token
from marvin_watch.memory.writer import MAX_NOTE_CHARS, Writer, writing
from marvin_watch.project.config import agent_name
from marvin_watch.project.locate import Project, bare_channel, find_project

T = TypeVar("T")


def checked(read: Callable[[str], T]) -> Callable[[str], T]:
    """An argparse type that shows the reader's own words when it refuses a value."""

    def convert(text: str) -> T:
        try:
            return read(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None

    return convert


def utf8(text: str) -> str:
    try:
        text.encode()
    except UnicodeError:
        raise ValueError("not valid UTF-8 text; convert it first, for example with iconv") from None
    return text


def _note(text: str) -> str:
    if len(text) > MAX_NOTE_CHARS:
        raise ValueError(f"a note has at most {MAX_NOTE_CHARS:,} characters; longer text belongs in the brief")
    return utf8(text)


duration = checked(parse_duration)
name = checked(agent_name)


def add_agent(parser: ArgumentParser) -> None:
    parser.add_argument("--agent", metavar="NAME", type=name, help="sign with this name")


def add_note(parser: ArgumentParser) -> None:
    parser.add_argument("--note", metavar="TEXT", type=checked(_note), default="", help="a line for whoever looks")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for programs")


def add_reading(parser: ArgumentParser) -> None:
    parser.add_argument("--channel", metavar="DIR", help="read this channel, with no project; writes nothing")
    add_json(parser)


def project_to_read(args: Namespace) -> Project:
    return bare_channel(args.channel) if args.channel else find_project(args.folder)


def writer_for(args: Namespace) -> AbstractContextManager[Writer]:
    gc.freeze()  # Python's last collection, over everything imported, would cost a heartbeat a tenth of its time.
    project = find_project(args.folder)
    return writing(project, args.agent or project.agent, own_token())
