"""The JSON events that the four CLIs print. Only their error fields are read, never what was said or run."""

from collections.abc import Sequence
from datetime import tzinfo

from marvin_watch.agents.errors.cli_error import CliError, claude_failure, error_failure
from marvin_watch.agents.records import Record, field, text_at
from marvin_watch.base.death import Death

_WORK = {
    *("assistant", "user", "result"),  # Claude Code
    *("item.started", "item.completed", "turn.started", "turn.completed"),  # Codex
    *("message", "tool_use", "tool_result"),  # Gemini CLI
    *("step_start", "text"),  # opencode
}


def is_work(event: Record) -> bool:
    """Whether the run was going well here, so that no earlier error ended it."""
    warning = field(event, "item", "type") == "error"
    return text_at(event, "type") in _WORK and not warning and _failure(event) is None


def events_death(events: Sequence[Record], now: int, zone: tzinfo | None) -> Death | None:
    """What the last failure among these events says."""
    failures = [failure for event in events if (failure := _failure(event)) is not None]
    if not failures:
        return None
    # Claude gives the exact reset only in the events before its result.
    resets_at = next((failure.resets_at for failure in reversed(failures) if failure.resets_at), None)
    return failures[-1]._replace(resets_at=resets_at).death(now, zone)


def _failure(event: Record) -> CliError | None:
    match event:
        case {"parent_tool_use_id": str()}:  # A subagent's trouble.
            return None
        case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", **limit}}:
            spent = CliError(code="usage_limit_reached", resets_at=limit.get("resetsAt"))
            return None if limit.get("isUsingOverage") else spent
        case {"type": "result", "is_error": True} | {"is_api_error_message": True} | {"subtype": "api_retry"}:
            return claude_failure(event)
        case {"type": "error" | "turn.failed" | "result", "error": dict(error)}:
            return error_failure(error)
        case {"error": dict(error)} if "type" not in event:
            return error_failure(error)
        case {"type": "error", "message": str(message)} if event.get("severity") != "warning":
            return CliError(message)
    return None
