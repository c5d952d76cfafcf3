"""`budget.json`, in the user's state folder. Anyone may read it at any time, and it is changed under a lock."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from marvin_watch.base.death import Cause, account_in
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.run_ids import is_run_id, launch_of
from marvin_watch.base.times import SECOND
from marvin_watch.policy import spending
from marvin_watch.policy.budget import Bill, Budget, Place, Rest
from marvin_watch.policy.evidence import Evidence
from marvin_watch.policy.plan import Plan
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.project.settings import Settings
from marvin_watch.state import database
from marvin_watch.successors.command import billed_by_key, own_caps, vendors
from marvin_watch.system.files import entries, locked, make_folder

_REMEDY = "Delete it: launches are then counted again from the runs' folders, and money and rests are forgotten."


@dataclass(frozen=True)
class _Document:
    budget: Budget = field(default_factory=Budget)
    saved_at: int = 0
    booted: int = 0  # By the wall clock, after the last setting of that clock that was made up for.


_DOCUMENT = TypeAdapter(_Document)


def payers(settings: Settings) -> dict[str, Any]:
    """The fields of `Evidence` that say who pays for each successor, and up to what. It reads files."""
    return {
        "vendors": vendors(settings),
        "by_key": billed_by_key(settings),
        "own_caps": own_caps(settings),
        "user_caps": tuple(settings.user_caps),
    }


class BudgetStore:
    """One place's way to the budget. What it cannot save it keeps, and adds to what it reads until it can."""

    def __init__(self, where: Home, settings: Settings) -> None:
        self._home, self._settings, self.place = where, settings, Place(where.state.name, where.worktree)
        self._cannot_read: str | None = None
        self._cannot_save: str | None = None
        self._document = _Document()
        self._unsaved: Budget | None = None
        self.needs_database = False  # What an earlier release kept in `watcher.db` is nowhere else yet.
        self.take_over_former()

    @property
    def fault(self) -> str | None:
        return self._cannot_read or self._cannot_save

    def take_over_former(self) -> None:
        if former := _former_budget(self._home, self.place, self._settings):
            self._unsaved, self.needs_database = former.with_news(self._unsaved or Budget(), self.place), True

    def added_to(self, evidence: Evidence) -> Evidence:
        return replace(evidence, budget=self.read(), place=self.place)

    def read(self) -> Budget:
        """Sets `fault` if it cannot, and then gives the last that it read."""
        try:
            self._document = home.load(self._home.budget, _parse, _REMEDY) or _Document()
            self._cannot_read = None
        except (MarvinError, OSError) as error:
            self._cannot_read = describe(error)
        budget = self._document.budget
        if self._unsaved:
            budget = budget.with_news(self._unsaved, self.place)
        if self.place.project not in budget.projects:  # So that deleting the file earns no launch.
            with suppress(OSError):
                for run in sorted(entry.name for entry in entries(self._home.runs) if is_run_id(entry.name)):
                    budget = budget.with_bill(Bill(self.place, run, launch_of(run)))
        return budget

    @contextmanager
    def locked(self) -> Iterator[Budget]:
        """The budget as it is now. Nobody else changes it until the block ends. Sets `fault` if it cannot."""
        self._cannot_save = None
        with ExitStack() as stack:
            try:
                make_folder(self._home.user_inbox)
                stack.enter_context(locked(self._home.budget_lock))
            except (MarvinError, OSError) as error:
                self._cannot_save = describe(error)
            yield self.read()

    def save(self, budget: Budget, now: int) -> bool:
        """Within `locked`. A file that could not be read is never written over."""
        if not self.fault:
            document = replace(self._document, budget=budget.pruned(now), saved_at=now)
            try:
                home.save(self._home.budget, _DOCUMENT.dump_python(document, mode="json"))
                self._unsaved, self.needs_database = None, False
            except OSError as error:
                self._cannot_save = describe(error)
        return not self.fault

    def keep(self, budget: Budget) -> None:
        self._unsaved = budget

    def catch_up(self, now: int) -> None:
        """Save what was kept, if that can be done by now."""
        if self._unsaved or self._cannot_save:
            with self.locked() as budget:
                self.save(budget, now)

    def follow_clock(self, step: int, now: int, uptime: int) -> None:
        """The wall clock was set by `step`. Every watcher sees that, and the first makes up for it."""
        with self.locked() as budget:
            if abs(now - uptime - self._document.booted) > SECOND:
                self._document = replace(self._document, booted=now - uptime)
                if not self.save(budget.shifted(step), now):
                    self.keep(budget.shifted(step))

    def saved_at(self) -> int:
        self.read()
        return self._document.saved_at


def wake(plan: Plan, where: Home, successors: list[str]) -> None:
    """`plan` is that of a status. Its holder's limit is noted first, or a watcher would note it after the wake."""
    budgets = BudgetStore(where, plan.settings)
    with budgets.locked() as budget:
        plan.budget = budget
        spending.follow(plan)
        for successor in successors:
            spending.wake(plan, successor)
        if not budgets.save(plan.budget, plan.now):
            raise MarvinError(f"No rest was ended: {budgets.fault}")


def _parse(document: dict[str, Any]) -> _Document:
    return _DOCUMENT.validate_json(json.dumps(document))


def _former_budget(where: Home, place: Place, settings: Settings) -> Budget | None:
    """Releases 0.1.0 and 0.2.0 kept it in the policy state, whose next save leaves it out."""
    try:
        old = database.stored_policy_state(where.database)
        if "launches" not in old:
            return None
        accounts = vendors(settings) | old.get("vendors", {})
        woken = {}
        with suppress(MarvinError):  # Losing it only lets a rest run its course.
            woken = home.load(where.wakes, lambda document: dict(document["woken"]), remedy="") or {}
        budget = Budget(_former_bills(old, place), tuple(_former_rests(old, place, accounts)))
        for successor, at in woken.items():
            budget = spending.woken(budget, place.project, successor, account_in(accounts.get(successor, "")), at)
        return budget
    except (MarvinError, OSError, LookupError, TypeError, ValueError):  # Reading the policy state says what is wrong.
        return None


def _former_bills(old: dict[str, Any], place: Place) -> tuple[Bill, ...]:
    launches = {str(at): at for at in old["launches"]}
    if launches and old["run"]:
        launches[old["run"]["id"]] = launches.popitem()[1]
    figures = old.get("bills", {})
    return tuple(Bill(place, run, launches.get(run, 0), **figures.get(run, {})) for run in launches | figures)


def _former_rests(old: dict[str, Any], place: Place, accounts: dict[str, str]) -> Iterator[Rest]:
    def read(rest: dict[str, Any]) -> Rest:
        return Rest(rest["until"], Cause(rest["cause"]), rest.get("since", 0), strikes=rest["strikes"])

    for successor, rest in old["rests"].items():
        yield replace(read(rest), account=accounts.get(successor, ""), successor=successor, place=place)
    for account in filter(None, map(account_in, accounts.values())):
        if until := old["limits"].get(account.vendor):  # 0.1.0 did not tell a vendor's accounts apart.
            yield Rest(until, Cause.USAGE_LIMIT, account=str(account._replace(model=None)))
    for table in ("spent", "reserved"):
        for spelled, rest in old.get(table, {}).items():
            yield replace(read(rest), account=spelled, for_human=table == "reserved")
