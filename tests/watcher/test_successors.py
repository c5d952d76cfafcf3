import json
import signal
import time

import pytest

from marvin_watch.base.times import HOUR
from marvin_watch.ferryman.timestamps import parse
from marvin_watch.memory.terms import load_local_term, save_local_term
from marvin_watch.project.home import Home
from marvin_watch.successors.keeper import MAX_LOG_BYTES
from marvin_watch.successors.runs import RUNS_KEPT
from tests.support.ferry import Ferry
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, RIGGED, beating, died_long_ago, is_running, starts, successor


@pytest.fixture(autouse=True)
def _a_dead_holder(site):
    died_long_ago(site)


def test_a_command_that_does_not_exist_alerts_and_the_next_is_told_why(site, watch):
    site.configure([{"name": "typo", "command": ["no-such-agent"]}, successor("works")], watch=AT_ONCE)
    watcher = watch(site)
    assert watcher.wait("ready")["text"].count("would fail") == 1
    assert "Successor typo would fail" in watcher.wait("ready")["text"]
    assert "no-such-agent: No such file" in watcher.wait("alert", kind="launch-failed")["body"]
    watcher.wait("alert", kind="all-clear")
    assert "- typo: " in starts(site)[0]["handoff"]


def test_a_first_write_that_is_half_done_confirms_nothing(site, watch):
    site.configure([successor("hangs")], watch=AT_ONCE)
    watcher, home = watch(site), site.project.home
    wait_for(lambda: starts(site))
    save_local_term(home, load_local_term(home)._replace(confirmed=True))
    for command in ("pause", "unpause"):  # Two whole ticks.
        site.run(command)
        watcher.wait(f"{command}d")
    assert not watcher.events("confirmed") and not watcher.events("alert", kind="all-clear")


def test_a_command_that_never_reads_its_input_is_stopped_and_named(site, watch):
    site.configure([successor("deaf")], watch=AT_ONCE)
    watcher = watch(site)
    (start,) = wait_for(lambda: starts(site))
    # Only now, or a slow start would be stopped before there is a command.
    site.configure([successor("deaf")], watch=AT_ONCE, launch={"confirm_within": 3})
    watcher.process.send_signal(signal.SIGHUP)
    body = watcher.wait("alert", kind="exhausted")["body"]
    assert "never read its standard input" in body
    assert "Next try" in body
    assert not is_running(start["pid"])
    assert watcher.process.poll() is None


def test_a_successor_with_no_key_fails_with_the_remedy(site, watch):
    site.configure([successor("works", agent="nobody")], watch=AT_ONCE)
    assert "No key for nobody" in watch(site).wait("alert", kind="exhausted")["body"]


def test_exit_0_proves_nothing_and_retries_stop_at_the_budget_which_survives_a_restart(site, watch):
    site.configure([successor("exits")], watch=AT_ONCE, launch={"backoff": 0.1, "max_per_hour": 3})
    first = watch(site)
    wait_for(lambda: any("budget is spent" in alert["body"] for alert in first.events("alert")), lambda: first.log)
    assert [ended["cause"] for ended in first.events("ended")] == ["launch-failed"] * 3
    first.kill()
    site.configure([successor("exits")], watch=AT_ONCE, launch={"max_per_hour": 3}, alerts={"remind_every": 1})
    assert "budget is spent" in watch(site).wait("alert", kind="reminder")["body"]
    assert len(starts(site)) == 3


def test_a_confirmed_run_that_exits_0_has_released_and_is_not_launched_for_its_own_next(site, watch):
    site.configure([successor("finishes")], watch=AT_ONCE)
    watcher = watch(site)
    watcher.wait("alert", kind="released")
    assert site.record("marvin/holding.alpha.json")["note"] == "released"
    assert len(watcher.events("launch")) == 1


def test_a_usage_limit_rests_the_successor_until_its_reset(site, watch):
    site.configure([successor("limit", "spent"), successor("works")], watch=AT_ONCE)
    watch(site).wait("confirmed", successor="stand-in")
    spent, working = site.json("status")["successors"]
    assert (spent["cause"], spent["running"], working["running"]) == ("usage-limit", False, True)
    assert 3 * HOUR < parse(spent["resting_until"]) - time.time_ns() < 3.2 * HOUR
    assert "usage limit" in starts(site)[1]["handoff"]


def test_a_replaced_successor_leaves_no_child_behind_even_if_it_will_not_stop(site, watch):
    site.configure([successor("breeds")], watch=AT_ONCE)
    watcher = watch(site)
    watcher.wait("confirmed")
    site.run("take", "--force")
    watcher.wait("ended")
    (start,) = starts(site)
    assert len(start["children"]) == 3
    assert not any(map(is_running, [start["pid"], *start["children"]]))
    assert site.json("status")["state"] == "alive"


def test_max_runtime_holds_while_the_watcher_is_down(site, watch):
    site.configure([successor("hangs", max_runtime=3)], watch=AT_ONCE)
    assert watch(site, ready=False, program=RIGGED, KILL_AT="spawn:after:1").ended() == -signal.SIGKILL
    # The keeper's record: a slow command may be ended before it writes its own.
    (record,) = wait_for(lambda: list(Home(site.home).runs.glob("*/process.json")))
    pid = json.loads(record.read_text())["pid"]
    wait_for(lambda: not is_running(pid))
    assert "max_runtime" in watch(site).wait("ended")["text"]


def test_the_run_that_died_is_refused_when_it_returns_under_the_same_name(site, watch):
    site.configure([successor("works")], watch=AT_ONCE)
    watch(site).wait("confirmed")
    assert "Stop issuing orders" in site.run("brief", "--next", "I am back.", code=3).stderr


def test_it_yields_to_an_old_holder_that_plain_ferry_keeps_alive(site, watch):
    site.add_agent("night")
    site.configure([successor("works", agent="night")], watch=AT_ONCE | {"sync_delay": 0.3})
    watcher = watch(site)
    watcher.wait("confirmed")
    with beating(Ferry.of(site)):
        watcher.wait("alert", kind="contested")
        watcher.wait("ended")
        watcher.wait("state", state="alive", holder="alpha")
    assert [is_running(start["pid"]) for start in starts(site)] == [False]


def test_what_a_successor_is_given_and_what_it_is_not(site, phone, watch):
    entry = successor("works", args=["{resume_file}", "$(x); {y}"], env={"MODE": "night"}, pass_env=["OPENAI_API_KEY"])
    site.configure([entry], watch=AT_ONCE)
    secrets = {"MARVIN_WATCH_ALERTS__URLS": f'["{phone.url}"]', "ANTHROPIC_API_KEY": "a", "CLAUDECODE": "1"}
    watch(site, OPENAI_API_KEY="o", **secrets).wait("confirmed")
    (start,) = starts(site)
    assert not secrets.keys() & start["env"].keys()
    assert (start["env"]["MODE"], start["env"]["OPENAI_API_KEY"]) == ("night", "o")
    file, literal = start["argv"]
    assert (site.root / file).read_text() == start["handoff"]
    assert literal == "$(x); {y}"


def test_logs_are_bounded_in_size_and_number(site, watch):
    site.project.home.logs.mkdir()
    for number in range(100, 100 + RUNS_KEPT + 10):
        (site.project.home.runs / f"1{number:018}-old").mkdir(parents=True)
        (site.project.home.logs / f"1{number:018}-old.log").touch()
    site.configure([successor("floods")], watch=AT_ONCE)
    watch(site).wait("ended")
    assert len(list(site.project.home.logs.glob("*-old.log"))) <= RUNS_KEPT
    assert MAX_LOG_BYTES <= sum(log.stat().st_size for log in site.project.home.logs.glob("*")) < 2.1 * MAX_LOG_BYTES
