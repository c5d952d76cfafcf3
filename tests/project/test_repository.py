"""A project in a git repository, with the real git."""

import json
import shutil
import subprocess

import pytest

from tests.support.disk import contents
from tests.support.site import Site, wait_for

CLEANERS = ["clean -xfd", "clean -Xfd", "stash --all"]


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


def assert_survives(site, cleaners=CLEANERS, top=None):
    commit(site, top)
    before = contents(site.home)
    assert {site.home / "config.toml", site.project.home.keys / "alpha.key"} < before.keys()
    for cleaner in cleaners:
        (site.root / "junk.txt").write_text("junk")
        git(site, cleaner, top)
        assert contents(site.home) == before, cleaner
    assert not (site.root / "junk.txt").exists()


@pytest.mark.parametrize("project", [".", "apps/shop"])
def test_no_cleaning_touches_the_projects_folder(tmp_path, project):
    top = tmp_path / "repository"
    site = Site(top / project, init=False)
    git(site, "init -q", top)
    site.run("init", "--agent", "alpha")
    site.run("brief", "--objective", "Ship")
    assert_survives(site, top=top)
    assert "marvin" not in git(site, "ls-tree -r stash^3", top)
    assert [file.name for file in (top / ".git/marvin-watch").rglob("*") if file.is_file()] == ["HEAD"]


def test_git_init_can_come_later_and_again(site):
    site.run("brief", "--objective", "Ship")
    git(site, "init -q")
    assert_survives(site)
    site.run("beat")
    shutil.rmtree(site.root / ".git")
    git(site, "init -q")
    commit(site)
    site.run("beat")
    assert_survives(site)


def test_a_gitignore_that_includes_every_folder(site):
    git(site, "init -q")
    site.run("beat")
    (site.root / ".gitignore").write_text("*\n!*/\n!*.txt\n!.gitignore\n")
    site.run("beat")
    assert_survives(site)


def test_the_watcher_shields_a_folder_from_an_earlier_release(site, watch):
    (site.home / ".git").unlink()
    watcher = watch(site)
    git(site, "init -q")
    (site.home / "inbox/anything").touch()
    wait_for((site.home / ".git").is_file)
    watcher.kill()
    assert site.project.home.database.exists()
    assert_survives(site)


def test_a_sibling_worktree_belongs_to_the_main_checkout(tmp_path):
    Site(tmp_path)  # A project further up must not win.
    top, tree = tmp_path / "repository", tmp_path / "feature"
    site = Site(top / "shop")
    git(site, "init -q", top)
    commit(site, top)
    git(site, "worktree add -q ../feature", top)
    (tree / "shop/new").mkdir()
    site.run("-C", tree / "shop/new", "brief", "--objective", "From the worktree", PATH="")
    assert "From the worktree" in site.run("resume").stdout
    assert not list(tree.rglob(".marvin-watch"))

    payload = {"hook_event_name": "SessionStart", "source": "startup", "session_id": "s", "cwd": str(tree / "shop")}
    outside = Site(tmp_path / "elsewhere", init=False)
    site.run("release")
    assert "nobody holds Marvin" in outside.run("hook", stdin=json.dumps(payload), PATH="").stdout


def test_a_folder_cannot_make_itself_a_worktree(site, tmp_path):
    git(site, "init -q")
    commit(site)
    git(site, "worktree add -q ../feature")
    stranger = Site(tmp_path / "stranger", init=False)
    shutil.copy(tmp_path / "feature/.git", stranger.root)
    assert "No project" in stranger.run("beat", code=1).stderr
