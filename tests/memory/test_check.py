"""`done` runs the project's check, and believes only what it sees."""

import signal
import subprocess

import pytest

from marvin_watch.api import Marvin
from marvin_watch.base.errors import MarvinError
from marvin_watch.successors import check
from tests.support.repository import Repository
from tests.support.site import MARVIN_WATCH, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, is_running

LINGERS = "(setsid sleep 300 & echo $! > pid)"


def working(site, script, **keys):
    site.configure(check={"command": ["sh", "-c", script], **keys})
    site.run("brief", "--objective", "Ship the export", "--next", "Test it")


def task(site):
    (only,) = site.json("queue")["tasks"]
    return only["state"], only["check"]


def lingering(site):
    return int(wait_for(lambda: (site.root / "pid").exists() and (site.root / "pid").read_text()))


def test_done_is_refused_until_the_check_passes(site):
    working(site, "echo 'expected \033[31m42'; test -e answer")
    refusal = site.run("done", "--summary", "All tests pass", code=1).stderr
    assert "failed with exit code 1.\nexpected 42\n" in refusal
    assert (task(site), site.json("status")["state"]) == (("open", "failed"), "alive")
    (site.root / "answer").touch()
    assert "The check passed." in site.run("done").stdout
    assert task(site) == ("finished", "passed")


def test_a_message_that_comes_during_the_check_is_heard_before_the_work_ends(site):
    working(site, "touch begun; until test -e told; do sleep 0.05; done")
    with subprocess.Popen([*MARVIN_WATCH, "done"], cwd=site.root, env=site.env, stderr=subprocess.PIPE) as done:
        try:
            wait_for((site.root / "begun").exists)
            site.run("tell", "--wait", "0", "Keep the old API")
        finally:
            (site.root / "told").touch()
        assert b"> Keep the old API" in done.stderr.read()
    assert (done.returncode, task(site)[0]) == (1, "open")
    site.run("done")


def test_a_stuck_task_that_the_human_mends_has_passed(site):
    working(site, "true")
    site.run("done", "--failing", "--summary", "No idea")
    site.run("done")
    assert (task(site), site.json("report")["check"]) == (("finished", "passed"), "The check passed.")


def test_the_answer_to_an_agent_that_gave_up_comes_with_its_reason(site):
    site.run("queue", "Add a database")
    site.run("hand-over")
    site.run("done", "--failing", "--summary", "Postgres or SQLite?")
    site.run("tell", "The first")
    assert "> Postgres or SQLite?\n\nThe human sent this message:\n> The first" in site.run("resume").stdout


def test_the_next_task_inherits_no_result(site):
    working(site, "true")
    site.run("done")
    site.configure()
    site.run("brief", "--objective", "Something else")
    site.run("done")
    assert [each["check"] for each in site.json("queue")["tasks"]] == ["passed", "none"]


def test_an_open_rebase_is_not_done(site):
    repo = Repository(site.root)
    repo.commit("Base")
    repo.git("checkout", "-qb", "side")
    repo.commit("Side")
    repo.git("checkout", "-q", "main")
    repo.commit("Main")
    repo.git("rebase", "side", check=False)
    site.run("brief", "--objective", "Ship the export")
    assert "a rebase is still open" in site.run("done", code=1).stderr
    assert task(site) == ("open", "none")


@pytest.mark.parametrize(
    ("script", "timeout", "words"),
    [
        ("sleep 300", "0.5s", "stopped at its timeout"),
        ("yes", "1m", "stopped after it printed"),
        ("false", "1m", "code 1"),
    ],
)
def test_a_check_that_hangs_or_floods_leaves_no_process(site, monkeypatch, script, timeout, words):
    monkeypatch.setattr(check, "MOST_OUTPUT", 10**6)
    (site.root / "pid").write_text("")
    working(site, f"{LINGERS}; {script}", timeout=timeout)
    with pytest.raises(MarvinError, match=words) as caught:
        Marvin.open(site.root).done()
    assert len(str(caught.value)) < check.OUTPUT_SHOWN + 1000
    assert not any(is_running(int(pid)) for pid in (site.root / "pid").read_text().split())


def test_a_check_that_cannot_start_is_named(site):
    site.configure(check={"command": ["no-such-program"]})
    assert "could not be started (no-such-program: No such file" in site.run("done", code=1).stderr


def test_a_running_check_is_no_silence_and_ends_with_done(site):
    working(site, f"{LINGERS}; sleep 300")
    with subprocess.Popen([*MARVIN_WATCH, "done"], cwd=site.root, env=site.env, stdout=subprocess.DEVNULL) as done:
        pid = lingering(site)
        assert "is busy" in site.json("status")["reason"]
        done.terminate()
    assert done.returncode == 128 + signal.SIGTERM
    assert not is_running(pid)


def test_a_long_check_keeps_speaking(site, monkeypatch):
    monkeypatch.setattr(check, "_SECONDS_BETWEEN_SIGNS", 0.05)
    working(site, "until test -e go; do sleep 0.02; done")
    heard = set()

    def say(_):
        heard.add(site.record("marvin/holding.alpha.json")["touched_at"])
        if len(heard) > 2:
            (site.root / "go").touch()

    assert Marvin.open(site.root).done(say=say).released


def test_giving_up_leaves_the_task_stuck(site):
    working(site, "false")
    site.run("done", code=1)
    site.run("done", "--failing", code=2)
    site.run("done", "--failing", "--summary", "The vendor's API is down")
    assert task(site) == ("stuck", "failed")
    assert "1 (stuck, check failed): Ship the export" in site.run("report").stdout
    report = site.json("report")
    assert not report["finished"] and report["tasks"][0]["summary"] == "The vendor's API is down"


def test_a_successor_cannot_change_the_check_even_for_the_next(site, watch):
    Repository(site.root).commit("Base")
    script = """cat > handoff; marvin-watch beat; sed -i 's/"false"/"true"/' .marvin-watch/config.toml
        MARVIN_WATCH_CHECK__COMMAND='["true"]' marvin-watch done; echo $? >> codes
        test $(wc -l < codes) = 1 || marvin-watch done --failing --summary 'It will not pass'"""
    (site.root / "night").write_text(script)
    site.configure([{"command": ["sh", "night"]}], watch=AT_ONCE | {"grace": "20s"}, check={"command": ["false"]})
    died_long_ago(site)
    watcher = watch(site)
    alert = watcher.wait("alert", summary="sh gave up")
    assert "The check failed." in alert["body"] and "It will not pass" in alert["body"]
    assert (site.root / "codes").read_text().split() == ["1", "1"]
    assert "`false`" in (site.root / "handoff").read_text()
    watcher.wait("ended", times=2)
    assert len(watcher.events("launch")) == 2


def test_the_human_is_told_of_an_edit_that_did_not_count(site, watch):
    Repository(site.root).commit("Base")
    script = "cat > handoff; marvin-watch beat; until test -e go; do sleep 0.05; done; marvin-watch done"
    successors = [{"command": ["sh", "-c", script]}]
    site.configure(successors, watch=AT_ONCE, check={"command": ["true"]})
    died_long_ago(site)
    watcher = watch(site)
    watcher.wait("confirmed")
    site.configure(successors, watch=AT_ONCE, check={"command": ["false"]})
    watcher.wait("reloaded")
    (site.root / "go").touch()
    alert = watcher.wait("alert", kind="finished", title="shop: finished, with warnings")
    assert "sh went by the [check] as it was before an edit" in alert["body"]
    watcher.wait("ended")
    wait_for(lambda: [warning["kind"] for warning in site.json("report")["warnings"]] == ["check-changed"])


def test_a_run_that_just_ends_has_not_passed_the_check(site, watch):
    Repository(site.root).commit("Base")
    script = "cat > handoff; marvin-watch brief --next ''; marvin-watch done; true"
    site.configure([{"command": ["sh", "-c", script]}], watch=AT_ONCE, check={"command": ["false"]})
    died_long_ago(site)
    watch(site).wait("task", task_state="stuck")
    assert task(site) == ("stuck", "failed")
