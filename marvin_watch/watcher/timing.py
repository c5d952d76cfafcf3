"""The time, whether it can be taken at face value, and when every file has to be read again."""

import threading
import time
from typing import NamedTuple

from marvin_watch.base.times import MINUTE, SECOND
from marvin_watch.policy.plan import Plan, TakeLease
from marvin_watch.policy.state import PolicyState, Stop
from marvin_watch.policy.verdict import State
from marvin_watch.project.settings import Watch
from marvin_watch.system import native

_SMALLEST_STEP = SECOND

_QUICK = SECOND // 20
# Routine sweeps take at most this share of the time.
_SHARE = 1 / 20


# The time, and whether it can be taken at face value.


class Reading(NamedTuple):
    now: int
    stepped: int  # By how much the wall clock has been set, in all.
    absences: int  # How often this process has slept or been frozen.

    def follows(self, earlier: "Reading") -> bool:
        """Whether only time has passed in between, with no sleep and no setting of the clock."""
        return (self.stepped, self.absences) == (earlier.stepped, earlier.absences)


class Clock:
    """Someone has to read it at least once a `pulse`: a longer gap is taken for a sleep."""

    def __init__(self) -> None:
        self.pulse, self._tolerance = 2 * SECOND, 5 * SECOND
        self._lock = threading.Lock()
        self._elapsed = native.elapsed()
        self._last = Reading(time.time_ns(), 0, 0)

    def suit(self, quiet_after: int) -> None:
        self.pulse = min(self.pulse, max(quiet_after // 8, SECOND // 10))
        self._tolerance = min(self._tolerance, max(quiet_after // 4, SECOND))

    def read(self) -> Reading:
        with self._lock:
            now, elapsed = time.time_ns(), native.elapsed()
            passed = elapsed - self._elapsed
            step = now - self._last.now - passed
            stepped = self._last.stepped + (step if abs(step) > _SMALLEST_STEP else 0)
            absences = self._last.absences + (1 if passed > self.pulse + self._tolerance else 0)
            self._elapsed, self._last = elapsed, Reading(now, stepped, absences)
            return self._last


# When to look at every file. Events are only hints, and a look at a large channel takes a while.


class Sweeps:
    def __init__(self) -> None:
        self.ended = self.cost = 0

    def is_fresh(self, now: int) -> bool:
        return 0 <= now - self.ended <= max(self.cost, _QUICK)

    def is_quick(self) -> bool:
        return self.cost <= _QUICK

    def next_due(self, plan: Plan, watch: Watch, all_watched: bool) -> int:
        routine, ahead = self._next_routine(watch, all_watched), self._ahead_of_verdict(plan)
        return min(routine, ahead) if ahead else routine

    def _next_routine(self, watch: Watch, all_watched: bool) -> int:
        if watch.poll_every:
            return self.ended + watch.poll_every
        every = watch.quiet_after // 3 if all_watched else min(watch.quiet_after // 6, MINUTE)
        return self.ended + max(every, int(self.cost / _SHARE))

    def _ahead_of_verdict(self, plan: Plan) -> int | None:
        """A slow sweep starts early, to be fresh when the silence begins to count."""
        holder, verdict = plan.evidence.situation.holder, plan.verdict
        if self.is_quick() or not holder or verdict.state not in (State.ALIVE, State.LATE):
            return None
        deadline = max(holder.live_until, verdict.next_change or 0)
        return deadline - self.cost * 3 // 2 if self.ended < deadline - self.cost else None


def rests_on_silence(plan: Plan, before: PolicyState) -> bool:
    """Whether the plan acts on something not having arrived, which a lost event would fake."""
    holder, run = plan.evidence.situation.holder, plan.policy_state.run
    if holder is None or holder.released is not None or plan.verdict.state not in (State.GONE, State.IDLE):
        return False
    stops = run is not None and run.stopping is Stop.SILENT and run != before.run
    return before.state != plan.verdict.state or stops or any(isinstance(step, TakeLease) for step in plan.actions)
