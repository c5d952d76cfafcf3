"""A failure that a CLI reported in fields of its own, and the death that it amounts to."""

import json
from typing import TYPE_CHECKING, NamedTuple

from marvin_watch.agents.records import Record, field, text_at
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import SECOND

if TYPE_CHECKING:
    from datetime import tzinfo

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
    will_retry: bool = False  # The CLI tries again by itself, and does not say when.

    def death(self, now: int, zone: "tzinfo | None" = None) -> Death | None:
        # Every hook loads this module, and few meet an error.
        from marvin_watch.agents.errors.wording import believable, cause_of, death_in, model_in, window_in

        cause = _CODES.get(self.code) or cause_of(self.message) or _STATUSES.get(str(self.status))
        if cause in (Cause.USAGE_LIMIT, Cause.THROTTLED) and isinstance(self.resets_at, int):
            until = believable(max(self.resets_at * SECOND, now), now, window_in(self.message))
            return Death(Cause.USAGE_LIMIT, until, model=model_in(self.message))
        return death_in(self.message, now, zone, cause)


def api_error(record: Record) -> CliError | None:
    """A model server's own error body, which any CLI may pass on. Its reset or quota may be in any field."""
    if record.keys() - {"type", "error", "error_description", "request_id"} or record.get("type", "error") != "error":
        return None
    if not text_at(record, "error", "message") and not text_at(record, "error"):
        return None
    return CliError(json.dumps(record, ensure_ascii=False), status=field(record, "error", "code"))
