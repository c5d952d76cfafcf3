"""With an arbiter: what this machine learns and says there, what it promises others, and when it may launch.

Times here are the machine's uptime.
"""

from marvin_watch.arbiter.claims import (
    EMPTY,
    STOPPING,
    Claim,
    Known,
    Pace,
    Plea,
    Promise,
    Standing,
    after_restart,
    extended,
    learn,
    opening,
    pace_of,
    sequel,
)
from marvin_watch.arbiter.store import SECONDS
from marvin_watch.base.times import MINUTE, SECOND, format_duration
from marvin_watch.ferryman.names import shown
from marvin_watch.memory.claiming import is_let_go
from marvin_watch.memory.situation import Holder
from marvin_watch.policy.evidence import Arbitration
from marvin_watch.policy.launching import LaunchDecision
from marvin_watch.policy.plan import FORGET_PEER_AFTER, KeepKnown, Plan, ReadArbiter, Swap
from marvin_watch.policy.state import Kind, Run
from marvin_watch.policy.verdict import State, summary_of

_QUICKEST_LOOK = SECOND // 5
_LONGEST_CALL = 2 * SECONDS * SECOND  # A swap, and the reading that follows if it has no answer.

_LOST, _FORGOT = "arbiter:lost:", "arbiter:forgot:"
SHARE_IT = (
    "An arbiter does not replace the shared folder. Sync one, and name it with `marvin-watch init --channel` on each "
    "machine. If that is another project, give it a [lease] name of its own."
)


class Arbiter:
    """Its part in one decision. `known` is what this machine knows, with the latest evidence taken in."""

    def __init__(self, plan: Plan, evidence: Arbitration) -> None:
        self.plan, self.evidence, self.uptime = plan, evidence, evidence.uptime
        self.pace: Pace = pace_of(plan.settings.rules)
        self.known: Known = after_restart(evidence.known, self.uptime, self.pace)
        if evidence.reading:
            self.known = learn(self.known, evidence.reading, self.pace)
        self._bid: Claim | None = None
        self._looks = False
        if not plan.evidence.blind:
            self._promise()
            self._count_promises()

    def due(self, uptime: int) -> bool:
        """Unlike the plan's, this also wakes for it."""
        if uptime > self.uptime:
            self.plan.wake(self.plan.now + uptime - self.uptime)
        return uptime <= self.uptime

    @property
    def is_lost(self) -> bool:
        """For longer than a hiccup."""
        return bool(self.evidence.failure) and self.due(self.evidence.failing_since + 2 * self.pace.look)

    # Our successor.

    def has_displaced(self, run: Run) -> bool:
        permit = self.known.permit
        return bool(self.known.claim.number) and run.token != permit.token and run.term != permit.term

    def has_lapsed(self) -> bool:
        return bool(self.known.claim.number) and self.due(self.known.permit.until)

    # A launch.

    def knows(self, holder: Holder) -> bool:
        """False of a term that did not ask it, as one of plain `ferry`: its silence there proves nothing."""
        claim = self.known.claim
        return claim.written >= holder.lease.start or (claim.held and not claim.term)

    def hold_up(self, holder: Holder, wanted: int) -> LaunchDecision | None:
        """What keeps this machine from bidding. It has wanted to since `wanted`. A short wait is no obstacle."""
        known, claim, pace = self.known, self.known.claim, self.pace
        if self.is_lost:
            why = f"no agent can take charge without the arbiter. {self.evidence.failure}"
            return LaunchDecision(f"No successor is launched, because {why}", "lost")
        let_go = holder.trusted and is_let_go(claim, holder.lease)
        free_at = max(0 if let_go else known.held_until, known.successors_until)
        whose, behind = shown(claim.agent), holder.lease.written_at < claim.written
        why = f"the arbiter shows {whose} still in charge. If it is at work, the shared folder is not syncing"
        if known.is_anothers and not claim.held and behind:
            if claim.standing == Standing.FINISHED:
                why = f"the arbiter shows that {whose} finished the work, and the shared folder does not."
                return LaunchDecision(f"No successor is launched: {why} Is it syncing?", "finished elsewhere")
            free_at = max(free_at, known.seen + self.plan.settings.watch.quiet_after)
            why = f"the arbiter shows that {whose} has stopped, and the shared folder does not. It may not be syncing"
        elif free_at == known.doubt_until:
            why = "the arbiter lost its last record, and the agent that it named may still be at work"
        elif free_at > known.held_until:
            why = "an earlier successor may still be at work on another machine"
        if self.due(free_at):
            return None
        waited = self.plan.now - wanted
        if holder.released is not None and claim.written < holder.lease.written_at and waited < 2 * pace.look:
            self._looks = self.due(self.evidence.tried + max(waited // 2, _QUICKEST_LOOK))  # Its machine is telling.
        # The arbiter's silence always ends a little after the folder's, and its news comes a little before.
        lag, left = pace.slack + 2 * pace.look + STOPPING, format_duration(free_at - self.uptime)
        last_words = self.uptime - waited + self.plan.time_for_last_words if holder.released is not None else 0
        is_renewed = free_at == known.held_until and known.seen > self.uptime - waited + lag
        if (free_at - self.uptime <= lag and not is_renewed) or not self.due(max(known.term_seen, last_words) + lag):
            words = f"A successor is launched once the arbiter shows that no other is at work, within {left}."
            return LaunchDecision(words, coming=True, my_turn=False)
        return LaunchDecision(f"No successor is launched for up to {left}: {why}.", "held elsewhere")

    def has_won(self, holder: Holder, agent: str) -> bool:
        """Bids, unless this machine holds a term that no run has used."""
        known, permit = self.known, self.known.permit
        if not (permit.term or known.doubted) and permit.until - self.uptime > self.pace.bid // 3:
            return True
        bid = opening(known, self.uptime, self.plan.now, self.pace.bid, agent, holder.lease.written_at)
        self._bid = bid._replace(successor=True)
        return False

    # What to say there.

    def conclude(self) -> None:
        evidence, reading, actions = self.evidence, self.evidence.reading, self.plan.actions
        claim = None if self.plan.evidence.dry_run else self._bid or self._about_our_term()
        if self.known != evidence.known:
            actions.insert(0, KeepKnown(evidence.known, self.known))
        if evidence.busy or not reading:  # One that does not answer is read again and again in any case.
            return
        if claim and self.known.follows(reading):
            rested = not evidence.failure or self.due(evidence.tried + self.pace.look // 2)
            if rested and (not self.known.doubted or self.due(self.known.doubt_until)):
                actions.append(Swap(reading.version, claim))
        elif claim or self._looks or self._has_missed_a_term():
            actions.append(ReadArbiter())

    def _has_missed_a_term(self) -> bool:
        holder = self.plan.holder
        unread = holder and self.uptime - self.evidence.tried > self.plan.now - holder.began + _QUICKEST_LOOK
        return bool(holder and unread and not self.knows(holder))

    def _about_our_term(self) -> Claim | None:
        plan, known, claim = self.plan, self.known, self.known.claim
        situation, run = plan.evidence.situation, plan.policy_state.run
        holder = situation.holder if situation.local.term else None  # One whose term began here.
        if plan.evidence.blind:
            return None
        if not claim.number and holder and holder.is_live(plan.now):  # The arbiter is new, and the term is not.
            lease = holder.lease
            first = opening(known, self.uptime, plan.now, self.pace.longest, lease.agent, lease.written_at)
            return first._replace(term=lease.term, successor=bool(run and run.token == situation.local.token))
        if not (known.is_ours and claim.held):
            return None
        holder = holder if holder and holder.lease.term in (known.permit.term, claim.term) else None
        if holder and holder.released is None:
            return self._renewal(holder)
        if claim.successor and (run or plan.evidence.strays):
            return sequel(known, self.uptime, plan.now) if known.doubted else None
        # A command writes the lease a moment after it has won the term.
        if not holder and claim.term and not self.due(known.term_seen + self.pace.bid):
            return None
        self.known = known._replace(permit=known.permit._replace(until=0), plea=None)
        last = sequel(self.known, self.uptime, plan.now)._replace(standing=Standing.RELEASED)
        if not holder:
            return last
        standing = Standing.RELEASED if summary_of(holder) is None else Standing.FINISHED
        return last._replace(standing=standing, term=holder.lease.term, written=holder.lease.written_at)

    def _renewal(self, holder: Holder) -> Claim | None:
        plan, known, claim, pace = self.plan, self.known, self.known.claim, self.pace
        wanted = self.uptime + holder.live_until - plan.now + pace.slack
        good_for = min(wanted - self.uptime, pace.longest)
        if known.permit.term and (self.evidence.failure or self._cannot_await_the_call()):
            plea = known.plea or Plea(known.machine, claim.number, known.permit.until, claim.good_for_ns)
            if self._is_time_to_extend(plea.until, plea.good_for, wanted):
                self.known = known._replace(plea=plea._replace(until=self.uptime + good_for, good_for=good_for))
                self._count_promises()
        behind = self._is_time_to_extend(claim.uptime + claim.good_for_ns, claim.good_for_ns, wanted)
        if not (behind or known.doubted or (good_for > 0 and not (claim.term and known.permit.term))):
            return None
        renewal = sequel(self.known, self.uptime, plan.now, good_for, plan.now - holder.heard)
        return renewal._replace(term=holder.lease.term, written=holder.lease.written_at)

    def _cannot_await_the_call(self) -> bool:
        """With a short window, a permit can end before a call that hangs gives up and the folder has answered."""
        pace, permit = self.pace, self.known.permit
        needed = min(_LONGEST_CALL + pace.slack - pace.look, 2 * pace.slack)
        return self.evidence.busy and self.due(permit.until - needed) and permit.stands(self.uptime)

    def _is_time_to_extend(self, until: int, good_for: int, wanted: int) -> bool:
        pace = self.pace
        is_news = wanted > max(until + pace.look // 10, self.uptime)
        return is_news and self.due(min(until - good_for + pace.renew, until - 2 * pace.slack))

    # Without it, through the folder.

    def _promise(self) -> None:
        """A plea for the latest term holds us back as a claim would."""
        claim = self.known.claim
        for plea in self.evidence.pleas:
            is_latest = plea.number > claim.number or (claim.held and plea[:2] == (claim.machine, claim.number))
            promises = {promise.plea.machine: promise for promise in self.known.promises}
            if is_latest and (plea.machine not in promises or promises[plea.machine].plea != plea):
                until = self.uptime + plea.good_for + STOPPING
                before = promises.get(plea.machine, Promise(plea, 0))
                promises[plea.machine] = Promise(plea, max(until, before.until))
                self.known = self.known._replace(promises=tuple(promises.values()))

    def _count_promises(self) -> None:
        """Even a watcher that has signed off counts: it may be back, on the other side of a split."""
        plan, plea, permit = self.plan, self.known.plea, self.known.permit
        if not plea or plea.until <= permit.until:
            return
        others = (peer.name for peer in plan.evidence.peers if plan.now - peer.heard < FORGET_PEER_AFTER)
        until = min((self._promised_by(name, plea) for name in others), default=plea.until)
        if until > max(permit.until, self.uptime):
            self.known = self.known._replace(permit=extended(permit, self.uptime, plan.now, until - self.uptime))

    def _promised_by(self, name: str, plea: Plea) -> int:
        """Its answer to an earlier plea is good for what that one asked."""
        heard = self.evidence.hears.get(name, ())
        return max((each.until for each in heard if each[:2] == plea[:2] and each.until <= plea.until), default=0)


# What the human hears of the arbiter: once that it is lost, once that it is back, and once that it has forgotten.


def give_alerts(plan: Plan, arbiter: Arbiter) -> None:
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
