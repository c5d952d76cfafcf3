"""`stop` and `take-back`, with real watchers and successors."""

import pytest

from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, is_running, starts, successor


@pytest.fixture
def watcher(site, watch):
    """Its successor is at work."""
    died_long_ago(site)
    site.configure([successor("works")], watch=AT_ONCE, launch={"backoff": "1h"})
    started = watch(site)
    started.wait("confirmed")
    return started


def is_at_work(site, run=-1):
    return is_running(starts(site)[run]["pid"])


@pytest.mark.parametrize("watched", [True, False], ids=["watched", "no watcher"])
def test_a_stop_is_no_death_and_the_work_goes_on_after_the_pause(site, watch, watcher, watched):
    if not watched:
        watcher.stop()
    assert "Stopped stand-in." in site.run("stop").stdout
    assert not is_at_work(site)
    status = site.json("status")
    assert (status["state"], status["cause"], bool(status["paused_until"])) == ("released", None, True)

    site.run("unpause")
    watcher = watcher if watched else watch(site)
    assert watcher.wait("ended")["cause"] is None
    wait_for(lambda: len(starts(site)) == 2, lambda: watcher.log)


def test_a_stop_from_another_machine_needs_trust_and_works_once(site, watcher, tmp_path):
    laptop, stranger = (Site(tmp_path / name, name, site.channel) for name in ("laptop", "stranger"))
    site.run("trust", "laptop")
    stranger.run("stop")
    laptop.run("pause")
    watcher.wait("paused")
    assert not watcher.events("stopping")

    assert "alpha is still in charge" in laptop.run("stop").stdout or not is_at_work(site)
    assert "the human asked" in watcher.wait("ended")["text"] and not is_at_work(site)
    old = {file: file.read_bytes() for file in (site.channel / "marvin/watch").glob("*.laptop.json")}
    laptop.run("unpause")
    watcher.wait("confirmed", 2)
    for file, content in old.items():
        file.write_bytes(content)
    site.run("pause")
    watcher.wait("paused", 2)
    assert is_at_work(site) and len(watcher.events("stopping")) == 1


def test_take_back_ends_the_successor_first_and_nothing_is_launched_until_the_human_leaves(site, watcher):
    assert "Nothing was ended" in site.run("take-back", code=1).stderr
    site.run("take-back", "--", "no-such-program", code=1)
    assert is_at_work(site)

    script = f"! kill -0 {starts(site)[0]['pid']} && cmp - {{resume_file}} && cat $MARVIN_WATCH_RESUME_FILE"
    script += " && marvin-watch done"
    assert "Carried on by stand-in" in site.run("take-back", "--", "sh", "-c", script).stdout
    watcher.wait("alert", kind="finished")
    assert watcher.wait("ended")["cause"] is None and len(watcher.events("launch")) == 1
    assert not watcher.events("alert", kind="stopped")


def test_a_command_that_fails_at_once_is_no_death(site):
    site.run("take-back", "--", "false", code=1)
    assert site.json("status")["state"] == "released"


def test_take_back_leaves_another_live_holder_alone(site):
    site.run("run", "--", "marvin-watch", "take-back", "--", "true", code=3)


def test_a_release_after_a_forced_take_warns_and_waits(site, watcher):
    site.configure([successor("works")], watch=AT_ONCE | {"grace": "1h"})
    watcher.wait("reloaded")
    site.run("take", "--force")
    watcher.wait("ended")
    assert "A successor will start, in 1h" in site.run("release", "--note", "enough").stderr
    assert "marvin-watch pause" in watcher.wait("alert", kind="released")["body"]
    assert len(watcher.events("launch")) == 1

    site.configure([successor("works")], watch=AT_ONCE | {"grace": "1h"}, launch={"max_dollars_per_day": 0})
    assert "A successor will start" not in site.run("release", "--note", "enough").stderr
