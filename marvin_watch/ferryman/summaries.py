"""What a task folder, a message or a question comes to, once its files are read and judged.

A summary keeps no text but that of trusted signers, and only as much as a handoff shows.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from sys import intern
from typing import Any, NamedTuple, TypeVar

from marvin_watch.base.secrets import masked
from marvin_watch.base.text import one_line
from marvin_watch.base.times import MINUTE, SECOND
from marvin_watch.ferryman import fleet_records, folder
from marvin_watch.ferryman.codec import compact
from marvin_watch.ferryman.fleet_records import Claim, Heartbeat, Interrupt, Offer, Order, Release, Result, Review
from marvin_watch.ferryman.folder import Loaded, Problem, R
from marvin_watch.ferryman.names import fold, shown
from marvin_watch.ferryman.signatures import Keyring

STALE_AFTER = 300 * SECOND

T = TypeVar("T")

# File name prefix: the record, and the field that dates it.
TASK_FILES: dict[str, tuple[Any, str]] = {
    "order": (Order, "created_at"),
    "claim": (Claim, "claimed_at"),
    "heartbeat": (Heartbeat, "at"),
    "release": (Release, "at"),
    "result": (Result, "submitted_at"),
    "review": (Review, "reviewed_at"),
    "recommendation": (fleet_records.Recommendation, "recommended_at"),
    "interrupt": (Interrupt, "created_at"),
    "offer": (Offer, "at"),
}
_DELEGABLE = (Order, Review, fleet_records.Answer)
_OFFER_MAY_LEAD_BY = 10 * MINUTE


# A task's state, derived from the records that count.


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


class Context(NamedTuple):
    """All that a summary depends on besides its own files."""

    keyring: Keyring
    project: str | None
    master: str | None
    handing_in: frozenset[str]  # Workers whose files in the channel itself are disregarded.


class Source(NamedTuple):
    path: str  # Where it stands in the channel, or would if it were not handed in.
    file: str
    handed_in_by: str | None
    loaded: Loaded[Any] | None = None  # If it was read ahead.


class Act(NamedTuple):
    kind: str
    actor: str
    at: int


class Summary(NamedTuple):
    acts: tuple[Act, ...]
    problems: tuple[Problem, ...]
    signers: tuple[str, ...]
    exists: bool = False  # A listed task, a verified message, an open question.
    verified: bool = False
    text: str | None = None  # None when withheld.
    created_at: int = 0
    standing: TaskPhase | None = None
    recheck_at: int | None = None  # When the same files would come to something else.


class _Reading:
    """Collects the acts, problems and signers of one summary."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.acts: list[Act] = []
        self.problems: list[Problem] = []
        self.signers: set[str] = set()

    def load(self, kind: type[R], source: Source) -> Loaded[R] | None:
        try:
            keyring = self.context.keyring
            loaded = source.loaded or folder.load(kind, source.file, source.path, keyring, delegable=kind in _DELEGABLE)
        except FileNotFoundError:
            return None
        if signer := getattr(loaded.parsed, "signed_by", None):
            self.signers.add(intern(fold(signer)[:129]))
        if record := loaded.record:
            author, project = _actor(record), getattr(record, "project_id", None)
            if source.handed_in_by is None and author in self.context.handing_in:
                return None
            if source.handed_in_by not in (None, author):
                loaded = loaded._replace(objection="it was handed in by someone other than its author")
            elif project and self.context.project and fold(project) != fold(self.context.project):
                loaded = loaded._replace(objection="it belongs to another project")
        if loaded.objection:
            self.problems.append(Problem.at(source.path, loaded.objection))
        return loaded

    def best(self, kind: type[R], sources: Iterable[Source]) -> Loaded[R] | None:
        """Of the copies in the channel and the hand-in folders, the first that counts; else the first."""
        copies = [loaded for source in sources if (loaded := self.load(kind, source))]
        return min(copies, key=lambda copy: (copy.record is None, copy.parsed is None), default=None)

    def did(self, kind: str, record: Any, at: int) -> None:
        self.acts.append(Act(intern(kind), intern(shown(_actor(record), 128)), at))

    def quote(self, record: Any, text: str, limit: int) -> str | None:
        if not self.context.keyring.trusts(record.signed_by):
            return None
        return one_line(masked(text.lstrip()[: limit * 4]), limit)  # Masked first: the cut could leave half of a key.

    def summary(self, **fields: Any) -> Summary:
        return Summary(tuple(self.acts), tuple(self.problems), tuple(sorted(self.signers)), **fields)


def read_ahead(sources: list[Source], keyring: Keyring) -> dict[str, Source]:
    """Those files of tasks that parse, by name. To parse many and then verify many is a fifth quicker than by turns."""
    parsed = []
    for source in sources:
        with suppress(FileNotFoundError, ValueError):  # The summary will report this error.
            parsed.append((source, folder.read(TASK_FILES[_prefix(source)][0], source.file)))
    return {
        file: Source(path, file, by, folder.judge(record, path, keyring, delegable=type(record) in _DELEGABLE))
        for (path, file, by, _), record in parsed
    }


def summarise_task(sources: list[Source], context: Context, now: int) -> Summary:
    reading = _Reading(context)
    loaded = reading.best(Order, (source for source in sources if source.path.endswith("/order.json")))
    if not loaded or not (order := loaded.parsed) or order.path() not in (source.path for source in sources):
        return reading.summary()

    verified = loaded.record is not None
    if verified:
        reading.did("order", order, order.created_at)
    records, offers_due = [], []
    for source in sources:
        prefix = _prefix(source)
        kind, dated_by = TASK_FILES[prefix]
        if kind is Order or not (other := reading.load(kind, source)) or not (record := other.record):
            continue
        if kind is Offer:
            if fold(record.offered_by) not in (fold(order.issued_by), context.master):
                reading.problems.append(Problem.at(source.path, "only the issuer or the master may offer a task"))
                continue
            if record.at - _OFFER_MAY_LEAD_BY > now:
                offers_due.append(record.at - _OFFER_MAY_LEAD_BY)
                continue
        records.append(record)
        if kind is Result and order.requires_review and order.requires_approval:
            prefix = "result for approval"  # No movement in itself: the orchestrator may have no say.
        # Anyone can make up an order and a claim for it, and that must not look like a fleet at work.
        if kind is not Heartbeat and (verified or kind is not Claim):
            reading.did(prefix, record, getattr(record, dated_by))

    stands = standing(order, records)
    return reading.summary(
        exists=True,
        verified=verified,
        text=reading.quote(order, _first_line(order.payload, "task"), 120) if verified else None,
        created_at=order.created_at,
        standing=stands._replace(holder=_name(stands.holder), by=_name(stands.by)),
        recheck_at=min(offers_due, default=None),
    )


def summarise_message(sources: list[Source], context: Context, now: int) -> Summary:
    reading = _Reading(context)
    if not (loaded := reading.best(fleet_records.Message, sources)) or not (message := loaded.record):
        return reading.summary()
    reading.did("message", message, message.created_at)
    text = reading.quote(message, f"to {shown(message.recipient)}: {_text_of(message.payload, 'text')}", 240)
    return reading.summary(exists=True, verified=True, text=text, created_at=message.created_at)


def summarise_question(sources: list[Source], context: Context, now: int) -> Summary:
    reading = _Reading(context)
    answers = [source for source in sources if source.path.endswith(".answer.json")]
    question = reading.best(fleet_records.Question, (source for source in sources if source not in answers))
    answered = False
    for source in answers:
        if (loaded := reading.load(fleet_records.Answer, source)) and (answer := loaded.record):
            # Anyone can join the roster, and must not thereby hide a question from the human.
            if context.keyring.trusts(answer.signed_by) and context.master in (None, fold(answer.by)):
                answered = True
            else:
                reading.problems.append(Problem.at(source.path, "it is not from the master or a trusted delegate"))
    if answered or not question or not (asked := question.record):
        return reading.summary()
    reading.did("question", asked, asked.asked_at)
    options = f" (options: {', '.join(asked.options)})" if asked.options else ""
    text = reading.quote(asked, asked.text + options, 600)
    return reading.summary(exists=True, verified=True, text=text, created_at=asked.asked_at)


def _prefix(source: Source) -> str:
    return source.path.rpartition("/")[2].partition(".")[0]


def _actor(record: Any) -> str:
    return fold(getattr(record, "signed_by", None) or record.author())


def _name(name: str | None) -> str | None:
    return name and intern(shown(name))


def _text_of(payload: Any, key: str) -> str:
    text = payload.get(key, payload) if isinstance(payload, dict) else payload
    return text if isinstance(text, str) else compact(text)


def _first_line(payload: Any, key: str) -> str:
    return _text_of(payload, key).lstrip().partition("\n")[0]
