"""A holding's note, on the wire. Ferryman has no other field for a release, a death or an excuse.

The note is an English phrase. Only this file spells or reads it; all other code has a `Note` or an `Ending`.
"""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from marvin_watch.base.death import Cause, Death, account_in
from marvin_watch.base.times import MINUTE, SECOND
from marvin_watch.ferryman import timestamps
from marvin_watch.ferryman.marvin_records import Brief, Holding
from marvin_watch.memory.ending import Ending, How, died

# Ferryman's own quiet window. A release is dated back by this much, whatever ours is.
BACKDATE = 30 * MINUTE

_MILLISECOND = SECOND // 1000
_RELEASED = "released"
_BUSY = "busy for "
_STARTING = "starting a successor, within "
_WAITING = "waiting for the human since "
# Each follows "released: ", and the holder's own words may follow it in turn.
_PHRASES = {
    How.BY_HAND: "by hand",
    How.LEFT: "left by the human",
    How.VANISHED: "ended without a word",
    How.UNBEGUN: "its session never began",
    How.STOPPED: "stopped by the human",
    How.UNDONE: "undone by the human",
    How.GAVE_UP: "gave up the task",
    How.DONE: "finished the work",
}


class Note(NamedTuple):
    """It says one thing at most. A plain heartbeat says nothing."""

    text: str = ""  # The writer's own words, which mean nothing to us.
    excuse: int = 0  # For how long the holder may be silent.
    starting: bool = False  # A watcher took the lease for a successor, which has `excuse` to confirm.
    waiting_since: int | None = None  # The holder stands at a prompt. The question stays on its machine.
    ending: Ending | None = None

    @property
    def is_sign_of_life(self) -> bool:
        return not (self.ending or self.starting)

    @property
    def hints_at_release(self) -> bool:
        """`ferry` allows any note on a release, such as "released for lunch"."""
        return self.text.startswith(_RELEASED)


def busy_until(until: int, now: int) -> Note:
    """For a beat that keeps what is left of an excuse, if anything is."""
    return Note(excuse=max(until - now, 0) // _MILLISECOND * _MILLISECOND)


def waiting(since: int) -> Note:
    return Note(waiting_since=since // _MILLISECOND * _MILLISECOND)


def is_reserved(text: str) -> bool:
    """Whether a reader could take these words of a user's for one of our own notes."""
    return text.startswith((_RELEASED, _STARTING, _WAITING)) or read(text).excuse > 0


def asked_of_release(text: str) -> Ending:
    """What `release --note TEXT` means. It may name a death, but cannot pass for `done`, `stop` or `undo`."""
    ending = read(text).ending or _ending_in(text)
    if ending.how in (How.RELEASED, How.DIED, How.BY_HAND):
        return ending
    return Ending(text=text)


def spell(note: Note | Ending) -> str:
    if isinstance(note, Ending):
        return _joined(_RELEASED, _spell_ending(note))
    if note.ending:
        return spell(note.ending)
    if note.excuse:
        return f"{_STARTING if note.starting else _BUSY}{note.excuse / SECOND:.10g}s"
    if note.waiting_since is not None:
        return _WAITING + timestamps.render(note.waiting_since)
    return note.text


@lru_cache(maxsize=64)
def read(text: str) -> Note:
    head, _, rest = text.partition(":")
    if head == _RELEASED:
        return Note(ending=_ending_in(rest[1:]) if rest.startswith(" ") else Ending(text=rest))
    if text.startswith((_BUSY, _STARTING)):
        match = re.fullmatch(rf"({_BUSY}|{_STARTING})([0-9]{{1,9}}(?:\.[0-9]+)?)s", text)
        excuse = round(float(match[2]) * SECOND) if match else 0
        if excuse:
            return Note(excuse=excuse, starting=text.startswith(_STARTING))
    if text.startswith(_WAITING):
        with suppress(ValueError):
            return Note(waiting_since=timestamps.parse(text.removeprefix(_WAITING)))
    return Note(text)


def released_at(holding: Holding, brief: Brief | None, now: int) -> int | None:
    """When the holder let go, if this holding is a release."""
    note = read(holding.note)
    # A first take has both dates alike, which a release, dated back, never has.
    if not holding.note or holding.touched_at == holding.taken_at or note.excuse:
        return None
    at = holding.touched_at + BACKDATE
    if brief and brief.updated_at > at:
        return None  # The holding that came with this brief is still on its way.
    if note.ending:
        return at
    # `ferry` allows any note on a release, and then only the dates give it away.
    dated_back = holding.touched_at < max(holding.taken_at, brief.updated_at if brief else 0)
    return at if at <= now and (dated_back or note.hints_at_release) else None


def _spell_ending(ending: Ending) -> str:
    if ending.death:
        return _spell_death(ending.death)
    if ending.how in _PHRASES:
        return _joined(_PHRASES[ending.how], ending.text)
    if _ending_in(ending.text) != ending:
        return f'"{ending.text}"'  # Bare, these words would be read as one of our phrases.
    return ending.text


def _spell_death(death: Death) -> str:
    words = str(death.cause)
    if death.until:
        words += f" until {timestamps.render(death.until // SECOND * SECOND)}"
    if death.spent:
        words += f" ({death.spent})"
    return words


def _ending_in(words: str) -> Ending:
    phrase, _, text = words.partition(": ")
    for how, known in _PHRASES.items():
        if phrase == known:
            return Ending(how, text)
    match = re.fullmatch(rf"({'|'.join(Cause)})(?: until (\S+))?(?: \((.*)\))?", words)
    if not match:
        return Ending(text=words)
    until = None
    with suppress(ValueError):
        until = timestamps.parse(match[2] or "")
    account = account_in(match[3] or "") or ()
    return died(Death(Cause(match[1]), until, *account))


def _joined(phrase: str, text: str) -> str:
    return f"{phrase}: {text}" if text else phrase
