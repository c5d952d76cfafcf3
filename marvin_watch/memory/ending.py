"""How a term ended. Hooks, `run`, the keeper and the watcher report what they saw, and `ending_of` judges it. Pure."""

from enum import Enum
from typing import NamedTuple

from marvin_watch.base.account import Account
from marvin_watch.base.death import Cause, Death


class How(Enum):
    RELEASED = "released"  # The holder stepped down.
    DIED = "died"
    BY_HAND = "by-hand"  # The human ended the session: `/exit`, Ctrl-C, or a terminal closed between turns.
    LEFT = "left"  # The same, of a session whose task we follow. Nothing is launched.
    UNBEGUN = "unbegun"  # The agent CLI failed before its session began.
    STOPPED = "stopped"  # The human ran `stop`.
    UNDONE = "undone"  # The human ran `undo`.
    GAVE_UP = "gave-up"  # The holder ran `done --failing`.
    DONE = "done"  # The holder ran `done`.


class Ending(NamedTuple):
    how: How = How.RELEASED
    text: str = ""  # The holder's own words: a release's note, or the summary of `done`.
    death: Death | None = None  # Set if it died.


class Facts(NamedTuple):
    """What a witness saw of an agent's end. Each gives those that it can know."""

    account: Account | None = None  # The one that the agent worked on.
    death: Death | None = None  # The error that its hook, transcript or output ends in.
    by_hand: bool = False  # The human ended it with `/exit` or Ctrl-C.
    closed: bool = False  # Its session or its terminal was closed, and nothing says by whom.
    in_turn: bool = False
    exit_code: int | None = None
    at_terminal: bool = False
    on_trial: bool = False  # It has only just been started, by a human who is still there.
    took_over: bool = True  # False if it never started, or is a successor that never confirmed.


def ending_of(facts: Facts) -> Ending:
    if facts.death:
        return died(facts.death.of(facts.account))
    if not facts.took_over:
        return died(Death(Cause.LAUNCH_FAILED).of(facts.account))
    if facts.by_hand or (facts.closed and not facts.in_turn):
        return Ending(How.BY_HAND)
    if facts.exit_code == 0 and not facts.closed:
        return Ending(How.BY_HAND if facts.at_terminal else How.RELEASED)
    if facts.on_trial:
        return Ending(How.BY_HAND)
    return died(Death(Cause.CRASHED).of(facts.account))


def died(death: Death) -> Ending:
    return Ending(How.DIED, death=death)
