"""How full the holder's context and allowance are, by the last figures in its transcript.

The quick way out reads them too, after every tool call. So this imports nothing of ours, and parses little.
"""

import json
import os

TYPE_CHECKING = False  # As in `typing`, which is slow to import.
if TYPE_CHECKING:
    from collections.abc import Sequence

    from marvin_watch.agents.events import Gauge

_TAIL_BYTES, _LINES_PARSED = 2**17, 8
_LOW_AT, _RECOVERED_BELOW = 90, 75  # Percent.


def percent_used(transcript: str, gauges: "Sequence[Gauge]", now: int) -> dict[str, float]:
    """Of "context" and "allowance", where they are shown."""
    lines = _tail(transcript).rsplit(b"\n", 8 * _LINES_PARSED) if gauges else []
    for line in [line for line in reversed(lines) if b'tokens"' in line][:_LINES_PARSED]:
        try:
            row = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue
        used: dict[str, float] = {}
        for what, parts, size, unless, until in gauges:
            amount, whole = sum(_number(row, part) for part in parts), _number(row, size)
            if amount and whole and not _at(row, unless):
                has_reset = 0 < _number(row, until) * 10**9 < now
                used[what] = max(used.get(what, 0), 0 if has_reset else 100 * amount / whole)
        if used:
            return used
    return {}


def warned_after(warned: str, used: dict[str, float]) -> tuple[str, list[str]]:
    """What the holder will then have been warned of, and which of that is new.

    A compaction or a reset makes room for another warning.
    """
    still = [what for what in warned.split() if used.get(what, _LOW_AT) >= _RECOVERED_BELOW]
    low = [what for what, percent in used.items() if percent >= _LOW_AT and what not in still]
    return " ".join(still + low), low


def _tail(transcript: str) -> bytes:
    if not os.path.isfile(transcript):
        return b""
    try:
        with open(transcript, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            return file.read(_TAIL_BYTES)
    except OSError:
        return b""


def _at(row: object, path: str) -> object:
    for key in path.split("."):
        row = row.get(key) if isinstance(row, dict) else None
    return row


def _number(row: object, source: str | int) -> float:
    value = _at(row, source) if isinstance(source, str) else source
    return value if isinstance(value, int | float) and 0 < value < 1e15 else 0
