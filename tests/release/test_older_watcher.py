"""Release 0.1.0, on another machine, goes on reading what we put in the channel."""

import json
import subprocess
import time

import pytest

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import HOUR, SECOND
from marvin_watch.memory.ending import died
from marvin_watch.memory.writer import writing
from tests.support import release
from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE

CAUSES_IT_KNOWS = {"usage-limit", "throttled", "context", "auth", "crashed", "launch-failed"}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    found = release.unpack(tmp_path_factory.mktemp("release"))
    return found or pytest.skip(f"Commit {release.COMMIT} is not in this clone, so release 0.1.0 cannot be run.")


class Older(Site):
    def __init__(self, root, channel, program):
        super().__init__(root, "bravo", channel, init=False)
        self.program = program
        self.ask("init", "--agent", "bravo", "--channel", channel)
        self.configure(watch=AT_ONCE)

    def ask(self, *words):
        return subprocess.run([self.program, *words], cwd=self.root, env=self.env, stdout=subprocess.PIPE, check=True)

    def json(self, *words):
        return json.loads(self.ask(*words, "--json").stdout)


@pytest.fixture
def older(site, program, tmp_path):
    site.configure(watch=AT_ONCE)
    older = Older(tmp_path / "older", site.channel, program)
    site.run("trust", "bravo")
    return older


def test_it_is_the_release_that_runs(program):
    ask = [program.with_name("python"), "-P", "-c", "import marvin_watch.policy.ledger as it; print(it.__file__)"]
    assert subprocess.check_output(ask, text=True).startswith(str(program.parents[1]))


def test_its_watcher_follows_our_brief_death_beacon_ack_and_pause(site, older, watch):
    site.run("brief", "--objective", "Ship the export", "--constraints", "Keep the header", "--next", "Review t-05")
    theirs, ours = watch(older, program=[older.program]), watch(site)
    theirs.wait("state", state="alive", holder="alpha")
    (page,) = older.json("list")["pages"]
    assert (page["signature"], page["constraints"], page["next"]) == ("valid", "Keep the header", "Review t-05")

    site.run("release", "--note", "crashed")
    theirs.wait("state", state="gone", cause="crashed")
    ours.wait("state", state="gone")
    wait_for(lambda: site.record("marvin/watch/watcher.alpha.json")["incidents"], "our beacon to name the incident")
    site.run("ack")
    site.run("pause", "--for", "2h")
    theirs.wait("paused")
    status = older.json("status")
    assert (status["paused_until"], status["problems"]) == (site.json("status")["paused_until"], [])
    assert {watcher["name"]: watcher["state"] for watcher in status["watchers"]}["alpha"] == "heard"
    assert b"cknowledged" in older.ask("status").stdout

    site.run("unpause")
    theirs.wait("unpaused")
    ours.stop()
    assert {watcher["name"]: watcher["state"] for watcher in older.json("status")["watchers"]}["alpha"] == "signed off"


def test_it_reads_every_note_of_a_holding(site, older, watch):
    site.run("brief", "--next", "Review t-05")
    theirs = watch(older, program=[older.program])
    site.run("beat", "--busy-for", "3h")
    assert "busy" in older.json("status")["reason"]
    site.run("release", "--note", "Off to bed")
    theirs.wait("state", state="released")
    for words in (("done", "--summary", "auth"), ("release", "--note", "released: by hand")):
        site.run("take")
        site.run(*words)
        status = older.json("status")
        assert (status["state"], status["cause"], status["problems"]) == ("released", None, [])
    wait_for(lambda: theirs.states()[-1] == "released", lambda: theirs.log)

    until = (time.time_ns() + HOUR) // SECOND * SECOND
    for cause in Cause:
        seen = len(theirs.states())
        with writing(site.project, "alpha", None, time.time_ns) as writer:
            writer.take("", force=True)
        wait_for(lambda seen=seen: theirs.states()[seen:][-1:] == ["alive"], lambda: theirs.log)
        with writing(site.project, "alpha", None, time.time_ns) as writer:
            writer.release(died(Death(cause, until, "claude")))
        wait_for(lambda: theirs.states()[-1] != "alive", lambda: theirs.log)
        last = theirs.events("state")[-1]
        # A cause that came later is a plain release there, so the work is still seen to be owed.
        assert (last["state"], last["cause"]) == (("gone", cause) if cause in CAUSES_IT_KNOWS else ("released", None))


def test_it_reads_a_limit_on_another_account_as_a_limit(site, older):
    site.run("brief", "--next", "Review t-05")
    with writing(site.project, "alpha", None, time.time_ns) as writer:
        writer.release(died(Death(Cause.USAGE_LIMIT, time.time_ns() + HOUR, "claude", "0123abcd", "opus")))
    status = older.json("status")
    assert (status["state"], status["cause"]) == ("gone", "usage-limit")
    assert "until" in status["reason"]
