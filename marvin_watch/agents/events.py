"""What a CLI prints or records, in one vocabulary."""

from enum import Enum, auto
from typing import NamedTuple

from marvin_watch.agents.errors.cli_error import CliError


class Kind(Enum):
    SESSION = auto()  # `id` is the session's.
    REPLY = auto()
    TOOL_CALL = auto()  # `id` pairs it with its result or denial; `text` says what was called.
    TOOL_RESULT = auto()
    DENIAL = auto()
    WORK = auto()  # Anything else that shows the run going well.
    ERROR = auto()  # The CLI's own, never one that a model or a tool mentions.


class Event(NamedTuple):
    kind: Kind
    text: str = ""
    id: str = ""
    error: CliError | None = None
    partial: bool = False  # A piece of a reply, to be joined to the pieces just before it.


WORK = Event(Kind.WORK)


def failed(error: CliError) -> Event:
    return Event(Kind.ERROR, error.message, error=error)


def tool_call(id: str, tool: str, arguments: object) -> Event:
    """Named by its command or its file, and never by a file's contents."""
    given = arguments if isinstance(arguments, dict) else {}
    subject = next((given[key] for key in ("command", "file_path", "filePath", "url") if key in given), "")
    return Event(Kind.TOOL_CALL, f"{tool} {subject}".strip(), id)
