"""What the human hears of the arbiter: once that it is lost, once that it is back, and once that it has forgotten."""

from marvin_watch.arbiter.claims import EMPTY
from marvin_watch.base.times import MINUTE, format_duration
from marvin_watch.policy.alerts import Kind
from marvin_watch.policy.arbiter import Arbiter
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.verdict import State

_LOST, _FORGOT = "arbiter:lost:", "arbiter:forgot:"
SHARE_IT = (
    "An arbiter does not replace the shared folder. Sync one, and name it with `marvin-watch init --channel` on each "
    "machine. If that is another project, give it a [lease] name of its own."
)


def give(plan: Plan, arbiter: Arbiter) -> None:
    evidence, known, me = arbiter.evidence, arbiter.known, plan.evidence.me
    told = [key for key in plan.policy_state.told if key.startswith((_LOST, _FORGOT))]
    lost, forgot = (next((key for key in told if key.startswith(prefix)), None) for prefix in (_LOST, _FORGOT))
    if arbiter.is_lost and not (lost or plan.settling):
        then = (
            "No agent can take charge until it answers. The one in charge works on while every other watcher hears it, "
            f"and is otherwise stopped within {format_duration(arbiter.pace.longest)}."
        )
        _tell(plan, _LOST, "the arbiter is lost", f"On {me}: {evidence.failure}", then)
    elif lost and evidence.reading and not evidence.failure:
        plan.forget(_LOST)
        if plan.verdict.state is State.ALIVE:  # Otherwise it would be a false comfort.
            key, *also = (f"{each}:all-clear" for each in _keys(_LOST, int(lost.removeprefix(_LOST))))
            headline = "all clear, the arbiter answers again"
            plan.tell(Kind.ALL_CLEAR, key, headline, plan.reason, about=Kind.ARBITER, also=tuple(also))

    if forgot and not known.doubted:
        plan.forget(_FORGOT)
    elif known.doubted and not forgot and evidence.reading and (stranger := evidence.reading.stranger):
        _tell(plan, _FORGOT, f"the folder is not shared with {stranger}", not_shared(stranger, me), SHARE_IT)
    elif known.doubted and not forgot:
        holds = "nothing" if known.doubted == EMPTY else "an older record, or one that no trusted name signed"
        reason = f"It holds {holds}"
        if known.claim.number:
            reason += f", and {me} has seen record {known.claim.number} there"
        then = (
            "The machine of the agent in charge puts its record back. Other machines launch no successor for up to "
            f"{format_duration(arbiter.pace.longest)}. If a machine is new, run `marvin-watch trust`."
        )
        _tell(plan, _FORGOT, "the arbiter was emptied, restored or overwritten", f"{reason}.", then)


def not_shared(stranger: str, me: str) -> str:
    return (
        f"{stranger} uses this arbiter, but is not on the roster that {me} sees, so the folder is not shared with it."
    )


def _tell(plan: Plan, prefix: str, headline: str, reason: str, then: str) -> None:
    key, *also = _keys(prefix, plan.now // max(plan.settings.watch.quiet_after // 3, MINUTE))
    plan.remember(key)
    plan.tell(Kind.ARBITER, key, headline, reason, then, also=tuple(also))


def _keys(prefix: str, period: int) -> list[str]:
    """Watchers notice at different moments, so the periods on either side mean the same."""
    return [f"{prefix}{each}" for each in (period, period - 1, period + 1)]
