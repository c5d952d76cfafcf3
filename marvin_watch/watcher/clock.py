"""The time, and whether it can be taken at face value."""

import threading
import time
from typing import NamedTuple

from marvin_watch.base.times import SECOND
from marvin_watch.system import native

_SMALLEST_STEP = SECOND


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
