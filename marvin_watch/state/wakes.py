"""What shows that a rest is over: the human's `wake`, or the holder at work on that account."""

from contextlib import suppress
from typing import Any

from marvin_watch.base.account import Account, account_in
from marvin_watch.base.errors import MarvinError
from marvin_watch.hooks.lease_view import load_activity
from marvin_watch.memory.terms import Term
from marvin_watch.project import home
from marvin_watch.project.home import Home


def wake(where: Home, successors: list[str], now: int) -> None:
    with where.lock():
        home.save(where.wakes, {"woken": woken(where) | dict.fromkeys(successors, now)})


def woken(where: Home) -> dict[str, int]:
    """When each successor was last woken."""

    def build(document: dict[str, Any]) -> dict[str, int]:
        return {name: int(at) for name, at in document["woken"].items()}

    with suppress(MarvinError, OSError):  # Losing it only lets a rest run its course.
        return home.load(where.wakes, build, remedy="") or {}
    return {}


def at_work(where: Home, bound: Term | None) -> tuple[Account, int] | None:
    """The account of the last session to hold Marvin here, and when its model last called a tool."""
    with suppress(OSError):
        if bound and (account := account_in(bound.agent.account)):
            return account, load_activity(where).worked_at
    return None
