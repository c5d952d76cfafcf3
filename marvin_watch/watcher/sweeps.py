"""When to look at every file. Events are only hints, and a look at a large channel takes a while."""

from marvin_watch.base.times import MINUTE, SECOND
from marvin_watch.policy.plan import Plan, TakeLease
from marvin_watch.policy.state import PolicyState, Stop
from marvin_watch.policy.verdict import State
from marvin_watch.project.settings import Watch

_QUICK = SECOND // 20
# Routine sweeps take at most this share of the time.
_SHARE = 1 / 20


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
