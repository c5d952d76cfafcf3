"""How a term ended. Hooks, `run`, the keeper and the watcher report what they saw, and `ending_of` judges it. Pure."""

from enum import Enum
from typing import NamedTuple

from marvin_watch.base.death import Account, Cause, Death
from marvin_watch.memory.tasks import Task, Turn


class How(Enum):
    RELEASED = "released"  # The holder stepped down.
    DIED = "died"
    BY_HAND = "by-hand"  # The human ended the session: `/exit`, Ctrl-C, or a terminal closed between turns.
    LEFT = "left"  # The same, of a session whose task we follow. Nothing is launched.
    VANISHED = "vanished"  # It was left or killed with steps left, and its CLI does not say which. The human is told.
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
    maybe_killed: bool = False  # We only take it for closed: a kill would look the same.
    in_turn: bool = False
    exit_code: int | None = None
    at_terminal: bool = False
    on_trial: bool = False  # It has only just been started, by a human who is still there.
    took_over: bool = True  # False if it never started, or is a successor that never confirmed.
    began: bool = True  # False if an agent CLI failed before its session began.
    attended: bool = False  # As `Agent.attended`.
    steps_left: bool = False
    asked: bool = False  # Its turn had ended in a question.


def ending_of(facts: Facts) -> Ending:
    if facts.attended and facts.by_hand:
        return Ending(How.LEFT)
    if facts.death:
        return died(facts.death.of(facts.account))
    if not facts.took_over:
        return died(Death(Cause.LAUNCH_FAILED).of(facts.account))
    if not facts.began:
        return Ending(How.UNBEGUN)
    if facts.attended:
        return _of_attended(facts)
    if facts.by_hand or (facts.closed and not facts.in_turn):
        return Ending(How.BY_HAND)
    if facts.exit_code == 0 and not facts.closed:
        return Ending(How.BY_HAND if facts.at_terminal else How.RELEASED)
    if facts.on_trial:
        return Ending(How.BY_HAND)
    return died(Death(Cause.CRASHED).of(facts.account))


def _of_attended(facts: Facts) -> Ending:
    if facts.maybe_killed and facts.steps_left and not facts.in_turn:
        return Ending(How.VANISHED)
    if facts.on_trial or (facts.closed and not facts.in_turn) or (facts.exit_code == 0 and not facts.closed):
        return Ending(How.LEFT)
    if facts.in_turn or facts.steps_left:
        return died(Death(Cause.CRASHED).of(facts.account))
    return Ending() if facts.asked else Ending(How.LEFT)  # The question is still to be sent.


def with_task(facts: Facts, task: Task | None, term: str) -> Facts:
    """With where that term's session stood."""
    if not task or not task.is_open or task.term != term or task.turn in (Turn.HANDED, Turn.ON_RUN):
        return facts
    steps_left = task.has_steps or task.turn is Turn.BACKGROUND
    return facts._replace(in_turn=task.turn is Turn.WORKING, steps_left=steps_left, asked=task.turn is Turn.ASKED)


def died(death: Death) -> Ending:
    return Ending(How.DIED, death=death)
