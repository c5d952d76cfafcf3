"""What a task folder, a message or a question comes to, once its files are read and judged.

A summary keeps no text but that of trusted signers, and only as much as a handoff shows.
"""

from collections.abc import Iterable
from contextlib import suppress
from sys import intern
from typing import Any, NamedTuple

from marvin_watch.base.secrets import masked
from marvin_watch.base.text import one_line
from marvin_watch.base.times import MINUTE
from marvin_watch.channel import folder
from marvin_watch.channel.folder import Loaded, Problem, R
from marvin_watch.channel.names import fold, shown
from marvin_watch.channel.records import fleet, tasks
from marvin_watch.channel.signatures import Keyring
from marvin_watch.channel.strict_json import compact
from marvin_watch.channel.tasks import TaskPhase, standing

# File name prefix: the record, and the field that dates it.
TASK_FILES: dict[str, tuple[Any, str]] = {
    "order": (tasks.Order, "created_at"),
    "claim": (tasks.Claim, "claimed_at"),
    "heartbeat": (tasks.Heartbeat, "at"),
    "release": (tasks.Release, "at"),
    "result": (tasks.Result, "submitted_at"),
    "review": (tasks.Review, "reviewed_at"),
    "recommendation": (tasks.Recommendation, "recommended_at"),
    "interrupt": (tasks.Interrupt, "created_at"),
    "offer": (tasks.Offer, "at"),
}
_DELEGABLE = (tasks.Order, tasks.Review, fleet.Answer)
_OFFER_MAY_LEAD_BY = 10 * MINUTE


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
    loaded = reading.best(tasks.Order, (source for source in sources if source.path.endswith("/order.json")))
    if not loaded or not (order := loaded.parsed) or order.path() not in (source.path for source in sources):
        return reading.summary()

    verified = loaded.record is not None
    if verified:
        reading.did("order", order, order.created_at)
    records, offers_due = [], []
    for source in sources:
        prefix = _prefix(source)
        kind, dated_by = TASK_FILES[prefix]
        if kind is tasks.Order or not (other := reading.load(kind, source)) or not (record := other.record):
            continue
        if kind is tasks.Offer:
            if fold(record.offered_by) not in (fold(order.issued_by), context.master):
                reading.problems.append(Problem.at(source.path, "only the issuer or the master may offer a task"))
                continue
            if record.at - _OFFER_MAY_LEAD_BY > now:
                offers_due.append(record.at - _OFFER_MAY_LEAD_BY)
                continue
        records.append(record)
        if kind is tasks.Result and order.requires_review and order.requires_approval:
            prefix = "result for approval"  # No movement in itself: the orchestrator may have no say.
        # Anyone can make up an order and a claim for it, and that must not look like a fleet at work.
        if kind is not tasks.Heartbeat and (verified or kind is not tasks.Claim):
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
    if not (loaded := reading.best(fleet.Message, sources)) or not (message := loaded.record):
        return reading.summary()
    reading.did("message", message, message.created_at)
    text = reading.quote(message, f"to {shown(message.recipient)}: {_text_of(message.payload, 'text')}", 240)
    return reading.summary(exists=True, verified=True, text=text, created_at=message.created_at)


def summarise_question(sources: list[Source], context: Context, now: int) -> Summary:
    reading = _Reading(context)
    answers = [source for source in sources if source.path.endswith(".answer.json")]
    question = reading.best(fleet.Question, (source for source in sources if source not in answers))
    answered = False
    for source in answers:
        if (loaded := reading.load(fleet.Answer, source)) and (answer := loaded.record):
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
