"""What a CLI prints or records, in one vocabulary."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.records import amount_at, field, first_text, list_at, strings_at, text_at
from marvin_watch.base.git_config import NO_PUSH
from marvin_watch.base.times import SECOND
from marvin_watch.base.usage import Spent, Window


class Kind(Enum):
    SESSION = auto()  # `id` is the session's.
    PROMPT = auto()  # The human's own words: no hook's, tool's or other agent's.
    GOAL = auto()  # What the human has told the CLI to keep working towards.
    ANSWER = auto()  # The human's, to `question`.
    APPROVAL = auto()  # Of the plan in `text`, or else of the latest proposal.
    REFUSAL = auto()  # The human's, with any words that they typed, of the call in `question` or with that `id`.
    ATTACHMENT = auto()  # It belongs to the prompt just before it.
    SCHEDULED = auto()  # The agent has arranged to be given this prompt, so it is not the human's.
    PROPOSAL = auto()  # A plan that the agent puts forward.
    REPLY = auto()
    SUMMARY = auto()  # Of a compaction.
    TODOS = auto()  # The whole to-do list.
    TODO = auto()  # One item of it is new or has changed. What is left empty stays as it was.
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
    todos: tuple[tuple[str, str, str], ...] = ()  # Each with its id, text and status.
    partial: bool = False  # A piece of a reply, to be joined to the pieces just before it.
    has_failed: bool = False  # Of a tool's result.
    question: str = ""
    attached: str = ""  # To a prompt: a slash command's text, and the paths of images.


class Step(NamedTuple):
    """What one reply of the model cost. It may be reported again, under the same id."""

    id: str
    spent: Spent


class Total(NamedTuple):
    """What a session has cost so far, with all that it had cost before it was resumed or forked."""

    spent: Spent
    session: str = ""  # If the record names it.
    failed: bool = False


class Gauge(NamedTuple):
    """Where a row of a transcript shows how much is used up. Each path is the row's keys, with dots between."""

    what: str  # "context" or "allowance".
    parts: tuple[str, ...]  # They are added up.
    size: str | int  # Of the whole: a path, or the number itself.
    unless: str = ""  # Marks a row that is not the main session's.
    until: str = ""  # Its reset, in seconds.


UsageEvent = Step | Total | Window
WORK = Event(Kind.WORK)
# A CLI may record these while it stands still, so they do not show that a session has carried on.
ASIDES = (Kind.GOAL, Kind.ATTACHMENT, Kind.SCHEDULED)


def is_session_id(text: str) -> bool:
    """It is the run's own word, and goes on command lines."""
    return bool(re.fullmatch(r"\w[\w-]{0,199}", text))


def window(name: str, percent: float | None, resets_at: object) -> list[Window]:
    """`resets_at` is in seconds."""
    seconds = amount_at(resets_at)
    return [] if percent is None else [Window(name, round(percent, 3), int(seconds) * SECOND if seconds else None)]


def failed(error: CliError) -> Event:
    return Event(Kind.ERROR, error.message, error=error)


def shows_refusal(output: str, *, failed_in_sandbox: bool = False) -> bool:
    """For a command that its CLI let run. Git or the sandbox then makes it fail, and no event says so."""
    walls = ("Read-only file system", "Permission denied", "Operation not permitted")
    return f"'{NO_PUSH}'" in output or (failed_in_sandbox and any(words in output for words in walls))


def todo_list(items: object) -> list[Event]:
    """From the argument of a tool that rewrites the list. Nothing if it is no list."""
    if not isinstance(items, list):
        return []
    todos = (
        (
            str(number),
            first_text(item, "content", "step", "description", "text"),
            text_at(item, "status") or ("completed" if field(item, "completed") else "pending"),
        )
        for number, item in enumerate(items)
    )
    return [Event(Kind.TODOS, todos=tuple(todos))]


def answers(questions: object, given: object) -> Iterator[Event]:
    """`given` is in the order of the questions, or has each answer under its question's text, id or number."""
    by_key = dict(enumerate(given)) if isinstance(given, list) else given if isinstance(given, dict) else {}
    for number, asked in enumerate(list_at(questions)):
        keys = (text_at(asked, "id"), text_at(asked, "question"), str(number), number)
        answer = next((by_key[key] for key in keys if key in by_key), None)
        if text := text_at(answer) or ", ".join(strings_at(answer) or strings_at(answer, "answers")):
            options = (
                ": ".join(dict.fromkeys(filter(None, (text_at(option, "label"), text_at(option, "description")))))
                for option in list_at(asked, "options")
            )
            yield Event(Kind.ANSWER, text, question="\n- ".join([text_at(asked, "question"), *options]))


def images(paths: Iterable[str]) -> str:
    """As Claude Code words it."""
    return "\n".join(f"[Image: source: {path}]" for path in paths if path)


def tool_call(id: str, tool: str, arguments: object) -> Event:
    """Named by its command or its file, and never by a file's contents."""
    given = arguments if isinstance(arguments, dict) else {}
    subject = next((given[key] for key in ("command", "file_path", "filePath", "url") if key in given), "")
    return Event(Kind.TOOL_CALL, f"{tool} {subject}".strip(), id)
