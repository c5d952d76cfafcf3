"""When each writer was last heard, by our own clock, so that theirs may be wrong."""

from contextlib import suppress
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.project import home
from marvin_watch.project.home import Home


class Mark(NamedTuple):
    at: int  # By our clock.
    signed: int  # The latest date the writer has used.
    first: int  # The earliest arrival that the holder has not answered.
    about: str = ""


class Arrivals:
    """One mark for each writer and kind of record. No I/O and no clock."""

    def __init__(self, marks: dict[tuple[str, str], Mark] | None = None) -> None:
        self.marks = marks or {}
        self.watching = False  # From now on, records are seen as they arrive.
        self.changed = False

    def note(
        self,
        actor: str,
        kind: str,
        signed: int,
        landed: int,
        now: int,
        about: str = "",
        answered: int | None = None,
    ) -> None:
        mark = self.marks.get((actor, kind))
        # A date from a fast clock must not hide what the writer sends once its clock is put right.
        if mark and signed <= mark.signed and not mark.at < signed <= now < mark.signed:
            return
        at = now
        if not self.watching:
            believed = max(signed, signed + mark.at - mark.signed) if mark else signed
            at = min(now, max(min(believed, landed), mark.at if mark else 0))
        unanswered = mark is not None and answered is not None and mark.first > answered
        first = mark.first if mark and unanswered else at
        self.marks[actor, kind] = Mark(at, max(signed, mark.signed if mark else signed), first, about)
        self.changed = True

    def get(self, actor: str, kind: str) -> Mark | None:
        return self.marks.get((actor, kind))

    def shift(self, step: int) -> None:
        """The wall clock was set: no time has passed."""
        self.marks = {
            key: mark._replace(at=mark.at + step, first=mark.first + step) for key, mark in self.marks.items()
        }
        self.changed = True


def load_arrivals(where: Home, now: int) -> Arrivals:
    def build(document: dict[str, Any]) -> Arrivals:
        return Arrivals(
            {
                (actor, kind): Mark(min(at, now), int(signed), min(first, now), about)
                for actor, kind, at, signed, first, about in document["marks"]
            }
        )

    with suppress(MarvinError, OSError):  # Signed dates will serve.
        return home.load(where.arrivals, build, remedy="") or Arrivals()
    return Arrivals()


def save_arrivals(where: Home, arrivals: Arrivals) -> None:
    if arrivals.changed:
        home.save(where.arrivals, {"marks": [[*key, *mark] for key, mark in arrivals.marks.items()]})
        arrivals.changed = False
