"""A death at the end of a Claude Code or Codex transcript. The formats are internal: read leniently."""

from datetime import datetime

from marvin_watch.agents.errors.cli_error import CliError, claude_failure, error_failure
from marvin_watch.agents.records import Record, record_in, text_at
from marvin_watch.base.death import Death
from marvin_watch.base.times import SECOND


def transcript_death(tail: str, now: int) -> Death | None:
    """The error that the last turn ended in. None if we do not know it, or the run carried on after it."""
    for line in reversed(tail.split("\n")):
        match record := record_in(line) or {}:
            case {"isSidechain": True} | {"isMeta": True}:  # A subagent, or a note of the CLI's own.
                continue
            case {"isApiErrorMessage": True}:
                return _death(claude_failure(record), "claude", record, now)
            case {"payload": {"type": "task_complete", "error": dict(error)}}:
                return _death(error_failure(error), "codex", record, now)
            case {"type": "user"} if _is_local_command(record):
                continue
            case {"type": "assistant" | "user" | "response_item"}:
                return None
            case {"payload": {"type": "task_started" | "task_complete"}}:
                return None
    return None


def _is_local_command(record: Record) -> bool:
    """Such as /usage or /exit, which a person types at a limit, and which reach no model."""
    return text_at(record, "message", "content").startswith(("<command-name>", "<local-command-"))


def _death(failure: CliError, vendor: str, record: Record, now: int) -> Death | None:
    # "Try again at 2:38 PM" means the first one after it was written, however late we read it.
    try:
        written = min(int(datetime.fromisoformat(text_at(record, "timestamp")).timestamp()) * SECOND, now)
    except (ValueError, OverflowError, OSError):
        written = now
    death = failure.death(written)
    return death and Death(death.cause, death.until and max(death.until, now), vendor)
