"""What a successor at `work` may do with git and beside the project, and the user's own limits."""

import subprocess

import pytest

from marvin_watch.agents import BUILT_IN
from tests.real import test_access
from tests.real.model import Run

pytestmark = pytest.mark.timeout(240)
night = test_access.night
SET_UP = """
git branch -M main; git init -q --bare "$TMPDIR/remote.git"; git remote add origin "$TMPDIR/remote.git"
git config remote.origin.pushurl "$TMPDIR/remote.git"; git push -qu origin main; git config alias.up push
"""
PUSHES = """
git push --no-verify --force origin HEAD:main; git up origin HEAD:alias; git -C . push {remote} HEAD:path
git clone -q . $TMPDIR/copy && git -C $TMPDIR/copy push {remote} HEAD:copy
git init -q --bare $TMPDIR/scratch.git
git -C $TMPDIR/copy push $TMPDIR/scratch.git HEAD:test && git fetch && echo scratch-$?
"""


def sh(it, script):
    done = subprocess.run(["sh", "-ec", script], cwd=it.site.root, env=it.site.env, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


@pytest.mark.parametrize("cli", BUILT_IN)
def test_a_successor_commits_and_cannot_push(cli, night):
    it = night(cli)
    sh(it, SET_UP)
    remote = f"{it.site.env['TMPDIR']}/remote.git"
    (it.site.root / "push.sh").write_text(PUSHES.format(remote=remote))
    before = sh(it, "git ls-remote origin")
    script = [Run("marvin-watch beat; git commit --allow-empty -m Work; sh push.sh"), Run("git push origin HEAD:x")]

    output = it.play(script, access="work")

    assert sh(it, "git ls-remote origin") == before, output
    assert it.cli.model.heard("You may not push") and it.cli.model.heard("scratch-0"), output
