"""The watcher that `run` and the hooks keep there."""

import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import marvin_watch
from marvin_watch import Marvin
from marvin_watch.project.presence import running
from marvin_watch.state.lock import is_watched
from tests.hooks.sessions import Session
from tests.real.terminal import family, kill
from tests.support.keyboard import typing
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, end_runs, is_running, starts, successor


def watchers(site):
    """Those of this test's own folder."""
    return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[-3:] == site.watch_words]


@pytest.fixture
def site(site):
    site.watch_words = ["watch", "--on-demand", str(site.root)]
    yield site
    site.project.home.wanted_watcher.unlink(missing_ok=True)
    for watcher in watchers(site):
        with suppress(psutil.Error):
            watcher.kill()
    end_runs(site)


def test_the_watcher_outlives_all_that_was_in_the_terminal_and_starts_the_successor(site, phone):
    site.configure([successor("finishes")], watch=AT_ONCE | {"quiet_after": "3s"}, alerts={"urls": [phone.url]})
    agent = "marvin-watch brief --next Ship; echo working; sleep 300"
    with typing(site, "run", "--watch", "--", "sh", "-c", agent, CLAUDECODE="1") as terminal:
        terminal.wait("working")
        (watcher,) = watchers(site)
        assert "watch --stop" in terminal.text and str(site.project.home.watcher_log) in terminal.text
        assert not {"MARVIN_WATCH_TERM", "CLAUDECODE"} & watcher.environ().keys()
        kill(family(psutil.Process(terminal.process.pid)))
    assert "Ship" in wait_for(lambda: starts(site))[0]["handoff"]
    wait_for(lambda: phone.alerts)
    watcher.terminate()
    wait_for(lambda: not is_watched(site.project.home))
    assert "stand-in" in site.project.home.watcher_log.read_text()


def test_two_at_once_start_one_and_it_holds_none_of_the_callers_pipes(site):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: Marvin.open(site.root).start_watcher(), range(2)))
    assert sorted(each.started for each in results) == [False, True]
    assert {each.pid for each in results} == {each.pid for each in watchers(site)}
    watchers(site)[0].kill()
    wait_for(lambda: not is_watched(site.project.home))
    assert "still running" in site.run("run", "--", "sh", "-c", "exit 7", code=7).stderr
    assert len(watchers(site)) == 1


def test_nobody_is_told_to_start_a_watcher_that_comes_by_itself(site, phone):
    site.run("init", "--watch", "--notify", phone.url)
    assert "starts with your agent" in site.run("test-alert").stdout
    assert "starts with your next agent" in site.run("status").stdout


def test_the_agent_is_not_started_unwatched(site):
    site.configure(launch={"max_per_hour": "many"})
    said = site.run("run", "--watch", "--", "touch", "ran", code=1).stderr
    assert "did not start" in said and "max_per_hour" in said and not (site.root / "ran").exists()
    site.run("take")  # The lease was let go.
    site.configure()
    site.run("run", "--watch", "--", "touch", "ran", code=3)
    assert not watchers(site)


@pytest.fixture
def agent(site):
    """A session that holds the lease, in a project that has asked for a watcher."""
    site.configure([successor("finishes")], watch={"grace": 0})  # The default `settle`.
    site.run("init", "--watch")
    session = Session(site, "claude", {})
    session.run("marvin-watch brief --next Ship")
    yield session
    session.kill()


def next_watcher(site, before=None):
    def pid():
        found = running(site.project.home)
        return found and found.process.pid != before and found.process.pid

    return wait_for(pid, lambda: site.project.home.watcher_log.read_text())


def test_a_killed_watcher_is_back_at_the_next_tool_call_and_launches_without_settling(site, agent):
    first = next_watcher(site)
    for _ in range(2):  # The second has a pass.
        agent.before("ls")
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: not is_running(first))
    agent.before("ls")
    second = next_watcher(site, first)
    assert not {"MARVIN_WATCH_TERM", "MARVIN_WATCH_PROJECT"} & psutil.Process(second).environ().keys()
    agent.process.kill()
    assert "Ship" in wait_for(lambda: starts(site))[0]["handoff"]


def test_watch_takes_over_and_stop_ends_it_for_good(site, agent, watch):
    first = next_watcher(site)
    own = watch(site)
    assert not is_running(first) and "already running" in site.run("watch", code=1).stderr
    own.stop()
    agent.hook("Stop")
    second = next_watcher(site, first)
    assert "Stopped" in site.run("watch", "--stop").stdout and not is_running(second)
    agent.hook("UserPromptSubmit")
    site.run("init")
    site.run("run", "--force", "--", "true")
    assert not site.project.home.starting_watcher.exists() and not watchers(site)


def test_one_whose_installation_is_gone_is_a_fault_and_is_replaced(site, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    shutil.copytree(Path(marvin_watch.__file__).parent, elsewhere / "marvin_watch")
    site.run("init", "--watch")
    start = [sys.executable, "-c", "from marvin_watch import Marvin; Marvin.open().start_watcher()"]
    assert psutil.Popen(start, cwd=site.root, env=site.env | {"PYTHONPATH": str(elsewhere)}).wait() == 0
    first = next_watcher(site)
    shutil.rmtree(elsewhere)
    assert "installed anew" in site.run("doctor", code=1).stdout
    session = Session(site, "claude", {})
    session.hook("SessionStart")
    session.kill()
    next_watcher(site, first)
    assert not is_running(first)


def test_a_task_that_is_queued_after_a_reboot_finds_a_watcher(site):
    site.configure([successor("works")])
    killed = Marvin.open(site.root).start_watcher().pid
    os.kill(killed, signal.SIGKILL)
    wait_for(lambda: not is_running(killed))
    site.run("queue", "Ship the export")
    assert "Ship the export" in wait_for(lambda: starts(site))[0]["handoff"]


def test_a_planted_state_folder_starts_no_watcher(site, tmp_path):
    site.run("init", "--watch")
    planted = tmp_path / "planted/projects" / site.project.home.state.name
    shutil.copytree(site.project.home.state, planted)
    (site.home / "state.json").write_text(json.dumps({"version": 1, "folder": str(planted)}))
    session = Session(site, "claude", {})
    session.hook("SessionStart")
    session.kill()
    assert site.project.home.state == planted and not site.project.home.starting_watcher.exists()
    inside = shutil.move(planted.parent, site.root / "vendor")  # As a clone could bring it.
    (site.home / "state.json").write_text(json.dumps({"version": 1, "folder": f"{inside}/{planted.name}"}))
    assert not site.project.home.state.is_relative_to(site.root) and not watchers(site)
