"""Several agents in one repository, with the real git, hooks and watcher."""

import copy
import json
import os
import shlex
import shutil
import subprocess
import time

import psutil
import pytest

from marvin_watch import Marvin
from marvin_watch.base.times import DAY
from marvin_watch.memory.terms import load_terms
from marvin_watch.project.worktrees import delete_forgotten
from tests.hooks.sessions import Session
from tests.support.repository import Repository
from tests.support.site import MARVIN_WATCH, Site, wait_for
from tests.support.watcher import AT_ONCE, is_running, starts, successor

FINISHER = {"command": ["sh", "-c", '"$@" && marvin-watch done', "sh", *successor("finishes")["command"]]}


def add_worktree(site, path):
    """A site for a new linked worktree, in which nothing is set up."""
    tree = copy.copy(site)
    tree.root = (site.root / path).resolve()
    tree.home = tree.root / ".marvin-watch"
    site.repository.git("worktree", "add", "-q", str(tree.root))
    return tree


def in_git(site):
    site.repository = Repository(site.root)
    site.repository.commit("Begin")
    return site


@pytest.fixture
def site(site):
    return in_git(site)


@pytest.fixture
def session():
    started = []

    def start(site, **env):
        started.append(Session(site, "claude", env))
        started[-1].hook("SessionStart")
        return started[-1]

    yield start
    for each in started:
        each.kill()


def die_in(tree, objective):
    tree.run("run", "--", "sh", "-c", f"marvin-watch brief --objective {objective} --next Go; exit 1", code=1)


def test_each_has_its_own_lease_and_handoff_and_git_sees_nothing(site):
    trees = [site, add_worktree(site, "../beside"), add_worktree(site, ".claude/worktrees/inside")]
    held = [Marvin.open(tree.root).holding() for tree in trees[:2]]
    with held[0], held[1]:
        die_in(trees[2], "Third")
    for number, tree in enumerate(trees[:2]):
        tree.run("brief", "--objective", f"Task{number}")
    for tree, own in zip(trees, ("Task0", "Task1", "Third"), strict=True):
        handoff = tree.run("resume").stdout
        assert [word for word in ("Task0", "Task1", "Third") if word in handoff] == [own]
    assert [tree.json("status")["project"] for tree in trees] == ["shop", "shop/beside", "shop/inside"]
    assert not site.repository.git("-C", str(trees[1].root), "status", "--porcelain")


def test_one_watcher_starts_each_successor_in_its_own_tree_with_its_own_undo(site, watch):
    site.configure([FINISHER], watch=AT_ONCE)
    before = add_worktree(site, "../before")
    before.run("take")
    before.run("done")
    watcher = watch(before)
    after = add_worktree(site, "../after")
    for tree in (before, after):
        die_in(tree, f"Task-{tree.root.name}")
    for tree in (before, after):
        watcher.wait("ended", project=f"shop/{tree.root.name}")
        (start,) = starts(tree)
        assert f"Task-{tree.root.name}" in start["handoff"]
        assert tree.run("diff", "--stat").stdout.count("create mode") == 1
    assert "shop/after: The work is finished" in site.run("report").stdout
    assert "shop/after" not in before.run("report").stdout
    before.run("undo", "--yes")
    assert (len(starts(before)), len(starts(after)), len(starts(site))) == (0, 1, 0)
    assert "already running" in after.run("watch", code=1).stderr


def test_the_commands_that_a_report_suggests_act_on_the_worktree_that_it_is_about(site, watch):
    site.configure([{"command": ["sh", "-c", "rm notes; marvin-watch done"]}], watch=AT_ONCE)
    tree = add_worktree(site, "../my trees/beside")
    (tree.root / "notes").write_text("Mine")
    watcher = watch(site)
    die_in(tree, "Tidy up")
    watcher.wait("ended")
    assert "`marvin-watch undo`" in tree.run("report").stdout
    said = site.run("report").stdout
    site.run(*shlex.split(said.rpartition("  Log  ")[2])[1:])
    site.run(*shlex.split(said.partition("` takes them back")[0].rpartition("`")[2])[1:], "--yes")
    assert (tree.root / "notes").read_text() == "Mine"


def test_a_session_stays_with_the_worktree_in_which_it_began(site, session):
    tree, other = add_worktree(site, ".claude/worktrees/a"), add_worktree(site, "../b")
    agent = session(tree, CLAUDE_PROJECT_DIR=str(site.root))  # As under `claude --worktree`.
    for folder in (other.root, site.root):
        agent.hook("UserPromptSubmit", cwd=str(folder))
        agent.run("marvin-watch take", cwd=str(folder))
    assert [bool(load_terms(each.project.home).of_session(agent.id)) for each in (tree, other, site)] == [1, 0, 0]


def test_a_shared_project_keeps_one_lease_and_the_successor_starts_where_the_session_began(tmp_path, watch):
    site = in_git(Site(tmp_path / "shared", channel=tmp_path / "channel"))
    site.configure([FINISHER], watch=AT_ONCE)
    tree = add_worktree(site, "../feature")
    with Marvin.open(site.root).holding():
        tree.run("run", "--", "true", code=3)
    die_in(tree, "Feature")
    watch(site).wait("ended")
    assert (len(starts(tree)), len(starts(site))) == (1, 0) and not tree.home.exists()


def test_a_removed_worktree_is_forgotten_quietly_and_its_name_inherits_nothing(site, watch):
    site.configure([successor("works")], watch=AT_ONCE)
    tree, watcher = add_worktree(site, "../feature"), watch(site)
    die_in(tree, "Former")
    pid = wait_for(lambda: starts(tree))[0]["pid"]
    former = tree.project.home
    # Git gives up on a folder that is being written in, so the successor's brief and the watcher's record come first.
    watcher.wait("confirmed")
    wait_for(lambda: not psutil.Process(pid).children())
    beacon = former.channel / "marvin/watch/watcher.alpha.json"
    wait_for(lambda: json.loads(beacon.read_bytes())["incidents"] == [])
    site.repository.git("worktree", "remove", "--force", str(tree.root))
    wait_for(lambda: not is_running(pid))
    assert not tree.root.exists() and not watcher.events("alert", kind="fault")
    tree = add_worktree(site, "../feature")
    assert "Former" not in tree.run("resume").stdout
    watcher.wait("ready", project="shop/feature", times=2)
    delete_forgotten(site.project.home, time.time_ns())
    assert former.snapshots.exists()
    delete_forgotten(site.project.home, time.time_ns() + 31 * DAY)
    assert not former.snapshots.exists() and tree.project.home.term_inbox.exists()


def test_its_memory_comes_back_after_git_clean(site):
    tree = add_worktree(site, "../feature")
    tree.run("brief", "--objective", "Kept")
    site.repository.git("-C", str(tree.root), "clean", "-fdx")
    assert not tree.home.exists() and "Kept" in tree.run("resume").stdout


def test_commands_work_from_a_sandbox_that_may_write_only_the_worktree(site):
    tree = add_worktree(site, "../feature")
    sandbox = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--bind", str(tree.root), str(tree.root)]
    if not shutil.which("bwrap") or subprocess.run([*sandbox, "true"], capture_output=True).returncode:
        pytest.skip("bubblewrap does not work here")
    for words in (["brief", "--objective", "Confined"], ["beat"], ["done"]):
        env = tree.env | {"PATH": os.environ["PATH"]}
        done = subprocess.run([*sandbox, *MARVIN_WATCH, *words], cwd=tree.root, env=env, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
    assert [each.json("status")["state"] for each in (tree, site)] == ["released", "vacant"]
