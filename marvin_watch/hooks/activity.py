"""What the bound run has been doing, and whether its brief has kept up."""

from contextlib import suppress
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.shapes import rebuilt
from marvin_watch.hooks.running_low import warned_after
from marvin_watch.memory.lease import beat_interval
from marvin_watch.project import home
from marvin_watch.project.config import LeaseRules
from marvin_watch.project.home import Home

_ENOUGH_WORK = 3


class Activity(NamedTuple):
    live_until: int = 0  # By this run's own hooks: a second terminal can keep the holding fresh too.
    in_turn: bool = False
    owed_handoff: bool = False
    briefed: int = 0  # The brief that the fields below speak of.
    work: int = 0  # Stretches of one beat's length in which it called tools.
    worked_at: int = 0
    nudged_at: int = 0
    pressed: bool = False  # It was kept from stopping once.
    messages_read: int = 0  # The date of the messages' folder when nothing in it was unheard.
    warned: str = ""  # What it was told is running low, in words with spaces between.

    def since(self, briefed: int) -> "Activity":
        if briefed == self.briefed:
            return self
        return self._replace(briefed=briefed, work=0, worked_at=0, nudged_at=0, pressed=False)

    def gauged(self, percent_used: dict[str, float]) -> "tuple[Activity, list[str]]":
        """With what has newly run low."""
        warned, low = warned_after(self.warned, percent_used)
        return self._replace(warned=warned), low

    def heard(self, live_until: int, rules: LeaseRules) -> "Activity":
        near = abs(live_until - self.live_until) < beat_interval(rules)
        return self if near else self._replace(live_until=live_until)

    def working(self, now: int, rules: LeaseRules) -> "Activity":
        counted = 0 <= now - self.worked_at < beat_interval(rules)
        return self if counted else self._replace(work=self.work + 1, worked_at=now)

    def is_behind(self, now: int, rules: LeaseRules) -> bool:
        age = now - self.briefed
        return self.work > 0 if age >= rules.stale_after else age >= _patience(rules) and self.work >= _ENOUGH_WORK

    def wants_nudge(self, now: int, rules: LeaseRules) -> bool:
        return self.is_behind(now, rules) and now - self.nudged_at >= _patience(rules)


def load_activity(where: Home) -> Activity:
    with suppress(MarvinError):  # Nothing in it is worth an error.
        return home.load(where.activity, lambda document: rebuilt(Activity, document), remedy="") or Activity()
    return Activity()


def save_activity(where: Home, activity: Activity) -> None:
    home.save(where.activity, activity._asdict())


def _patience(rules: LeaseRules) -> int:
    return rules.quiet_after // 2
