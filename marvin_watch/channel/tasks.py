"""A task's state, derived from the records that count."""

from collections import defaultdict
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from marvin_watch.base.times import SECOND
from marvin_watch.channel.names import fold, shown
from marvin_watch.channel.records.tasks import (
    Claim,
    Heartbeat,
    Interrupt,
    Offer,
    Order,
    Release,
    Result,
    Review,
)

STALE_AFTER = 300 * SECOND

T = TypeVar("T")


class TaskState(StrEnum):
    OPEN = "open"
    OFFERED = "offered"
    CLAIMED = "claimed"
    STALE = "stale"
    AWAITING_REVIEW = "awaiting_review"
    CHANGES_REQUESTED = "changes_requested"
    ACCEPTED = "accepted"
    DONE = "done"
    KILLED = "killed"


FINISHED = (TaskState.ACCEPTED, TaskState.DONE, TaskState.KILLED)


class TaskPhase(NamedTuple):
    """Where a task stands, apart from the passing of time."""

    phase: str  # Any TaskState but STALE.
    holder: str | None
    since: int  # The date of the record that decides it.
    by: str | None = None
    revision: int | None = None
    needs_master: bool = False  # To accept the result that awaits review.

    def state(self, now: int) -> TaskState:
        gone_stale = self.phase == TaskState.CLAIMED and now - self.since > STALE_AFTER
        return TaskState.STALE if gone_stale else TaskState(self.phase)


class Approval(NamedTuple):
    """A result that only the master can accept."""

    since: int
    task: str
    revision: int | None
    master: str | None  # None if there is none, or the result is the master's own: then nobody can.

    def is_for(self, agent: str | None) -> bool:
        return agent is not None and fold(agent) == self.master

    def __str__(self) -> str:
        who = f"the master, {shown(self.master)}" if self.master else "a master who did not write it, and there is none"
        return f"the result of {self.task} can be accepted only by {who}"


def standing(order: Order, records: list[Any]) -> TaskPhase:
    by_kind: dict[type, list[Any]] = defaultdict(list)
    for record in records:
        by_kind[type(record)].append(record)

    def of(kind: type[T]) -> list[T]:
        return by_kind[kind]

    assignee = order.assigned_to
    if offers := of(Offer):
        assignee = max(offers, key=lambda offer: (offer.at, offer.offered_by)).to
    released_at = {fold(release.released): release.at for release in sorted(of(Release), key=lambda r: r.at)}
    claims = [
        claim
        for claim in of(Claim)
        if (fold(claim.agent) not in released_at or released_at[fold(claim.agent)] < claim.claimed_at)
        and (assignee is None or _answers_to(claim.agent, assignee))
    ]
    claim = min(claims, key=lambda claim: (claim.claimed_at, claim.agent), default=None)
    holder = claim.agent if claim else assignee

    if kills := [interrupt for interrupt in of(Interrupt) if interrupt.action == "kill"]:
        kill = min(kills, key=lambda kill: kill.created_at)
        return TaskPhase(TaskState.KILLED, holder, kill.created_at, kill.issued_by)
    if holder is None:
        return TaskPhase(TaskState.OPEN, None, order.created_at)
    result = max(of(Result), key=lambda result: (result.revision, result.submitted_at), default=None)
    if result is None:
        if claim is None:
            return TaskPhase(TaskState.OFFERED, holder, order.created_at)
        beats = [beat.at for beat in of(Heartbeat) if fold(beat.agent) == fold(holder)]
        return TaskPhase(TaskState.CLAIMED, holder, max(beats, default=claim.claimed_at), holder)
    for review in of(Review):
        if review.revision == result.revision:
            if review.accepted:
                return TaskPhase(TaskState.ACCEPTED, holder, review.reviewed_at)
            return TaskPhase(TaskState.CHANGES_REQUESTED, holder, review.reviewed_at, revision=review.revision + 1)
    if order.requires_review:
        awaiting = TaskPhase(TaskState.AWAITING_REVIEW, holder, result.submitted_at, result.agent, result.revision)
        return awaiting._replace(needs_master=order.requires_approval)
    return TaskPhase(TaskState.DONE, holder, result.submitted_at)


def _answers_to(agent: str, assignee: str) -> bool:
    return fold(assignee) in (fold(agent), *fold(agent).split("-")[1:])
