"""What a holding's note can say. Ferryman has no other field for a release, a death or an excuse."""

import re
from contextlib import suppress
from functools import lru_cache

from marvin_watch.base.account import account_in
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import MINUTE, SECOND
from marvin_watch.channel import timestamps
from marvin_watch.channel.records.marvin import Brief, Holding

# Ferryman's own quiet window. A release is dated back by this much, whatever ours is.
BACKDATE = 30 * MINUTE

_MILLISECOND = SECOND // 1000
_RELEASED, _BUSY, _STARTING = "released", "busy for ", "starting a successor, within "
_WAITING = "waiting for the human since "
# The human ended the session: `/exit`, Ctrl-C, or a terminal closed between turns.
BY_HAND = f"{_RELEASED}: by hand"
STOPPED = f"{_RELEASED}: stopped by the human"
_FINISHED = f"{_RELEASED}: finished the work"


def release_note(text: str = "") -> str:
    return text if _is_plain_release(text) else f"{_RELEASED}: {text}" if text else _RELEASED


def by_hand_note(text: str = "") -> str:
    return f"{BY_HAND}: {text}" if text else BY_HAND


def is_by_hand(note: str) -> bool:
    return f"{note}: ".startswith(f"{BY_HAND}: ")


def death_note(death: Death) -> str:
    until = f" until {timestamps.render(death.until // SECOND * SECOND)}" if death.until else ""
    return release_note(death.cause + until + (f" ({death.spent})" if death.spent else ""))


def done_note(summary: str = "") -> str:
    return f"{_FINISHED}: {summary}" if summary else _FINISHED


def summary_in(note: str) -> str | None:
    """None unless `done` wrote it."""
    return note[len(_FINISHED) + 2 :] if f"{note}: ".startswith(f"{_FINISHED}: ") else None


def busy_note(duration: int) -> str:
    return f"{_BUSY}{duration / SECOND:.10g}s"


def busy_note_until(until: int, now: int) -> str:
    """For a beat that keeps what is left of an excuse, if anything is."""
    left = (until - now) // _MILLISECOND * _MILLISECOND
    return busy_note(left) if left > 0 else ""


def waiting_note(since: int) -> str:
    """A watcher's beat for a holder that stands at a prompt. The question stays on its machine."""
    return f"{_WAITING}{timestamps.render(since // _MILLISECOND * _MILLISECOND)}"


def waiting_since(note: str) -> int | None:
    with suppress(ValueError):
        return timestamps.parse(note.removeprefix(_WAITING)) if note.startswith(_WAITING) else None
    return None


def starting_note(duration: int) -> str:
    return f"{_STARTING}{duration / SECOND:.10g}s"


def is_reserved(note: str) -> bool:
    return note.startswith((_RELEASED, _STARTING, _WAITING)) or excuse_in(note) > 0


def is_starting(note: str) -> bool:
    return note.startswith(_STARTING) and excuse_in(note) > 0


def excuse_in(note: str) -> int:
    match = note.startswith((_BUSY, _STARTING)) and re.fullmatch(
        rf"(?:{_BUSY}|{_STARTING})([0-9]{{1,9}}(?:\.[0-9]+)?)s", note
    )
    return round(float(match[1]) * SECOND) if match else 0


@lru_cache(maxsize=16)
def death_in(note: str) -> Death | None:
    match = re.fullmatch(rf"released: ({'|'.join(Cause)})(?: until (\S+))?(?: \((.*)\))?", note)
    if not match:
        return None
    until = None
    with suppress(ValueError):
        until = timestamps.parse(match[2] or "")
    return Death(Cause(match[1]), until, *account_in(match[3] or "") or ())


def released_at(holding: Holding, brief: Brief | None, now: int) -> int | None:
    """When the holder let go, if this holding is a release."""
    # A first take has both dates alike, which a release, dated back, never has.
    if not holding.note or holding.touched_at == holding.taken_at or excuse_in(holding.note):
        return None
    at = holding.touched_at + BACKDATE
    if brief and brief.updated_at > at:
        return None  # The holding that came with this brief is still on its way.
    if _is_plain_release(holding.note):
        return at
    # `ferry` allows any note on a release, and then only the dates give it away.
    dated_back = holding.touched_at < max(holding.taken_at, brief.updated_at if brief else 0)
    return at if at <= now and (dated_back or holding.note.startswith(_RELEASED)) else None


def is_sign_of_life(note: str) -> bool:
    """Neither a release nor what a watcher wrote is one."""
    return not (_is_plain_release(note) or is_starting(note))


def is_inferred_release(note: str) -> bool:
    return not note.startswith(_RELEASED)


def _is_plain_release(note: str) -> bool:
    return note == _RELEASED or note.startswith(f"{_RELEASED}:")
