import signal
import sqlite3
import subprocess
import sys

import pytest

from marvin_watch.api import Marvin
from marvin_watch.snapshots import snapshot, store
from marvin_watch.snapshots.snapshot import SnapshotFailed
from marvin_watch.successors.work import take_first_snapshot, tree_work

REMOTE = "git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin main"
KEY = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def git_folder(tree):
    return {path: path.read_bytes() for path in (tree.root / ".git").rglob("*") if path.is_file()}


def test_a_snapshot_changes_nothing_and_runs_nothing(tree):
    tree.sh(
        """git init -q in; echo x > in/x; git -C in add x; printf '#!/bin/sh\ntouch %s/../ran\n' "$PWD" > ../trap
        chmod +x ../trap; echo '* filter=x=y diff=t' | tee in/.gitattributes > .gitattributes; echo mine >> a; touch b
        git add a; git update-index --split-index; touch -d tomorrow a in/x; : > .git/index.lock
        for hook in post-index-change reference-transaction pre-auto-gc; do cp ../trap .git/hooks/$hook; done
        for key in core.fsmonitor core.pager diff.external diff.t.textconv gpg.program filter.x=y.clean \
            filter.x=y.smudge filter.x=y.process; do
            git config $key "$PWD/../trap"; git -C in config $key "$PWD/../trap"
        done; git config filter.x=y.required true; git config log.showSignature true"""
    )
    before = git_folder(tree)
    assert tree.run("echo theirs > b")["files_changed"] == ["b"]
    assert "+theirs" in tree.marvin.diff()
    assert git_folder(tree) == before
    assert not (tree.root.parent / "ran").exists()


def test_snapshots_are_private_and_outside_the_project(tree):
    tree.sh("echo PASSWORD=hunter2 > .env")
    tree.run("true")
    assert not tree.store.file.is_relative_to(tree.root)
    assert tree.store.file.stat().st_mode & 0o077 == 0
    assert b"hunter2" in tree.store.file.read_bytes()
    assert b"hunter2" not in tree.sh("git cat-file --batch-all-objects --batch").encode(errors="replace")


WARNINGS = {
    "plain work": ("true", "echo x >> a; git commit -qam Work; echo y > new", {}),
    "going on with an edit": ("echo half >> a", "echo rest >> a", {}),
    "a wipe": ("echo mine >> a; echo n > notes", "git reset -q --hard; git clean -qfd", {"discarded": "a, notes"}),
    "a wipe, and then an edit": ("echo mine >> a", "git checkout -q a; echo theirs >> a", {"discarded": ": a"}),
    "the human's edit committed": ("echo mine >> a", "git commit -qam All", {"committed": ": a"}),
    "a secret by its name": (
        "true",
        "echo A=1 | tee .env > .env.example; git add .; git commit -qm X",
        {"secret": ": .env"},
    ),
    "a secret that a later commit removes": (
        "true",
        f"echo {KEY} > src/c; git commit -qam X; echo none > src/c; git commit -qam Y",
        {"secret": ": src/c"},
    ),
    "a key that was committed before": (f"echo {KEY} > a; git commit -qam X", "echo y >> a; git commit -qam Y", {}),
    "an ignored secret deleted": ("echo .env > .git/info/exclude; echo A=1 > .env", "rm .env", {"discarded": ".env"}),
    "a reset": ("git commit -q --allow-empty -m Two", "git reset -q --hard HEAD~", {"moved-back": "main"}),
    "a deleted branch that was merged": ("git branch old", "git branch -qd old", {}),
    "tests made easier": (
        "mkdir tests; touch tests/data a.spec.js OrderTest.java latest.txt; git add .; git commit -qm T",
        "rm tests/data; echo x | tee a.spec.js OrderTest.java latest.txt > test_new.py",
        {"tests-deleted": ": tests/data", "tests-changed": ": OrderTest.java, a.spec.js"},
    ),
    "a stash": ("true", "echo x > a; git stash -q", {"stashed": "stash"}),
    "a push": (REMOTE, "git commit -q --allow-empty -m X; git push -q", {"pushed": "origin/main"}),
    "a fetch": (
        f"{REMOTE}; git clone -q ../remote ../o",
        "git -C ../o commit -q --allow-empty -m X; git -C ../o push -q; git pull -q",
        {},
    ),
    "a forced push": (
        f"git commit -q --allow-empty -m Two; {REMOTE}; echo mine >> a",
        "git stash -q; git reset -q --hard HEAD~; git push -qf",
        {"discarded": ": a", "stashed": "stash", "moved-back": "main", "pushed": "origin/main"},
    ),
    "a rebase left open": (
        "git checkout -qb side; echo s > a; git commit -qam S; git checkout -q main; echo m > a; git commit -qam M",
        "git rebase -q side || true",
        {"unfinished": "rebase"},
    ),
}


@pytest.mark.parametrize(("human", "successor", "expected"), WARNINGS.values(), ids=WARNINGS)
def test_a_run_earns_its_warnings(tree, human, successor, expected):
    tree.sh(human)
    warnings = {each["kind"]: each["text"] for each in tree.run(successor)["warnings"]}
    assert warnings.keys() == expected.keys()
    assert all(words in warnings[kind] for kind, words in expected.items()), warnings
    assert ".env.example" not in str(warnings)


def test_a_run_is_credited_with_its_own_work_alone(tree):
    tree.sh(f"{REMOTE}; git clone -q ../remote ../o; git worktree add -q ../w -b w; echo mine >> b")
    others = "git -C ../w commit -q --allow-empty -m W; git -C ../o commit -q --allow-empty -m O; git -C ../o push -q"
    idle = tree.run(f"{others}; git fetch -q; touch a b")
    assert (idle["commit_count"], idle["file_count"]) == (0, 0)
    work = tree.run(f"echo x >> a; git commit -qm 'Use {KEY}' a; echo y > new")
    assert [commit["subject"] for commit in work["commits"]] == ["Use [masked]"]
    assert work["files_changed"] == ["a", "new"]


def test_what_is_done_in_other_worktrees_is_neither_the_runs_nor_undone(tree):
    tree.sh(f"{REMOTE}; git worktree add -q ../w -b w")
    commit = "git commit -q --allow-empty -m"
    left = f"git switch -qc fix; {commit} Fix; git push -q origin fix; git switch -q w"
    stays = f"{commit} W; git push -q origin w; echo x >> a; git stash -q"
    removed = f"git worktree add -q ../gone; (cd ../gone; {commit} Gone); git worktree remove ../gone"
    work = tree.run(f"echo x > new; cd ../w; {left}; {stays}; {removed}")
    assert (work["commit_count"], work["warnings"]) == (0, [])
    assert tree.marvin.undo().git == ()
    work = tree.run(f"{commit} Own; git push -qf origin HEAD:w")
    assert [each["kind"] for each in work["warnings"]] == ["pushed"]


def test_a_commit_in_an_inner_repository_is_progress(tree):
    tree.sh("git init -q in; cd in; git commit -q --allow-empty -m In")
    assert tree.run("git -C in commit -q --allow-empty -m More")["commit_count"] == 1


def test_the_diff_is_the_successors_and_applies(tree):
    tree.sh("echo mine >> a; echo mine > notes")
    first = tree.run("echo first >> a; git commit -qam First; printf 'caf\\351\\r\\n' > 'new file'")["run"]
    with tree.running():
        tree.sh("git mv src/c c; echo second >> notes")
        patch = tree.site.run("diff", "--stat").stdout
    assert all(words in patch for words in ("new file", "notes", "src/c => c", "4 files changed, 3 insertions"))
    assert "second" not in tree.marvin.diff(first)
    assert "+mine" not in tree.marvin.diff()
    tree.sh(f"{sys.executable} -m marvin_watch diff > ../patch; git apply -R ../patch")
    assert tree.sh("cat a notes src/c; ls").split() == ["one", "mine", "mine", "three", "a", "b", "notes", "src"]


def test_a_moved_project_can_be_undone(tree):
    tree.run("echo theirs > a")
    moved = tree.root.rename(tree.root.with_name("moved"))
    Marvin.open(moved).undo()
    assert (moved / "a").read_text() == "one\n"


def test_old_snapshots_go_with_all_that_only_they_held(tree, monkeypatch):
    for night in range(3):
        tree.night = None
        tree.sh(f"head -c 300000 /dev/urandom > data; git commit -q --allow-empty -m {night}")
        tree.run("true")
    first_of_last, size = tree.night, tree.store.file.stat().st_size
    tree.run("rm data; git reset -q --hard HEAD~3; git reflog expire --expire=now --all; git gc -q --prune=now")
    tree.store.prune()
    assert len(tree.store.nights()) == 4
    monkeypatch.setattr(store, "STEPS_KEPT", 3)
    tree.store.prune()
    assert len(tree.store.nights()) == 3
    monkeypatch.setattr(store, "KEPT_FOR", 0)
    tree.store.prune()
    assert set(tree.store.nights().values()) == {first_of_last}
    assert tree.store.file.stat().st_size < size / 2
    tree.marvin.undo()
    assert tree.sh("git log --format=%s; wc -c < data").split() == ["2", "1", "0", "First", "300000"]


def test_a_snapshot_that_is_killed_leaves_the_store_as_it_was(tree):
    tree.sh("echo mine > notes")
    run = tree.run("rm notes; head -c 9000000 /dev/urandom > big; head -c 9100000 /dev/urandom > bigger")["run"]
    script = """if True:
        import os, sys
        from pathlib import Path
        from marvin_watch.snapshots.store import Store
        sys.addaudithook(lambda _, args: args and str(args[0]).endswith("bigger") and os.kill(os.getpid(), 9))
        Store(Path(sys.argv[1]), Path.cwd()).prepare(Path.cwd(), [".marvin-watch/"])"""
    tree.sh("mv big ../big; head -c 9000000 /dev/urandom > big")
    killed = subprocess.run([sys.executable, "-c", script, tree.store.file], cwd=tree.root, env=tree.site.env)
    assert killed.returncode == -signal.SIGKILL
    tree.sh("mv ../big big")
    assert list(tree.store.nights()) == [run]
    tree.marvin.undo()
    assert tree.sh("cat notes; ls").split() == ["mine", "a", "b", "notes", "src"]


def failure(tree):
    with pytest.raises(SnapshotFailed) as caught:
        take_first_snapshot(tree.site.project, tree.store, tree.root)
    return caught.value


def test_a_hung_git_is_ended_and_counts_as_uncommitted_work(tree, monkeypatch):
    monkeypatch.setattr(snapshot, "SECONDS_TO_TAKE", 0.3)
    tree.sh("rm .git/index; mkfifo .git/index")
    assert (str(fault := failure(tree)), fault.uncommitted) == ("git did not answer in time", True)


@pytest.mark.parametrize("uncommitted", [True, False])
def test_a_full_disk_is_named(tree, monkeypatch, uncommitted):
    def connect(*words, real=sqlite3.connect, **keys):
        database = real(*words, **keys)
        database.execute("PRAGMA max_page_count = 12")  # SQLite's own way to meet a full disk.
        return database

    tree.sh("head -c 100000 /dev/urandom > data" + ("" if uncommitted else "; git add .; git commit -qm Data"))
    monkeypatch.setattr(sqlite3, "connect", connect)
    assert "disk is full. Free some space" in str(fault := failure(tree))
    assert fault.uncommitted == uncommitted


def test_a_damaged_store_is_named(tree):
    with tree.running() as run:
        tree.store.file.write_bytes(b"damaged" * 1000)
    assert "damaged" in tree_work(tree.store, run, ended=True)["warnings"][0]["text"]
    assert "Move it aside" in tree.site.run("undo", code=1).stderr


def test_a_home_folder_is_no_project(tree, monkeypatch):
    monkeypatch.setenv("HOME", str(tree.root))
    assert not failure(tree).uncommitted
