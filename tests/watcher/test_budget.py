"""One user's budget, shared by the real watchers of several projects."""

import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from marvin_watch.base.times import HOUR
from marvin_watch.policy.budget import Bill
from marvin_watch.project.settings import Settings
from marvin_watch.state.budget_store import BudgetStore
from marvin_watch.system.files import locked
from tests.hooks.sessions import Session
from tests.project.test_worktrees import add_worktree, in_git
from tests.support.ferry import Ferry
from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE, budget_of, died_long_ago

CLAUDE = """
import pathlib, subprocess, sys, time
sys.stdin.read()
pathlib.Path("draft").write_text(sys.argv[-1])
pathlib.Path("draft").rename("allowed")
if pathlib.Path("../limit").exists():
    sys.exit("You've hit your usage limit. Try again in 3 hours 5 minutes.")
subprocess.run(["marvin-watch", "brief", "--next", "More."], check=True)
while not pathlib.Path("finish").exists():
    time.sleep(0.1)
print('{"type": "result", "subtype": "success", "total_cost_usd": 15}', flush=True)
subprocess.run(["marvin-watch", "done"], check=True)
"""


@pytest.fixture
def projects(tmp_path):
    """Call it for so many projects of one user. Each one's successor may spend $40 on the same API key."""
    program = tmp_path / "claude"
    program.write_text(f"#!{sys.executable}\n{CLAUDE}")
    program.chmod(0o755)
    successor = {"command": [str(program), "--max-budget-usd", "40"], "env": {"ANTHROPIC_API_KEY": "dummy"}}

    def make(number):
        sites = [Site(tmp_path / f"project-{each}") for each in range(number)]
        for site in sites:
            site.configure([successor], watch=AT_ONCE, launch={"backoff": 0})
        return sites

    return make


def allowed(sites):
    return {site: float(file.read_text()) for site in sites if (file := site.root / "allowed").exists()}


def test_watchers_that_decide_at_once_set_aside_no_dollar_twice(projects, watch):
    sites = projects(4)
    holders = [Ferry.of(site) for site in sites]
    for holder in holders:
        holder.brief(next="Review the work.")
    watchers = [watch(site) for site in sites]
    lock = sites[0].project.home.budget_lock

    def waits_for_the_lock(watcher):
        return lock in [Path(file.path) for file in psutil.Process(watcher.process.pid).open_files()]

    with locked(lock):  # So each decides to launch while all $100 are free.
        for holder in holders:
            holder.release()
        wait_for(lambda: all(map(waits_for_the_lock, watchers)), "every watcher to decide")
    (alert,) = wait_for(lambda: [alert for watcher in watchers for alert in watcher.events("alert", kind="exhausted")])
    assert "set aside" in alert["body"]
    wait_for(lambda: len(allowed(sites)) == 3)
    first = allowed(sites)
    assert sorted(first.values()) == [20, 40, 40]

    (max(first, key=first.get).root / "finish").touch()
    wait_for(lambda: len(allowed(sites)) == 4)
    assert sorted(allowed(sites).values()) == [20, 25, 40, 40]


def test_a_limit_met_in_one_project_rests_the_account_in_another_and_one_wake_ends_it(projects, watch, tmp_path):
    first, second = projects(2)
    (tmp_path / "limit").touch()
    died_long_ago(first)
    watchers = [watch(first)]
    watchers[0].wait("ended", cause="usage-limit")
    watchers[0].wait("alert", kind="exhausted")
    died_long_ago(second)
    watchers.append(watch(second))
    assert "resting" in watchers[1].wait("alert", kind="gone")["body"]
    assert not watchers[1].events("launch")

    (tmp_path / "limit").unlink()
    assert "No longer resting: claude" in second.run("wake").stdout
    for watcher in watchers:
        watcher.wait("confirmed")


def test_a_damaged_budget_holds_up_launches_and_is_not_written_over(projects, watch):
    (site,) = projects(1)
    file = site.project.home.budget
    file.parent.mkdir(exist_ok=True)
    file.write_text("{")
    died_long_ago(site)
    watcher = watch(site)
    assert "budget.json is damaged" in watcher.wait("alert", kind="fault")["body"]
    assert "budget.json is damaged" in site.run("wake", code=1).stderr
    assert file.read_text() == "{" and not watcher.events("launch")
    file.unlink()
    watcher.wait("confirmed")


def test_one_limit_that_stops_three_worktrees_brings_one_alert_and_each_gets_its_successor(projects, watch):
    (site,) = projects(1)
    trees = [in_git(site), add_worktree(site, "../second"), add_worktree(site, "../third")]
    with ExitStack() as stack:
        holders = [Session(tree, "claude", {"ANTHROPIC_API_KEY": "dummy"}) for tree in trees]
        for holder in holders:
            stack.callback(holder.kill)
            holder.run("marvin-watch brief --next Review")
        watcher = watch(site)
        watcher.wait("state", times=3, state="alive")
        for holder in holders:
            holder.hit_limit(resets_in=7200)
            holder.hook("StopFailure-rate_limit")
        watcher.wait("state", times=3, cause="usage-limit")

    trees[2].run("wake")
    watcher.wait("confirmed", times=3)
    watcher.wait("alert", kind="all-clear")
    assert [alert["kind"] for alert in watcher.events("alert")] == ["gone", "all-clear"]
    assert sorted(allowed(trees).values()) == [20, 40, 40]
    for tree in trees:
        (tree.root / "finish").touch()
    watcher.wait("ended", times=3)


def test_a_clock_that_is_set_is_made_up_for_once_however_many_watchers_see_it(projects):
    sites = projects(2)
    first, second = (BudgetStore(site.project.home, Settings()) for site in sites)
    with first.locked() as budget:
        first.save(budget.with_bill(Bill(first.place, "run", launched=100 * HOUR)), 100 * HOUR)
    for budgets in (first, second):
        budgets.follow_clock(step=5 * HOUR, now=105 * HOUR, uptime=HOUR)
    assert [bill.launched for bill in budget_of(sites[1]).bills] == [105 * HOUR]
