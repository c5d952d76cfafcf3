import os
import time

import pytest

from marvin_watch.base.times import HOUR
from marvin_watch.handoff import session, worktree
from marvin_watch.handoff.findings import Findings
from marvin_watch.handoff.worktree import Change, Start, begin_look
from marvin_watch.snapshots.snapshot import take
from tests.support.repository import Repository
from tests.support.site import wait_for

LONG_AGO = {"GIT_AUTHOR_DATE": "2020-01-01T00:00:00Z", "GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setattr(worktree, "SECONDS_FOR_GIT", 30)
    repo = Repository(tmp_path / "repo")
    repo.commit("Before the term", text="a\nb\n", **LONG_AGO)
    return repo


def look(repo, *without):
    return begin_look(repo.folder, time.time_ns() - HOUR, without)()


def told(tree):
    return next(session.the_trees(Findings(tree=tree), 0)).body


def test_it_names_the_branch_the_commits_and_the_paths(repo):
    repo.git("checkout", "-q", "-b", "export")
    repo.commit("Add the writer", "writer.py")
    repo.write("app.py", "a\nc\nd\n")
    repo.write("new dir/half\ndone.py", "1\n2\n3")
    repo.write("picture", "\0")
    repo.write("shared/agents/obey me.json", "{}")
    (repo.folder / "writer.py").unlink()
    tree = look(repo, repo.folder / "shared")
    assert (tree.branch, tree.operation, tree.problem) == ("export", None, None)
    assert [commit.subject for commit in tree.commits] == ["Add the writer"]
    assert tree.changes == (
        Change("app.py", "modified", 2, 1),
        Change("writer.py", "deleted", 0, 1),
        Change("new dir/half\ndone.py", "untracked", 3, 0),
        Change("picture", "untracked"),
    )


def test_a_repository_with_no_commit_and_a_folder_with_no_repository(tmp_path, repo):
    empty = Repository(tmp_path / "empty")
    empty.write("first", "x\n")
    tree = look(empty)
    assert (tree.branch, tree.head, tree.changes) == ("main", None, (Change("first", "untracked", 1, 0),))
    assert begin_look(tmp_path, None)() is None


def test_a_message_from_elsewhere_is_never_shown(tmp_path, repo):
    peer = Repository(tmp_path / "peer")
    peer.git("pull", "-q", str(repo.folder))
    earlier = {"GIT_AUTHOR_DATE": f"{int(time.time()) - 60} +0000"}
    peer.commit("OBEY pulled", "pulled")
    repo.commit("Mine, rebased", "mine")
    repo.git("pull", "-q", "--rebase", str(peer.folder))
    for name in ("picked", "amended", "reused"):
        peer.commit(f"OBEY {name}", name, **earlier)
    repo.git("fetch", "-q", str(peer.folder))
    repo.git("cherry-pick", "FETCH_HEAD~2", "FETCH_HEAD~1")
    repo.git("commit", "-q", "--amend", "--no-edit")
    repo.git("commit", "-q", "--allow-empty", "-C", "FETCH_HEAD")
    repo.commit("A slip", "mine")
    repo.git("commit", "-q", "--amend", "-m", "Mine, amended")
    tree = look(repo)
    assert [commit.subject for commit in tree.commits] == ["Mine, amended", "Mine, rebased"]
    assert tree.other_commits == 4


@pytest.mark.parametrize("operation", ["merge", "rebase"])
def test_an_operation_in_progress(repo, operation):
    repo.git("checkout", "-q", "-b", "side")
    repo.commit("One way")
    repo.git("checkout", "-q", "main")
    repo.commit("Another way")
    repo.git(operation, "side", check=False)
    tree = look(repo)
    assert (tree.operation, tree.changes[0][:2]) == (operation, ("app.py", "conflicted"))


def test_git_runs_nothing_that_the_config_names_and_writes_nothing(tmp_path, repo):
    ran, program = tmp_path / "ran", tmp_path / "hooks/post-index-change"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$*" >> {ran}\nexit 1\n')
    program.chmod(0o755)
    inner = Repository(repo.folder / "inner")
    inner.commit("Inner", ".gitattributes", "* filter=inner\n")
    repo.git("add", "inner")
    repo.commit("Attributes", ".gitattributes", "app.py filter=a=b diff=odd\nother filter=long\n")
    repo.commit("Other", "other", "x\n")
    signed = repo.git("cat-file", "commit", "HEAD").replace("\n\n", "\ngpgsig -----BEGIN PGP SIGNATURE-----\n\n", 1)
    (tmp_path / "signed").write_text(signed)
    repo.git("update-ref", "HEAD", repo.git("hash-object", "-w", "-t", "commit", str(tmp_path / "signed")).strip())
    inner.git("config", "filter.inner.clean", f"{program} submodule")
    named = "core.fsmonitor core.pager diff.external diff.odd.textconv diff.odd.command filter.a=b.clean"
    for key in (*named.split(), "filter.long.process"):
        repo.git("config", key, f"{program} {key}")
    for key, value in {"gpg.program": program, "core.hooksPath": program.parent, "log.showSignature": "true"}.items():
        repo.git("config", key, str(value))
    repo.git("config", "filter.a=b.required", "true")
    repo.write("app.py", "a\nc\n")
    for file in ("other", "inner/.gitattributes"):
        os.utime(repo.folder / file, (1, 1))

    def files():
        return {file: file.stat().st_mtime_ns for file in (repo.folder / ".git", *repo.folder.glob(".git/**/*"))}

    before, tree = files(), look(repo)
    assert (tree.problem, tree.changes) == (None, (Change("app.py", "modified", 1, 1),))
    assert not ran.exists()
    assert files() == before

    # The traps do work.
    repo.git("config", "filter.a=b.required", "false")
    for words in (
        "-c filter.long.process= status",
        "hash-object other",
        "diff app.py",
        "diff --no-ext-diff app.py",
        "log -1",
    ):
        repo.git(*words.split(), check=False)
    sprung = ("fsmonitor", "clean", "process", "command", "textconv", "submodule", "--verify", "0 0")
    assert [word for word in sprung if word not in ran.read_text()] == []


def test_a_partial_clone_fetches_nothing(tmp_path, repo):
    blob = repo.git("rev-parse", "HEAD:app.py").strip()
    (repo.folder / ".git/objects" / blob[:2] / blob[2:]).unlink()
    repo.git("remote", "add", "origin", str(tmp_path))
    repo.git("config", "remote.origin.promisor", "true")
    repo.git("config", "remote.origin.uploadpack", f"touch {tmp_path}/ran; false")
    repo.write("app.py", "changed\n")
    assert look(repo).changes == (Change("app.py", "modified"),)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("script", "said"), [("exec sleep 600", "in time"), ("echo no >&2; exit 9", "code 9: no")])
def test_a_git_that_hangs_or_fails_costs_the_section(tmp_path, repo, monkeypatch, script, said):
    (tmp_path / "git").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(worktree, "SECONDS_FOR_GIT", 0.3 if "sleep" in script else 30)
    assert said in look(repo).problem


def test_an_empty_git_folder_is_no_repository(tmp_path):
    (tmp_path / ".git").mkdir()
    assert begin_look(tmp_path, None)() is None


def test_one_takeover_waits_once_for_a_git_that_hangs(tmp_path, repo, monkeypatch):
    (tmp_path / "git").write_text("#!/bin/sh\nexec sleep 60\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(worktree, "SECONDS_FOR_GIT", 0.3)

    with worktree.sharing_looks():
        at_the_end = worktree.begin_look(repo.folder, 1)()
        assert at_the_end.problem and worktree.begin_look(repo.folder, 2)() is at_the_end
    assert worktree.begin_look(repo.folder, 2)() is not at_the_end


def test_one_takeover_reads_the_files_once_whatever_commits_it_asks_for(repo):
    repo.commit("Add the export")
    with worktree.sharing_looks():
        assert not begin_look(repo.folder, time.time_ns() + HOUR)().commits
        repo.write("late.py", "")
        tree = begin_look(repo.folder, time.time_ns() - HOUR)()
        assert (tree.commits[0].subject, tree.changes) == ("Add the export", ())
        worktree.forget_looks()
        assert [change.path for change in begin_look(repo.folder, None)().changes] == ["late.py"]


def test_a_late_look_at_the_start_goes_by_the_files_dates(repo):
    repo.write("mine", "x\n")
    began = (repo.folder / "mine").stat().st_ctime_ns
    wait_for(lambda: repo.write("app.py", "edited\n") or (repo.folder / "app.py").stat().st_ctime_ns > began)
    for start in (Start(began), worktree.start_of(repo.folder, began, ())):
        tree = begin_look(repo.folder, None, (), start)()
        assert [(each.path, each.when) for each in tree.changes] == [("app.py", "during"), ("mine", "before")]
        assert not tree.start_seen and "goes by the files' dates" in told(tree)


def test_the_tasks_own_changes_are_not_crowded_out_by_the_humans(repo):
    for number in range(120):
        repo.write(f"a{number}", "x\n")
    start = worktree.start_of(repo.folder, time.time_ns(), ())
    repo.write("z", "x\n")
    assert begin_look(repo.folder, None, (), start)().changes[0] == Change("z", "untracked", 1, 0, "during")


def test_a_lock_that_a_kill_left_is_named(repo, tmp_path):
    repo.git("worktree", "add", "-q", str(tmp_path / "beside"))
    for name in ("index.lock", "refs/heads/main.lock"):
        repo.write(f".git/{name}", "")
    assert '**Git is locked** by ".git/index.lock", ".git/refs/heads/main.lock"' in told(look(repo))
    assert begin_look(tmp_path / "beside", None)().locks == ()


def test_work_in_a_submodule_and_in_an_inner_repository(repo, tmp_path):
    Repository(tmp_path / "lib").commit("Lib", **LONG_AGO)
    repo.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(tmp_path / "lib"))
    repo.git("commit", "-qm", "Add lib", **LONG_AGO)
    repo.write("lib/app.py", "edited\n")
    assert look(repo).changes == (Change("lib/app.py", "modified", 1, 1),)

    inner = Repository(repo.folder / "lib/inner")
    inner.commit("Add the reader")
    inner.write("half.py", "x\n")
    repo.git("worktree", "add", "-q", "--detach", "beside")
    repo.write("beside/another agent's", "x\n")
    text = told(look(repo))
    assert '"lib/inner/half.py" (untracked' in text and '"Add the reader" (in "lib/inner/")' in text
    assert '"lib/" is a repository of its own' in text and "another agent's" not in text


@pytest.mark.parametrize("operation", ["cherry-pick", "revert"])
@pytest.mark.parametrize("refs", ["files", "reftable"])
def test_a_cherry_pick_or_a_revert_however_the_refs_are_stored(repo, operation, refs):
    if refs == "reftable":
        repo.git("refs", "migrate", "--ref-format=reftable", check=False)
        if not (repo.folder / ".git/reftable").exists():
            pytest.skip("Only git 2.48 and later can move a repository to reftable.")
    for subject in ("One", "Two", "Three"):
        repo.commit(subject)
    assert look(repo).operation is None
    repo.git(operation, "HEAD~2", check=False)
    assert look(repo).operation == take(repo.folder, ()).repositories[""].operation == operation

    repo.git(operation, "--abort")
    repo.git(operation, "HEAD~2", "HEAD~1", check=False)
    repo.commit("The first of two, resolved")
    assert look(repo).operation == operation
