import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from marvin_watch.project.home import Home
from tests.support.crash import MISHAPS, Mishaps, restart_and_check, set_scene
from tests.support.site import wait_for
from tests.support.warm import AFRESH
from tests.support.watcher import AT_ONCE, RIGGED, died_long_ago, is_running, starts, successor

POINTS = [
    *(f"{step}:{when}:1" for step in ("lease", "spawn", "release", "delivery") for when in ("before", "after")),
    *("verdict:after:1", "token:after:1", "token:after:2", "spawn:before:2", "spawn:after:2", "delivery:before:2"),
    *("save:before:1", "save:before:2", "save:after:3", "save:after:4"),
]


@pytest.mark.parametrize("point", POINTS)
def test_killed_at_any_step_it_loses_no_alert_and_starts_no_twin(site, phone, watch, point):
    set_scene(site, phone)
    assert watch(site, ready=False, KILL_AT=point, program=RIGGED).ended() == -signal.SIGKILL
    restart_and_check(site, phone, watch)


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_while_it_is_down_in_mid_takeover_changes_nothing(site, phone, watch, mishap):
    set_scene(site, phone)
    with Mishaps(site) as mishaps:
        assert watch(site, ready=False, KILL_AT="spawn:after:1", program=RIGGED).ended() == -signal.SIGKILL
        getattr(mishaps, mishap)()
        restart_and_check(site, phone, watch)


def test_a_clean_that_takes_the_token_and_leaves_the_lease_delays_no_launch(site, phone, watch):
    set_scene(site, phone)
    assert watch(site, ready=False, KILL_AT="holding:after:1", program=RIGGED).ended() == -signal.SIGKILL
    shutil.rmtree(Home(site.home).inbox)
    Home(site.home).link.unlink()
    restart_and_check(site, phone, watch)


def test_a_release_that_a_kill_and_a_clean_have_lost_is_written_again(site, phone, watch):
    set_scene(site, phone)
    with Mishaps(site) as mishaps:
        assert watch(site, ready=False, KILL_AT="token:after:2", program=RIGGED).ended() == -signal.SIGKILL
        mishaps.git_clean()
        restart_and_check(site, phone, watch)


@pytest.mark.parametrize("point", ["lease:1", "holding:1", "release:1", "look:2", "look:3"])
def test_a_clean_in_the_instant_of_a_step_is_no_failure_of_the_successor(site, phone, watch, point):
    set_scene(site, phone)
    watch(site, ready=False, CLEAN_DURING=point, program=RIGGED).wait("confirmed", successor="second")
    assert [start["name"] for start in starts(site)] == ["first", "second"]


def test_a_restart_neither_harms_the_successor_nor_loses_its_exit(site, watch):
    died_long_ago(site)
    site.configure([successor("works")], watch=AT_ONCE)
    first = watch(site)
    first.wait("confirmed")
    assert first.stop() == 0
    pid = starts(site)[0]["pid"]
    assert is_running(pid)
    (site.root / "exit-with").write_text("9")
    wait_for(lambda: not is_running(pid))
    assert watch(site).wait("ended", cause="crashed")["exit_code"] == 9


def test_a_successor_that_lost_its_keeper_is_ended_before_the_next_starts(site, watch):
    died_long_ago(site)
    site.configure([successor("works", "first"), successor("works", "second")], watch=AT_ONCE)
    watcher = watch(site)
    watcher.wait("confirmed")
    orphan = starts(site)[0]["pid"]
    psutil.Process(orphan).parent().kill()
    watcher.wait("launch", successor="second")
    assert not is_running(orphan)


def test_a_recycled_process_id_is_not_taken_for_the_successor(site, watch):
    died_long_ago(site)
    site.configure([successor("works")], watch=AT_ONCE)
    first = watch(site)
    first.wait("confirmed")
    first.kill()
    (record,) = wait_for(lambda: list(Home(site.home).runs.glob("*/process.json")))
    child = psutil.Process(starts(site)[0]["pid"])
    child.parent().kill()
    child.kill()
    bystander = subprocess.Popen(["sleep", "60"], start_new_session=True)
    try:
        record.write_text(json.dumps(json.loads(record.read_text()) | {"pid": bystander.pid}))
        watch(site).wait("ended", cause="crashed")
        assert bystander.poll() is None
    finally:
        bystander.kill()
        bystander.wait()


@pytest.mark.parametrize("damage", [b"", b"not a database " * 400, None], ids=["emptied", "overwritten", "cut short"])
def test_with_a_damaged_state_it_says_so_and_alerts_but_does_not_launch(site, phone, watch, damage):
    site.configure([successor("works")], watch=AT_ONCE, alerts={"urls": [phone.url]})
    watch(site).stop()
    database = Home(site.home).database
    database.write_bytes(damage := database.read_bytes()[:5000] if damage is None else damage)
    died_long_ago(site)
    watcher = watch(site)
    assert "watcher.db is damaged" in phone.wait("cannot keep its state")["message"]
    assert "No successor is launched" in phone.wait("is gone")["message"]
    assert not starts(site)
    assert database.read_bytes() == damage

    database.unlink()
    watcher.wait("confirmed")


def test_a_state_that_is_locked_at_the_start_is_taken_up_later_with_its_run(site, watch):
    died_long_ago(site)
    site.configure([successor("works")], watch=AT_ONCE)
    first = watch(site)
    first.wait("confirmed")
    first.stop()
    with closing(sqlite3.connect(Home(site.home).database)) as other:
        other.execute("BEGIN EXCLUSIVE")
        second = watch(site)
        assert "locked" in second.wait("alert", kind="fault")["body"]
    (site.root / "exit-with").write_text("9")
    assert second.wait("ended", cause="crashed")["exit_code"] == 9
    wait_for(lambda: any(event["event"] == "ended" for event in site.json("history")["events"]))


def test_deleting_the_state_resets_no_budget_and_starts_no_twin(site, watch):
    died_long_ago(site)
    site.configure([successor("works")], watch=AT_ONCE, launch={"max_per_hour": 1})
    first = watch(site)
    first.wait("confirmed")
    first.stop()
    Home(site.home).database.unlink()
    site.run("take", "--force")
    site.run("release", "--note", "crashed")
    second = watch(site)
    assert "budget is spent" in second.wait("alert", kind="gone")["body"]

    site.configure([successor("works")], watch=AT_ONCE)
    second.stop()
    watch(site).wait("launch")
    assert not is_running(starts(site)[0]["pid"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_when_nothing_can_be_written_it_alerts_and_launches_only_once_it_can_save(site, phone, watch):
    site.configure([successor("works")], watch=AT_ONCE, alerts={"urls": [phone.url]})
    site.run("brief", "--next", "Go on.")
    watcher = watch(site, **AFRESH)
    resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    site.run("release", "--note", "crashed")
    phone.wait("is gone")
    assert "watcher.db" in phone.wait("cannot keep its state")["message"]
    assert not starts(site)

    resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    watcher.wait("confirmed")
    assert len(starts(site)) == 1
