"""What a hook decides on, and what it decides."""

from typing import NamedTuple

from marvin_watch.agents.dialect import Payload, Reply
from marvin_watch.base.death import Death
from marvin_watch.hooks.activity import Activity
from marvin_watch.hooks.lease_view import LeaseView
from marvin_watch.hooks.processes import Processes
from marvin_watch.hooks.sessions import Sessions
from marvin_watch.memory.ending import Ending
from marvin_watch.project.config import LeaseRules


class Meanwhile(NamedTuple):
    """What a replaced session has to know of its successors."""

    editor: str = ""  # The one that is at work where this tool call would write.
    news: str = ""


class HookInput(NamedTuple):
    payload: Payload
    now: int
    rules: LeaseRules
    agent: str  # The name that this run signs with unless a command says otherwise.
    token: str
    supervised: bool
    lease_view: LeaseView | None
    runs: Sessions
    activity: Activity
    processes: Processes  # Costly, so looked at only when `binding.needs_processes`.
    death: Death | None = None  # What a failed turn or an ended session died of.
    percent_used: dict[str, float] | None = None  # Of the holder's context and allowance.
    meanwhile: Meanwhile = Meanwhile()  # Looked at only for a replaced session.
    barred: str = ""  # Why the arbiter did not let the holder go on.


class Beat(NamedTuple):
    busy_for: int = 0


class Release(NamedTuple):
    ending: Ending


class Retake(NamedTuple):
    """Begin a new term for the run that was bound last."""


class Renew(NamedTuple):
    """Ask the arbiter for the holder, and decide again."""


class HookDecision(NamedTuple):
    runs: Sessions
    activity: Activity
    reply: Reply = Reply()
    write: Beat | Release | Retake | Renew | None = None
