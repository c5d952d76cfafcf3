"""Each case is what the human left, and what a successor then did. One undo must bring the first back exactly."""

import os
import signal
import subprocess
import sys
import time

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.memory.task_store import changing_tasks, load_tasks
from marvin_watch.memory.tasks import Origin, TaskState
from marvin_watch.snapshots import snapshot
from marvin_watch.system.files import locked

WIPE = "git reset -q --hard; git clean -qfd"
FORGET = "git reflog expire --expire=now --all; git gc -q --prune=now"
MESSY = "echo mine >> a; echo new > notes; echo staged > b; git add b; echo more >> b; rm src/c"
INNER = "git init -q in; (cd in; echo x > x; echo y > y; git add .; git commit -qm In; echo edit >> x; echo u > u)"
SUBMODULE = (
    "git init -q ../lib; (cd ../lib; echo x > x; echo y > y; git add .; git commit -qm Lib); "
    "git submodule -q add ../lib lib; git commit -qm Sub; echo edit >> lib/x; echo u > lib/u"
)
DIVERGE = "git checkout -qb side; echo side > a; git commit -qam S; git checkout -q main; echo m > a; git commit -qam M"
CASES = {
    "a wiped tree": (MESSY, WIPE),
    "everything committed": (MESSY, "git add -A; git commit -qm All; echo late > late"),
    "stashed": (MESSY, "git stash -qu"),
    "an untracked secret keeps its mode": ("echo KEY=1 > .env; chmod 600 .env", WIPE),
    "a tracked file keeps its mode": ("chmod 600 a", "echo theirs > a"),
    "the execute bit": ("echo x > run; chmod 755 run", "chmod 644 run; chmod 755 a"),
    "links": ("ln -s a link; ln -s /nowhere dangling", "rm link dangling; echo x > link; rm b; ln -s a b"),
    "an edit of equal size in the second of the last add": ("echo aaa > a; git add a; echo bbb > a", WIPE),
    "line ends": (
        "git config core.safecrlf true; echo '* text=auto' > .gitattributes; printf 'x\\r\\ny\\n' > mixed",
        "git config core.safecrlf false; git add -A; git commit -qm All; rm mixed; git checkout -q .",
    ),
    "a clean file that is checked out with CRLF": (
        "echo '* text eol=crlf' > .gitattributes; git add .; git commit -qm Eol; rm a; git checkout -q a",
        "echo theirs > a; git commit -qam Theirs",
    ),
    "line ends that the run changes": (
        "echo '*.txt text' > .gitattributes; git add .; git commit -qm Rules",
        "echo '* text eol=crlf' > .gitattributes; echo theirs > a; git commit -qam Theirs",
    ),
    "a branch that the run works on and leaves": (
        DIVERGE,
        "git switch -q side; git commit --amend -qm X; git switch -q -",
    ),
    "a clean file behind a filter": (
        "git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'; "
        "echo 'big filter=rot' > .gitattributes; echo x > big; touch -d 2020-01-01 big; git add .; git commit -qm F",
        "git rm -q big; git commit -qm Gone",
    ),
    "assume-unchanged": ("git update-index --assume-unchanged a; echo mine >> a", "echo theirs > a"),
    "skip-worktree": ("git update-index --skip-worktree a; echo mine >> a", "rm a"),
    "a sparse checkout": ("git sparse-checkout set other; echo mine >> a", WIPE),
    "an ignored file that was added by force": (
        "echo gen > .gitignore; echo x > gen; git add -f gen .gitignore; git commit -qm Gen; echo mine >> gen",
        WIPE,
    ),
    "an ignored file that the run stops ignoring": (
        "echo .env > .gitignore; echo KEY=1 > .env",
        "rm .gitignore; git add -A; git commit -qm All",
    ),
    "an untracked file that the run ignores and edits": (
        "echo mine > notes",
        "echo notes > .gitignore; echo x > notes",
    ),
    "ignored files that are cleaned away or overwritten": (
        "printf '.env\\n*.db\\n' > .gitignore; echo KEY=1 > .env; echo rows > src/dev.db",
        "git clean -qfdX src; echo KEY= > .env",
    ),
    "intent to add": ("echo mine > new; git add -N new", "git reset -q; rm new"),
    "a file that only the index holds": ("echo mine > new; git add new; rm new", f"{WIPE}; {FORGET}"),
    "a file that was taken out of the index": ("git rm -q --cached a", WIPE),
    "odd names": (
        "for n in '*' ':(top)x' '-rf' 'a b' 'line\nbreak' '\"q\"' \"$(printf 'caf\\351')\"; do echo 1 > \"./$n\"; done",
        "git add -A; git commit -qm Odd; git reset -q --hard HEAD~",
    ),
    "a file becomes a folder": ("echo mine > x", "rm x a; mkdir -p x/y a; echo 1 > x/y/z; echo 1 > a/b"),
    "a folder becomes a file": ("echo mine > src/d", "rm -r src; echo 1 > src"),
    "a folder becomes a link": (
        "echo mine >> src/c; mkdir ../out; echo outside > ../out/c",
        "rm -r src; ln -s ../out src",
    ),
    "commits that git has forgotten": ("echo mine > a; git commit -qam Mine", f"git reset -q --hard HEAD~; {FORGET}"),
    "a deleted branch": (DIVERGE, f"git branch -qD side; {FORGET}"),
    "a new branch": (
        MESSY,
        "git checkout -qb x/y; git add -A; git commit -qm All; git branch -qD main; git branch main/z",
    ),
    "a detached HEAD": (
        "git checkout -q --detach; echo mine > a; git commit -qam Mine",
        f"git checkout -q main; {FORGET}",
    ),
    "a merge left open": (DIVERGE, "git merge -q side || true"),
    "a rebase left open": (DIVERGE, "git rebase -q side || true"),
    "a cherry-pick left open": (DIVERGE, "git cherry-pick side || true"),
    "a bisect left open": (f"{DIVERGE}; git commit -q --allow-empty -m E", "git bisect start HEAD HEAD~2"),
    "a conflict that was half resolved": (f"{DIVERGE}; git merge -q side || true; echo half >> a", WIPE),
    "no commit yet": ("rm -rf .git; git init -q; git add a", "git add -A; git commit -qm All; echo x > a"),
    "SHA-256": (f"rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm 1; {MESSY}", WIPE),
    "a split index": (f"git update-index --split-index; {MESSY}", WIPE),
    "a submodule": (SUBMODULE, f"cd lib; {WIPE}; echo z > y; git commit -qam Z; cd ..; git commit -qam Bump"),
    "a submodule that is deleted": (SUBMODULE, "rm -rf lib"),
    "an inner repository": (INNER, f"cd in; {WIPE}"),
    "an inner repository that is deleted": (INNER, "git clean -qffd"),
    "an inner repository with no commit": ("git init -q in; echo mine > in/x; echo mine >> a", f"{WIPE}; rm in/x"),
    "a deleted .git": (MESSY, "rm -rf .git; echo theirs > a"),
}


@pytest.mark.parametrize(("human", "successor"), CASES.values(), ids=CASES)
def test_an_undo_brings_back_what_was_there(tree, human, successor):
    tree.sh(human)
    before = tree.state()
    tree.run(successor)
    assert tree.marvin.undo().name
    assert tree.state() == before
    assert not {"MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "BISECT_LOG"} & set(os.listdir(tree.root / ".git"))


def test_an_undo_keeps_the_commits_and_can_be_undone(tree):
    tree.sh(MESSY)
    evening = tree.state()
    tree.run("git add -A; git commit -qm One")
    second = tree.run("echo x > new; git add new; git commit -qm Two; echo half >> a")["run"]
    morning = tree.state()
    undone = tree.marvin.undo()
    assert tree.state() == evening
    assert tree.sh(f"{FORGET}; git log --format=%s --glob={undone.kept}").split() == ["Two", "One", "First"]
    tree.marvin.undo()
    assert tree.state() == morning
    tree.marvin.undo()
    assert tree.state() == evening
    tree.marvin.undo()
    tree.marvin.undo(second)
    assert tree.sh("git log --format=%s; git status --short").split() == ["One", "First"]


def finish(tree, text, script=None):
    """A task that a successor finishes with that script or, with none, the human's own session."""
    fields = {"runs": (tree.run(script)["run"],), "check": "passed"} if script else {"session": "own"}
    with changing_tasks(tree.site.project, now := time.time_ns()) as change:
        tasks = change.tasks.with_opened(text, Origin.PROMPT, now)
        task = tasks.current.to(TaskState.FINISHED, now)
        change.tasks = tasks.with_changed(task._replace(summary=f"Did {text}", is_done=True, **fields))


@pytest.mark.parametrize("agent_in_charge", [False, True])
def test_each_task_whose_work_is_undone_is_parked_until_the_undo_is_taken_back(tree, agent_in_charge):
    finish(tree, "Monday's", "echo x > monday")
    tree.night = None
    finish(tree, "First", "echo x > first")
    finish(tree, "Second", "echo x > second")
    finish(tree, "What happened?")
    if agent_in_charge:
        tree.site.run("take")
    morning = tree.marvin.report().tasks

    def states():
        return [task.state for task in tree.marvin.report().tasks]

    tree.marvin.undo(morning[2].runs[0])
    assert states() == ["finished", "finished", "parked", "finished"]
    tree.marvin.undo()
    assert tree.marvin.report().tasks == morning and not tree.marvin.report().undone
    assert agent_in_charge or tree.marvin.report().outcome == "You took the undo back."
    tree.marvin.undo(morning[1].runs[0])
    assert states() == ["finished", "parked", "parked", "finished"]
    assert [(task.summary, task.check) for task in tree.marvin.report().tasks[1:3]] == [(None, "none")] * 2
    assert load_tasks(tree.site.project.home).next_for_hand_over().text == "First"


def test_the_humans_edit_during_a_run_is_warned_of_and_can_be_had_back(tree):
    tree.sh("echo .env > .gitignore; echo KEY=1 > .env")
    tree.run("echo theirs > a; echo mine >> b; echo mine > notes.md; echo KEY=2 > .env")
    morning = tree.state()
    assert "What you changed here yourself" in tree.site.run("undo", code=2).stdout
    tree.marvin.undo()
    assert not tree.marvin.undo().remarks and tree.state() == morning
    tree.marvin.undo()
    tree.sh("marvin-watch diff undo | git apply --reverse --include=notes.md")
    assert tree.sh("cat a notes.md").split() == ["one", "mine"]


def test_the_handoff_says_that_the_human_took_the_runs_back(tree):
    tree.run("echo x > new")
    for is_undone in (True, False, True):
        tree.marvin.undo()
        assert ("## The human took the last runs back" in tree.site.run("resume").stdout) == is_undone
    tree.site.run("take")
    assert "## The human took the last runs back" in tree.site.run("resume").stdout


def test_only_the_runs_since_the_human_had_the_work_are_undone(tree):
    tree.run("echo monday > a")
    tree.night = None
    tree.run("echo tuesday > b")
    assert "monday" not in tree.marvin.diff()
    assert tree.marvin.undo().restored == ("b",)


def test_without_its_repository_the_uncommitted_work_still_comes_back(tree):
    tree.sh(f"git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main; {MESSY}")
    before = tree.files()
    assert "deleted .git" in str(tree.run("rm -rf .git a notes")["warnings"])
    assert ".git" in tree.marvin.undo().remarks[0]
    assert tree.files() == before


def test_a_dropped_stash_comes_back(tree):
    tree.sh("echo mine > a; git stash -q -m Mine")
    tree.run(f"git stash clear; {FORGET}")
    tree.marvin.undo()
    assert tree.sh("git stash pop -q; cat a") == "mine\n"


LATER = {
    "an edit": ("echo theirs > a", "echo later >> a", "a"),
    "an edit of the run's new file": ("echo theirs > new", "echo later >> new", "new"),
    "an ignored file in the place of a deleted one": ("rm a", "echo a > .gitignore; git rm -q a; echo later > a", "a"),
    "an ignored file in a folder that stands in the way": ("rm a; mkdir a", "echo o > .gitignore; echo 1 > a/o", "a/o"),
    "an ignored link in the place of a folder": ("rm -r src", "echo src > .gitignore; ln -s .. src", "src"),
    "a commit on the run's": ("git commit -q --allow-empty -m A", "git commit -q --allow-empty -m B", "branch main"),
    "a commit of the run's edit": ("echo theirs > a", "git commit -qam Later", "a"),
    "a merge": (f"{DIVERGE}; echo x > b", "git merge -q side || true", "merge that is open"),
}


@pytest.mark.parametrize(("successor", "human", "named"), LATER.values(), ids=LATER)
def test_what_changed_after_the_run_is_not_overwritten(tree, successor, human, named):
    tree.run(successor)
    tree.sh(human)
    before = tree.state()
    assert named in tree.site.run("undo", "--yes", code=1).stderr.partition("would be lost:")[2].splitlines()[0]
    assert tree.state() == before


def test_the_humans_edit_between_two_runs_is_not_overwritten(tree):
    tree.run("echo first >> a")
    tree.sh("echo mine >> a")
    second = tree.run("echo second >> a")["run"]
    assert f"undo {second}" in tree.site.run("undo", "--yes", code=1).stderr
    tree.site.run("undo", second, "--yes")
    assert tree.sh("cat a") == "one\nfirst\nmine\n"


def test_what_git_ignores_is_no_work_and_no_conflict(tree):
    tree.sh("echo '*.log' > .git/info/exclude; echo 1 | tee server.log > old.log")
    work = tree.run("echo 2 >> server.log; rm old.log; echo theirs > a")
    assert (work["files_changed"], work["warnings"]) == (["a"], [])
    tree.sh("echo 3 | tee -a server.log > old.log")
    assert tree.marvin.undo().restored == ("a",)


def test_other_work_stays(tree):
    tree.sh("git worktree add -q ../other -b other; git worktree add -q inside -b inside")
    tree.run("echo theirs > a; git clone -q . clone; echo x > inside/a; git -C ../other commit -q --allow-empty -m O")
    tree.sh("echo later > b; git add a")
    undone = tree.marvin.undo()
    assert (undone.restored, undone.deleted) == (("a",), ())
    assert "clone/" in undone.remarks[0]
    assert tree.sh("cat a b inside/a; git log -1 --format=%s other; git diff --cached").split() == [
        "one",
        "later",
        "x",
        "O",
    ]


def test_what_is_past_a_limit_is_named_and_never_touched(tree, monkeypatch):
    monkeypatch.setattr(snapshot, "LARGEST_FILE", 1000)
    monkeypatch.setattr(snapshot, "MOST_FILES", 5)
    tree.sh("seq 1000 > big; seq 100 > mine")
    work = tree.run("echo small > big; seq 99 > mine; for n in 1 2 3 4 5 6; do : > $n; done")
    assert [(each["kind"], "big" in each["text"]) for each in work["warnings"]][-2:] == [
        ("left-out", True),
        ("discarded", True),
    ]
    monkeypatch.setattr(snapshot, "MOST_FILES", 50)
    assert "big" in tree.marvin.undo().remarks[0]
    assert tree.sh("cat big; wc -l < mine").split() == ["small", "100"]


def test_it_asks_first(tree):
    tree.run("echo theirs > a; echo x > new; git add .; git commit -qm Theirs")
    before = tree.state()
    refused = tree.site.run("undo", code=2)
    assert "--yes" in refused.stderr
    assert all(words in refused.stdout for words in ("restore a", "delete new", "move the branch main"))
    assert not tree.marvin.undo(confirm=lambda undo: False).name
    assert tree.state() == before


def test_an_edit_while_it_asks_is_not_overwritten(tree):
    tree.run("echo theirs > a")
    with pytest.raises(MarvinError, match="changed after the run"):
        tree.marvin.undo(confirm=lambda undo: tree.sh("echo later > a; echo yes"))
    assert tree.sh("cat a") == "later\n"


def test_it_refuses_while_a_successor_works_or_git_is_locked(tree):
    run = tree.run("echo theirs > a")["run"]
    (folder := tree.site.project.home.runs / run).mkdir(parents=True)
    with locked(folder / "lock"):
        assert "marvin-watch stop" in tree.site.run("undo", "--yes", code=1).stderr
    tree.sh(": > .git/index.lock")
    assert "index.lock" in tree.site.run("undo", "--yes", code=1).stderr
    assert tree.sh("cat a; ls .git/index.lock").split() == ["theirs", ".git/index.lock"]


def test_with_nothing_to_undo_it_says_so(tree):
    assert "No run has a snapshot" in tree.site.run("undo", code=1).stderr
    tree.run("true")
    assert "nothing to undo" in tree.site.run("undo").stdout
    assert "codex" in tree.site.run("diff", "codex", code=1).stderr


# Forks a copy of itself for each try, and kills that at its Nth write: of a file, of the store, or by git.
KILLER = """
import os, signal, sys
from marvin_watch.api import Marvin
from marvin_watch.steering import undo

def strike(event, args):
    global left
    writes = event == "subprocess.Popen" and {"update-ref", "symbolic-ref", "update-index"} & set(args[1])
    in_tree = event in ("os.rename", "os.remove", "os.rmdir") and str(args[0]).startswith(os.getcwd())
    if writes or in_tree or event == "sqlite3.connect":
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    left = int(line)
    if not (pid := os.fork()):
        Marvin.open().undo(confirm=lambda undo: not sys.addaudithook(strike))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""


def test_an_undo_that_is_killed_at_any_step_is_finished_by_the_next(tree):
    tree.sh("echo '* text eol=crlf' > .gitattributes; git add .; git commit -qm Eol; rm a; git checkout -q a")
    tree.sh("echo mine > notes; echo staged > b; git add b")
    evening, kills = tree.state(), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", KILLER], cwd=tree.root, env=tree.site.env, **pipes) as killer:
        while True:
            tree.night = None
            tree.run(f"{WIPE}; git checkout -qb x; echo theirs > a; echo x > new; git add .; git commit -qm Theirs")
            run = tree.night
            print(kills, file=killer.stdin)
            code = int(killer.stdout.readline())
            if code == 0:
                break
            assert code == -signal.SIGKILL
            tree.marvin.undo(run)
            assert tree.state() == evening, kills
            kills += 1
    assert kills > 15
    assert tree.state() == evening
