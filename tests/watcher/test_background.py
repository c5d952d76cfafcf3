"""`run --watch`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from marvin_watch import Marvin
from marvin_watch.state.lock import is_watched
from tests.real.terminal import family, kill
from tests.support.keyboard import typing
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, end_runs, starts, successor


def watchers(site):
    """Those of this test's own folder."""
    return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[-2:] == site.watch_words]


@pytest.fixture
def site(site):
    site.watch_words = ["watch", str(site.root)]
    yield site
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
        assert f"kill {watcher.pid}" in terminal.text and str(site.project.home.watcher_log) in terminal.text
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
    assert "still running" in site.run("run", "--watch", "--", "sh", "-c", "exit 7", code=7).stderr
    assert len(watchers(site)) == 1


def test_the_agent_is_not_started_unwatched(site):
    site.configure(launch={"max_per_hour": "many"})
    said = site.run("run", "--watch", "--", "touch", "ran", code=1).stderr
    assert "did not start" in said and "max_per_hour" in said and not (site.root / "ran").exists()
    site.run("take")  # The lease was let go.
    site.configure()
    site.run("run", "--watch", "--", "touch", "ran", code=3)
    assert not watchers(site)
