"""A failure that a CLI reported in fields of its own, and the death that it amounts to."""

from datetime import tzinfo
from typing import NamedTuple

from marvin_watch.agents.errors.reset_time import believable
from marvin_watch.agents.errors.wording import cause_of, death_in
from marvin_watch.agents.records import Record, field, text_at
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import SECOND

_CODES = {
    "usage_limit_reached": Cause.USAGE_LIMIT,
    "usage_limit_exceeded": Cause.USAGE_LIMIT,
    "billing_error": Cause.USAGE_LIMIT,
    "prompt_too_long": Cause.CONTEXT,
    "context_window_exceeded": Cause.CONTEXT,
    "ContextOverflowError": Cause.CONTEXT,
    "authentication_failed": Cause.AUTH,
    "unauthorized": Cause.AUTH,
    "ProviderAuthError": Cause.AUTH,
}
# A status says less than the words: 429 is also what a spent allowance gets.
_STATUSES = {"401": Cause.AUTH, "402": Cause.USAGE_LIMIT, "429": Cause.THROTTLED, "529": Cause.THROTTLED}


class CliError(NamedTuple):
    message: str = ""
    code: str = ""
    status: object = None  # The HTTP status.
    resets_at: object = None  # In seconds since the epoch.

    def death(self, now: int, zone: tzinfo | None = None) -> Death | None:
        cause = _CODES.get(self.code) or cause_of(self.message) or _STATUSES.get(str(self.status))
        if cause in (Cause.USAGE_LIMIT, Cause.THROTTLED) and isinstance(self.resets_at, int):
            return Death(Cause.USAGE_LIMIT, believable(max(self.resets_at * SECOND, now), now))
        return death_in(self.message, now, zone, cause)


def claude_failure(record: Record) -> CliError:
    """From Claude Code's stream, in snake case, or its transcript, in camel case."""
    content = field(record, "message", "content")
    texts = [text_at(block, "text") for block in content] if isinstance(content, list) else []
    limit = record.get("quotaLimits") or field(record, "api_error_params", "rate_limit_info")
    return CliError(
        text_at(record, "result") or " ".join(texts),
        text_at(record, "api_error") or text_at(record, "apiError") or text_at(record, "error"),
        record.get("api_error_status") or record.get("apiErrorStatus") or record.get("error_status"),
        field(limit, "resetsAt") if field(limit, "status") == "rejected" else None,
    )


def error_failure(error: object) -> CliError:
    """From the error object of Codex, Gemini CLI or opencode."""
    details = field(error, "data") or error
    wait = text_at(details, "responseHeaders", "retry-after")
    return CliError(
        text_at(details, "message") + (f" (retry after {wait}s)" if wait else ""),
        text_at(error, "codex_error_info") or text_at(error, "name"),
        field(details, "statusCode") or field(details, "code"),
    )
