"""How full the holder's context and allowance are, by the last figures in its transcript."""

from marvin_watch import agents
from marvin_watch.agents.dialect import Payload
from marvin_watch.agents.events import Context
from marvin_watch.agents.records import record_in
from marvin_watch.base.usage import Window
from marvin_watch.system.files import read_tail

# This runs after every tool call, so it looks at little and parses less.
_TAIL_BYTES, _LINES_PARSED = 2**17, 8


def percent_used(payload: Payload, now: int) -> dict[str, float]:
    """Of "context" and "allowance", where they are shown."""
    if not (payload.transcript and payload.vendor and (cli := agents.find(payload.vendor))):
        return {}
    lines = read_tail(payload.transcript, _TAIL_BYTES).rsplit("\n", 8 * _LINES_PARSED)
    for line in [line for line in reversed(lines) if 'tokens"' in line][:_LINES_PARSED]:
        used: dict[str, float] = {}
        for event in cli.usage_events(record_in(line) or {}):
            match event:
                case Context(tokens, size) if size := size or payload.context_size:
                    used["context"] = 100 * tokens / size
                case Window(_, percent, resets_at):
                    used["allowance"] = max(used.get("allowance", 0), 0 if (resets_at or now) < now else percent)
        if used:
            return used
    return {}
