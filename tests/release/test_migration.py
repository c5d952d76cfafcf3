"""From the layout of the earlier releases to today's, with their own files and their own code."""

import os
import shlex
import signal
import subprocess
import sys
import time
import tomllib
from itertools import count

import pytest

from marvin_watch.base.death import Cause
from marvin_watch.hooks.witness import follow_holder
from marvin_watch.memory.terms import load_terms
from marvin_watch.project.config_text import with_secrets_apart
from marvin_watch.project.home import TABLE, Home
from marvin_watch.project.locate import open_project
from marvin_watch.project.settings import load_settings
from marvin_watch.project.trust import read_membership
from marvin_watch.state import database
from marvin_watch.successors.runs import Runs
from tests.hooks.sessions import Session, lease
from tests.support import release
from tests.support.repository import Repository
from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE, end_runs, is_running, starts, successor

URL = "json://127.0.0.1:8099/phone"
OPEN = {row.name.partition("/")[0] for row in TABLE if row.open}
each_release = pytest.mark.parametrize("commit", release.COMMITS.values(), ids=release.COMMITS)


def files_below(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def assert_nothing_private_is_left(site, *texts):
    assert {path.name for path in site.home.iterdir()} <= OPEN
    assert [path.name for path in site.project.home.inbox.iterdir()] == ["term.json"]
    key = next(site.project.home.keys.glob("*.key")).read_text()
    left = b"".join(files_below(site.home).values()).decode()
    assert [text for text in (key, *texts) if text in left] == []


@each_release
def test_every_file_arrives_and_none_stays(commit, tmp_path):
    site = release.stored_project(tmp_path / "shop", commit)
    before = files_below(site.home)
    home = site.project.home
    converted = ("passes/", "config.", "inbox/sessions.json", "human/successors.json", "human/speakers.json")
    arrived = {*files_below(home.state).values(), *files_below(site.home).values()}
    assert [name for name in before if before[name] not in arrived and not name.startswith(converted)] == []
    assert_nothing_private_is_left(site, URL)
    assert [url.get_secret_value() for url in load_settings(home).alerts.urls] == [URL]
    assert database.load(home.database).outbox.items[0].notification.kind == "gone" and len(Runs(home).names()) == 3
    assert {name: pin.trusted for name, pin in read_membership(site.project).pins.items()} == {
        "laptop": True,
        "server": True,
        "guest": False,
    }


def test_the_sessions_and_the_successors_become_terms(tmp_path):
    terms = load_terms(release.stored_project(tmp_path / "shop", release.COMMITS["0.2.0"]).project.home)
    assert [term.launch and term.launch.successor for term in terms] == ["mute", "broken", "spent", None]
    assert "usage limit" in terms[2].launch.how and terms[2].agent.folder == "/srv/shop"
    assert (terms.bound.agent.session, terms.bound.ending.death.cause) == ("session-1", Cause.USAGE_LIMIT)


def test_a_session_that_is_at_work_stays_bound_and_its_kill_is_seen(tmp_path):
    program = release.unpack(tmp_path / "release", release.COMMITS["0.2.0"]) or pytest.skip("It is not in this clone.")
    site = Site(tmp_path / "shop", init=False)
    subprocess.run([program, "init", "--agent", "alpha"], cwd=site.root, env=site.env, check=True)
    agent, older = Session(site, "claude", {"MARVIN_WATCH_WATCH__QUIET_AFTER": "0.3s"}), shlex.quote(str(program))
    try:
        agent.run(f"{older} take", through=f"{older} hook")
        assert (site.home / "inbox/sessions.json").exists()
        taken = site.record("marvin/holding.alpha.json")["touched_at"]
        agent.run("true")
        assert agent.is_bound and site.record("marvin/holding.alpha.json")["touched_at"] != taken
    finally:
        agent.kill()
    follow_holder(site.project, time.time_ns())
    assert lease(site).death.cause is Cause.CRASHED


def test_trust_that_a_successor_wrote_is_not_carried_over(tmp_path):
    site = release.stored_project(tmp_path / "shop", release.COMMITS["0.2.0"])
    pins = site.home / "inbox/pins.json"
    pins.write_text(pins.read_text().replace("false", "true"))
    assert read_membership(site.project).keyring.trusted == {"laptop", "server"}


def killed_at(step, root):
    """Opens the project in a child that is killed just before its change number `step`. False if it has fewer."""
    if not (child := os.fork()):
        changes = count()

        def hear(event, _):
            if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir") and next(changes) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            os.fsync = lambda _: None  # No power is cut here, and it is most of the time.
            sys.addaudithook(hear)
            open_project(root)
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def outcome(site):
    home = site.project.home
    files = files_below(home.state) | {f"open/{name}": text for name, text in files_below(site.home).items()}
    return {name: text for name, text in files.items() if not name.endswith(("owner.json", "state.json", ".tmp"))}


def test_a_kill_at_any_step_changes_nothing_in_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    commit = release.COMMITS["0.2.0"]
    undisturbed = outcome(release.stored_project(tmp_path / "calm/shop", commit))
    for step in count():
        site = release.stored_project(tmp_path / str(step) / "shop", commit)
        if not killed_at(step, site.root):
            break
        assert outcome(site) == undisturbed, step
        assert not list(site.home.rglob("*.tmp")), step
    assert step > 50


@each_release
def test_it_waits_for_the_older_watcher_and_takes_over_its_successor_and_its_alert(commit, tmp_path, watch, phone):
    program = release.unpack(tmp_path / "release", commit) or pytest.skip(f"Commit {commit} is not in this clone.")
    site = Site(tmp_path / "shop", init=False)
    repository = Repository(site.root)
    subprocess.run([program, "init", "--agent", "alpha"], cwd=site.root, env=site.env, check=True)
    site.configure([successor("works")], watch=AT_ONCE, alerts={"urls": [phone.url]})
    phone.status = 500
    older = watch(site, program=[program])
    site.run("brief", "--objective", "Ship the export", "--next", "Go on")
    site.run("release", "--note", "crashed")
    older.wait("confirmed")  # The successor's own `brief` is today's too.
    wait_for(lambda: site.json("status")["undelivered_alerts"])
    assert "already running" in site.run("watch", code=1).stderr
    site.run("queue", "Write the docs")
    assert Home(site.home).is_old and (site.home / "keys/alpha.key").exists()

    older.stop()
    phone.status = 200
    watcher = watch(site)
    phone.wait("is gone")
    assert "Write the docs" in site.run("queue").stdout
    (start,) = starts(site)
    assert is_running(start["pid"]) and not (site.home / "keys").exists()
    site.run("beat", MARVIN_WATCH_TERM=start["env"]["MARVIN_WATCH_TERM"])

    site.run("pause")
    (site.root / "exit-with").write_text("7")
    assert watcher.wait("ended")["exit_code"] == 7
    wait_for(lambda: not Home(site.home).owner.left_runs, "the run's files to follow")
    runs = Runs(site.project.home)
    assert [runs.folder(name).exit().code for name in runs.names()] == [7]
    assert_nothing_private_is_left(site, phone.url)
    repository.write(".gitignore", "*\n!*/\n!.gitignore\n")
    repository.git("add", "-A")


@pytest.mark.parametrize("way", ["hook", "run", "queue"])
def test_the_older_watcher_in_the_background_is_replaced_once_there_is_work(way, tmp_path):
    program = release.unpack(tmp_path / "release", release.COMMITS["0.2.0"]) or pytest.skip("It is not in this clone.")
    site = Site(tmp_path / "shop", init=False)
    subprocess.run([program, "init", "--agent", "alpha"], cwd=site.root, env=site.env, check=True)
    site.configure([successor("finishes")], watch=AT_ONCE)
    subprocess.run([program, "run", "--watch", "--", "true"], cwd=site.root, env=site.env, check=True)
    try:
        assert site.json("status")["next_step"].startswith("Restart the watcher")
        if way == "hook":
            agent = Session(site, "claude", {})
            agent.hook("UserPromptSubmit", prompt="Ship the export")
            agent.kill()
        elif way == "run":
            site.run("run", "--", "sh", "-c", "marvin-watch brief --next 'Ship the export'; exit 7", code=7)
        else:
            site.run("queue", "Ship the export")
        assert "Ship the export" in wait_for(lambda: starts(site))[0]["handoff"]
        assert not Home(site.home).is_old
    finally:
        site.run("watch", "--stop")
        end_runs(site)


def test_files_of_the_old_layout_count_for_nothing_afterwards(site):
    (site.home / "inbox/control.json").write_text('{"version": 1}')
    site.project.home.link.unlink()
    site.run("beat")
    assert not site.project.home.control.exists()


def test_a_container_without_the_mount_does_not_take_the_keys(tmp_path):
    site = release.stored_project(tmp_path / "shop")
    assert "mount it" in site.run("watch", code=1, MARVIN_WATCH_STATE=str(tmp_path / "mount")).stderr
    assert (site.home / "keys/laptop.key").exists()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff# Mine\r\n[alerts]\r\nurls = [\r\n  'a://hush',  # The phone\r\n]\r\nremind_every = '2h'\r\n",
        "# Mine\nalerts.urls = ['a://hush']\nlease.arbiter = 'etcd://me:hush@a'\nalerts.remind_every = '2h'",
        "# Mine\nalerts = {remind_every = '2h', urls = ['a://hush'], ping_url = 'https://hush'}\n",
    ],
)
def test_the_secrets_leave_a_config_of_any_layout(text):
    config, secrets = with_secrets_apart(text.encode(), b"")
    assert b"hush" not in config and b"# Mine" in config
    assert tomllib.loads(config.decode("utf-8-sig"))["alerts"] == {"remind_every": "2h"}
    assert tomllib.loads(secrets.decode())["alerts"]["urls"] == ["a://hush"]
