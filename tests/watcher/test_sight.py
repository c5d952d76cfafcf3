"""Lost file events, and a folder that goes away. What the engine makes of the files is in test_engine.py."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.support.ferry import Ferry
from tests.support.site import MARVIN_WATCH, wait_for
from tests.support.watcher import AT_ONCE, BY_EVENTS_ALONE, successor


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


def test_the_end_of_run_wakes_it_with_no_file_event(site, watch):
    site.configure([successor("works")], watch=AT_ONCE)
    site.run("brief", "--next", "Go on.")
    command = [*MARVIN_WATCH, "run", "--force", "--", "sh", "-c", "touch began; cat; exit 9"]
    with subprocess.Popen(command, cwd=site.root, env=site.env, stdin=subprocess.PIPE):
        wait_for((site.root / "began").exists)
        watcher = watch(site, **BY_EVENTS_ALONE, DEAF="1")
        watcher.wait("state", state="alive")
    watcher.wait("launch")
