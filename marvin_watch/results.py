"""What the API returns: the JSON of the commands, as frozen values with datetimes."""

from datetime import datetime

from pydantic import BaseModel

from marvin_watch.successors.logs import Entry


class _Result(BaseModel, frozen=True, extra="allow"):
    """A JSON field that is not declared is still an attribute, as it stands. Events differ in theirs."""


class BriefStatus(_Result, frozen=True):
    agent: str
    updated_at: datetime | None
    stale: bool
    withheld: str | None


class SuccessorStatus(_Result, frozen=True):
    name: str
    running: bool
    cause: str | None
    resting_until: datetime | None
    log: str | None
    held_until: datetime | None
    held_because: str | None


class WatcherStatus(_Result, frozen=True):
    name: str
    heard: datetime
    state: str
    trusted: bool


class Spent(_Result, frozen=True):
    dollars: float | None
    tokens: int | None


class Waiting(_Result, frozen=True):
    since: datetime
    question: str


class Status(_Result, frozen=True):
    project: str
    state: str
    reason: str
    next_step: str
    queue_waits_for: str | None
    holder: str | None
    cause: str | None
    last_heard: datetime | None
    next_change: datetime | None
    paused: bool
    paused_until: datetime | None
    acknowledged: bool
    watcher_running: bool
    watcher_pid: int | None
    brief: BriefStatus | None
    waiting: Waiting | None
    successors: tuple[SuccessorStatus, ...]
    watchers: tuple[WatcherStatus, ...]
    spent: Spent
    undelivered_alerts: int
    problems: tuple[str, ...]
    term_number: int | None = None


class Span(_Result, frozen=True):
    start: datetime
    end: datetime
    state: str
    holder: str | None
    cause: str | None
    who: str | None = None


class Outage(_Result, frozen=True):
    holder: str | None
    cause: str | None
    last_heard: datetime | None
    gone_at: datetime
    recovered_at: datetime | None
    recovered_by: str | None
    watched: bool
    seconds_to_recovery: float | None
    who: str | None = None


class Event(_Result, frozen=True):
    at: datetime
    project: str
    event: str
    text: str
    last_heard: datetime | None = None
    next_change: datetime | None = None
    last_watched: datetime | None = None


class History(_Result, frozen=True):
    project: str
    since: datetime
    until: datetime
    spans: tuple[Span, ...]
    deaths: tuple[Outage, ...]
    events: tuple[Event, ...]


class Commit(_Result, frozen=True):
    id: str
    subject: str
    at: datetime


class Warning(_Result, frozen=True):
    kind: str
    text: str
    run: str
    undone: bool


class RunReport(_Result, frozen=True):
    """None stands for what is not known."""

    successor: str
    run: str
    started: datetime
    ended: datetime | None
    running: bool
    cause: str | None
    exit_code: int | None
    confirmed: bool | None
    finished: bool | None
    progress: bool | None
    text: str
    log: str | None
    commits: tuple[Commit, ...] | None
    commit_count: int | None
    files_changed: tuple[str, ...] | None
    file_count: int | None
    last_reply: str | None
    denied: tuple[str, ...] | None
    dollars: float | None
    tokens: int | None


class Need(_Result, frozen=True):
    kind: str
    text: str


class Task(_Result, frozen=True):
    id: int
    text: str
    state: str
    summary: str | None
    check: str
    runs: tuple[str, ...]


class Queue(_Result, frozen=True):
    tasks: tuple[Task, ...]
    waits_for: str | None  # A sentence, if any task is queued.
    added: int | None


class HandedOver(_Result, frozen=True):
    task: Task
    message: str  # What happens next.


class Report(_Result, frozen=True):
    project: str
    outcome: str
    mood: str
    finished: bool
    undone: bool
    check: str | None
    summary: str | None
    objective: str | None
    next: str | None
    tasks: tuple[Task, ...]
    waiting: Waiting | None
    needs_you: tuple[Need, ...]
    warnings: tuple[Warning, ...]
    unacknowledged: bool
    dollars: float | None
    tokens: int | None
    runs: tuple[RunReport, ...]
    recorded_since: datetime | None
    since: datetime
    until: datetime
    spans: tuple[Span, ...]
    deaths: tuple[Outage, ...]
    status: Status


class Log(_Result, frozen=True):
    run: str
    file: str
    running: bool
    entries: tuple[Entry, ...]
