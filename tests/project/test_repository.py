"""A project in a git repository, with the real git."""

import json
import shutil
import subprocess

from tests.support.site import Site


def git(site, words, cwd=None):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words.split()]
    done = subprocess.run(command, cwd=cwd or site.root, env=site.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def commit(site, top=None):
    """Git neither shows nor adds anything of ours."""
    (site.root / "work.txt").write_text("work")
    assert "marvin" not in git(site, "status --porcelain --untracked-files=all", top)
    git(site, "add -A", top)
    git(site, "commit -qm work --allow-empty", top)
    assert "marvin" not in git(site, "ls-files", top)


def test_a_sibling_worktree_goes_by_the_main_checkouts_set_up(tmp_path):
    Site(tmp_path)  # A project further up must not win.
    top, tree = tmp_path / "repository", tmp_path / "feature"
    site = Site(top / "shop")
    git(site, "init -q", top)
    commit(site, top)
    git(site, "worktree add -q ../feature", top)
    (tree / "shop/new").mkdir()
    site.run("-C", tree / "shop/new", "brief", "--objective", "From the worktree", PATH="")
    assert "From the worktree" in site.run("-C", tree / "shop", "resume").stdout
    assert list(tree.rglob(".marvin-watch")) == [tree / "shop/.marvin-watch"]

    payload = {"hook_event_name": "SessionStart", "source": "startup", "session_id": "s", "cwd": str(tree / "shop")}
    outside = Site(tmp_path / "elsewhere", init=False)
    site.run("-C", tree / "shop", "release")
    assert "no agent is in charge" in outside.run("hook", stdin=json.dumps(payload), PATH="").stdout


def test_a_folder_cannot_make_itself_a_worktree(site, tmp_path):
    git(site, "init -q")
    commit(site)
    git(site, "worktree add -q ../feature")
    stranger = Site(tmp_path / "stranger", init=False)
    shutil.copy(tmp_path / "feature/.git", stranger.root)
    assert "No project" in stranger.run("beat", code=1).stderr
