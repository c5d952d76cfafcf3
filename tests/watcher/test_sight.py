"""Lost file events, a folder that goes away, and records that are tampered with."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.support.ferry import Ferry
from tests.support.site import MARVIN_WATCH, wait_for
from tests.support.watcher import AT_ONCE, BY_EVENTS_ALONE, RIGGED, starts, successor


@pytest.fixture
def resting(site):
    """A released lease with nothing owed, and a window so long that only an event can be in time."""
    lead = Ferry.of(site)
    lead.order("t-0")
    lead.brief(objective="Ship it")
    lead.release()
    site.configure(watch=AT_ONCE)
    return Ferry(site.channel, "worker")


def notices_work(watcher, worker, task="t-new"):
    worker.order(task)
    assert task in watcher.wait("alert", kind="released")["body"]


def is_listening(site, watcher):
    """An event has reached the watcher, so its watches are in place."""
    paused = len(watcher.events("unpaused"))
    site.run("pause")
    watcher.wait("paused", paused + 1)
    site.run("unpause")
    watcher.wait("unpaused", paused + 1)


def test_a_file_in_a_just_made_folder(site, watch, resting):
    watcher = watch(site, **BY_EVENTS_ALONE)
    is_listening(site, watcher)
    notices_work(watcher, resting)


def test_a_name_that_is_not_utf8(site, watch, resting):
    watcher = watch(site, **BY_EVENTS_ALONE)
    is_listening(site, watcher)
    for folder in ("tasks", "marvin", "agents"):
        (site.channel / folder / os.fsdecode(b"brief.\xff\xfe.json")).touch()
    for _ in range(4):
        is_listening(site, watcher)
    notices_work(watcher, resting)
    assert not watcher.events("warning")


def test_a_queue_overflow(site, watch, resting):
    watcher = watch(site, **BY_EVENTS_ALONE)
    is_listening(site, watcher)
    watcher.process.send_signal(signal.SIGSTOP)
    for number in range(20_000):
        (site.channel / f"noise-{number}").touch()
    resting.order("t-lost")
    watcher.process.send_signal(signal.SIGCONT)
    assert "t-lost" in watcher.wait("alert", kind="released")["body"]


def test_the_root_renamed_away_and_made_again(site, watch, resting, tmp_path):
    watcher = watch(site, **BY_EVENTS_ALONE)
    is_listening(site, watcher)
    site.channel.rename(tmp_path / "away")
    assert "missing" in watcher.wait("alert", kind="blind")["body"]
    shutil.copytree(tmp_path / "away", tmp_path / "copy")
    (tmp_path / "copy").rename(site.channel)
    watcher.wait("alert", kind="all-clear")
    is_listening(site, watcher)
    notices_work(watcher, resting)


def test_polling_serves_a_mount_that_gives_no_events(site, watch, resting):
    site.configure(watch=AT_ONCE | {"poll_every": 0.3})
    notices_work(watch(site, **BY_EVENTS_ALONE, DEAF="1"), resting)


def test_it_looks_at_the_disk_again_before_it_calls_a_death(site, watch):
    lead = Ferry.of(site)
    lead.order("t-0")
    # The order has to be written in the last third of the window.
    site.configure(
        [successor("works")], watch=AT_ONCE | {"quiet_after": 15, "poll_every": "1h"}, launch={"on": ["idle"]}
    )
    lead.brief(next="Go on.")
    watcher = watch(site, program=RIGGED, DEAF="1")
    watcher.wait("state", state="late")
    lead.order("t-1")
    wait_for(lambda: watcher.states()[-1] != "late")
    assert watcher.states() in (["alive", "late", "alive"], ["late", "alive"])


def test_vanished_records_blind_it_and_nothing_is_launched(site, watch):
    site.run("brief", "--next", "Go on.")
    site.configure([successor("works")], watch=AT_ONCE)
    watcher = watch(site)
    wait_for((site.project.home.last_good / "holding.alpha.json").exists)
    shutil.rmtree(site.channel / "marvin")
    assert "vanished" in watcher.wait("alert", kind="blind")["body"]
    assert not watcher.events("launch")


def test_a_file_that_is_absent_for_a_moment_is_no_news(site, watch, tmp_path):
    site.run("brief", "--next", "Go on.")
    site.configure([successor("works")], watch={"grace": 0, "settle": "2m", "sync_delay": "2m"})
    watcher = watch(site)
    wait_for((site.project.home.last_good / "holding.alpha.json").exists)
    for name in ("holding.alpha.json", "brief.alpha.json"):
        (site.channel / "marvin" / name).rename(tmp_path / name)
        is_listening(site, watcher)
        (tmp_path / name).rename(site.channel / "marvin" / name)
    is_listening(site, watcher)
    assert (watcher.states(), watcher.events("alert")) == (["alive"], [])


def move_a_line(page):
    record = json.loads(page.read_bytes())
    page.write_text(json.dumps(record | {"constraints": "Spend little.", "in_flight": "Never deploy.\nt-1"}))


@pytest.mark.parametrize(
    "spoil",
    [
        move_a_line,
        lambda page: page.unlink(),
        lambda page: page.write_text(page.read_text().replace("Never", "Always")),
        lambda page: (page.unlink(), os.mkfifo(page)),
    ],
    ids=["moved line", "deleted", "tampered", "fifo"],
)
def test_a_spoiled_page_alerts_and_the_successor_gets_the_last_good_one(site, watch, spoil):
    site.run("brief", "--constraints", "Spend little.\nNever deploy.", "--in-flight", "t-1")
    site.configure([successor("hangs")], watch=AT_ONCE)
    watcher = watch(site)
    wait_for((site.project.home.last_good / "brief.alpha.json").exists)
    spoil(site.channel / "marvin/brief.alpha.json")
    assert "brief.alpha.json" in watcher.wait("alert", kind="tampered")["body"]
    site.run("release", "--note", "crashed")
    assert "> Spend little.\n> Never deploy.\n" in wait_for(lambda: starts(site))[0]["handoff"]


def test_a_swapped_key_alerts_and_does_not_take_the_lease(site, watch):
    site.add_agent("bravo")
    site.run("brief", "--next", "Go on.")
    site.configure(watch=AT_ONCE)
    watcher = watch(site)
    Ferry(site.channel, "bravo").brief(objective="Mine now")
    assert "agents/bravo.json" in watcher.wait("alert", kind="tampered")["body"]
    assert site.json("status")["holder"] == "alpha"


def test_the_end_of_run_wakes_it_with_no_file_event(site, watch):
    site.configure([successor("works")], watch=AT_ONCE)
    site.run("brief", "--next", "Go on.")
    command = [*MARVIN_WATCH, "run", "--force", "--", "sh", "-c", "touch began; cat; exit 9"]
    with subprocess.Popen(command, cwd=site.root, env=site.env, stdin=subprocess.PIPE):
        wait_for((site.root / "began").exists)
        watcher = watch(site, **BY_EVENTS_ALONE, DEAF="1")
        watcher.wait("state", state="alive")
    watcher.wait("launch")
