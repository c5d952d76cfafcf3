"""When each writer was last heard, by our own clock, so that theirs may be wrong."""

from contextlib import suppress
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import MINUTE
from marvin_watch.project import home
from marvin_watch.project.home import Home

# How far a clock that was put right may still be ahead of ours.
_STILL_AHEAD = 5 * MINUTE


class Mark(NamedTuple):
    at: int  # By our clock.
    signed: int  # The date on the record.
    first: int  # The earliest arrival that the holder has not answered.
    about: str = ""
    peak: int = 0  # The latest date the writer has used, if its clock was put back since.

    @property
    def order(self) -> tuple[int, int]:
        """Records that arrive together are put in order by their signed dates."""
        return self.at, self.signed

    def is_older_than(self, signed: int, now: int) -> bool:
        """A date from a fast clock must not hide what the writer sends once its clock is put right."""
        if self.peak:
            return signed > self.peak or self.signed < signed < min(self.peak, now + _STILL_AHEAD)
        return signed > self.signed or self.at < signed < now + _STILL_AHEAD < self.signed


class Arrivals:
    """One mark for each writer and kind of record. No I/O and no clock."""

    def __init__(self, marks: dict[tuple[str, str], Mark] | None = None) -> None:
        self.marks = marks or {}
        self.watching = False  # From now on, records are seen as they arrive.
        self.unseen_since: int | None = None  # A file that landed after this is timed by that, not by our look.
        self.changed = False

    def copy(self) -> "Arrivals":
        twin = Arrivals()
        vars(twin).update(vars(self), marks=dict(self.marks))
        return twin

    def note(
        self,
        actor: str,
        kind: str,
        signed: int,
        landed: int,
        now: int,
        about: str = "",
        answered: int | None = None,
    ) -> Mark | None:
        """The new mark, if the record is news. `answered` is when the holder was last heard."""
        mark = self.marks.get((actor, kind))
        if mark and (signed == mark.signed or not mark.is_older_than(signed, now)):
            return None
        at = max(landed, self.unseen_since or now) if self.watching else _likely_arrival(mark, signed, landed)
        at = min(at, now)
        first = mark.first if mark and answered is not None and mark.first > answered else at
        peak = max(mark.peak, mark.signed) if mark else 0
        return self.put(actor, kind, Mark(at, signed, first, about, peak if peak > signed else 0))

    def put(self, actor: str, kind: str, mark: Mark) -> Mark:
        self.marks[actor, kind] = mark
        self.changed = True
        return mark

    def get(self, actor: str, kind: str) -> Mark | None:
        return self.marks.get((actor, kind))

    def latest(self, actor: str, *kinds: str) -> int:
        """When the last record of these kinds arrived, or 0."""
        return max(mark.at if (mark := self.marks.get((actor, kind))) else 0 for kind in kinds)

    def shift(self, step: int) -> None:
        """The wall clock was set: no time has passed."""
        self.marks = {
            key: mark._replace(at=mark.at + step, first=mark.first + step) for key, mark in self.marks.items()
        }
        self.changed = True


def _likely_arrival(before: Mark | None, signed: int, landed: int) -> int:
    """For a record that came unseen: its date, made up for a clock known to be slow, but no later than its file."""
    if before is None:
        return min(signed, landed)
    return max(before.at, min(signed + max(before.at - before.signed, 0), landed))


def load_arrivals(where: Home, now: int) -> Arrivals:
    def build(document: dict[str, Any]) -> Arrivals:
        return Arrivals(
            {
                (actor, kind): Mark(min(at, now), int(signed), min(first, now), about, int(peak))
                for actor, kind, at, signed, first, about, peak in document["marks"]
            }
        )

    with suppress(MarvinError, OSError):  # Signed dates will serve.
        return home.load(where.arrivals, build, remedy="") or Arrivals()
    return Arrivals()


def save_arrivals(where: Home, arrivals: Arrivals) -> None:
    if arrivals.changed:
        home.save(where.arrivals, {"marks": [[*key, *mark] for key, mark in arrivals.marks.items()]})
        arrivals.changed = False
