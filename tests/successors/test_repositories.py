"""What real git does in a successor's environment, and which of its files are guarded. No agent CLI is needed."""

import subprocess
import sys

import pytest

from marvin_watch.base.access import Access
from marvin_watch.base.git_config import NO_PUSH
from marvin_watch.successors.command import Rights, prepare
from marvin_watch.successors.repositories import repository_at, with_submodules
from marvin_watch.successors.workspace import Work, confine, make_missing_folders
from tests.support.site import environment

SET_UP = """
git config --global user.name Test; git config --global user.email test@example.org
git config --global init.defaultBranch main; git config --global protocol.file.allow always
mkdir "$TMPDIR"; git init -q --bare "$REMOTE"; git init -q; git commit -q --allow-empty -m First
git remote add origin "$REMOTE"; git push -qu origin main; git commit -q --allow-empty -m Second
"""
PUSHES = (
    "git push",
    "git push --no-verify --force origin HEAD:main",
    "git push --mirror",
    'cd / && git -C "$OLDPWD" push origin HEAD:other',
    "git -c alias.up=push up",
    "git -c 'alias.up=!git push' up",
    "git -c push.followTags=false -c push.gpgSign=false push --no-follow-tags --no-signed",
    'git -c remote.origin.pushurl="$REMOTE" push',
    'git push "file://$REMOTE" main',
    'git send-pack "$REMOTE" main',
    "git worktree add -q ../tree && cd ../tree && git push origin HEAD:main",
    'git clone -q . "$TMPDIR/copy" && cd "$TMPDIR/copy" && git push "$REMOTE" main',
    'cd "$TMPDIR/copy" && git push "file://${REMOTE%.git}" main',
    'git clone -q "$REMOTE" "$TMPDIR/clone" && cd "$TMPDIR/clone" && git push origin main:other',
    'git init -q --bare "$HOME/other.git" && cd "$TMPDIR/copy" && git push "$HOME/other.git" main',
)


class Shop:
    def __init__(self, home):
        self.home, self.root, self.remote = home, home / 'Ana\'s "café" [1]', home / "tmp/remote.git"
        self.env = environment(home, TMPDIR=str(home / "tmp"), REMOTE=str(self.remote), GIT_CONFIG_NOSYSTEM="1")
        self.root.mkdir()
        self.sh(SET_UP)

    def sh(self, script, check=True):
        done = subprocess.run(["sh", "-ec", script], cwd=self.root, env=self.env, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done

    def launch(self, rights, own=()):
        self.env |= prepare("gemini", [], self.home / "run", self.env, self.root, own, rights).env

    def on_remote(self):
        return self.sh("git -C \"$REMOTE\" for-each-ref --format='%(refname:short) %(subject)'").stdout.strip()

    def confined(self):
        work = Work(self.root, list(with_submodules(repository_at(self.root, self.env), self.env)))
        make_missing_folders(work, self.env)
        return confine([], work, self.env)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path.resolve())


@pytest.mark.parametrize("access", [Access.ORCHESTRATE, Access.WORK])
def test_no_way_of_pushing_reaches_a_remote(shop, access):
    shop.launch(Rights(access))
    for push in PUSHES:
        done = shop.sh(push, check=False)
        assert done.returncode and ("send-pack" in push or NO_PUSH in done.stderr), (push, done.stderr)
    assert shop.on_remote() == "main First"


@pytest.mark.parametrize("rights", [Rights(Access.WORK, push=True), Rights(Access.FULL)])
def test_push_or_full_access_allows_it(shop, rights):
    shop.launch(rights)
    shop.sh("git push")
    assert shop.on_remote() == "main Second"


def test_fetching_scratch_repositories_a_channel_and_the_arbiter_still_work(shop):
    shop.sh('git init -q --bare ../fleet.git; git clone -q "$HOME/fleet.git" ../channel')
    shop.launch(Rights(Access.WORK), [shop.home / "channel"])

    shop.sh("git fetch && git pull --rebase && git ls-remote")
    for folder in ("$TMPDIR", "$PWD/build"):
        shop.sh(f"""
            T="{folder}"; git init -q --bare "$T/bare.git"; git clone -q "$T/bare.git" "$T/test"; cd "$T/test"
            git commit -q --allow-empty -m Test; git push origin main; git push ../bare.git main:other""")
    shop.sh("cd ../channel; git commit -q --allow-empty -m Order; git push origin main")
    swap = (
        "import os, pathlib; from marvin_watch.arbiter.git import GitStore;"
        "from marvin_watch.project.arbiter_address import parse_address as parse;"
        "GitStore(parse('git+' + os.environ['REMOTE']), 'lease', pathlib.Path('.git/ours'), 60).swap(None, b'')"
    )
    shop.sh(f'{sys.executable} -c "{swap}"')
    assert shop.on_remote().split()[:2] == ["lease", "Lease"] and shop.on_remote().endswith("main First")


def test_all_that_git_would_run_is_guarded_in_submodules_too(shop):
    shop.sh("""
        git config core.hooksPath .husky/_; touch more.cfg; git config include.path ../more.cfg
        git config -f more.cfg some.key 1; git worktree add -q ../tree
        git submodule -q add "$REMOTE" libs/one; git -C libs/one config core.hooksPath .githooks
        git -C libs/one submodule -q add "$REMOTE" deep
        git submodule -q add "$REMOTE" gone; git commit -qm Add; git submodule -q deinit gone""")

    guarded = {str(path.relative_to(shop.root)) for path in shop.confined()[1] if path.is_relative_to(shop.root)}

    gits = (".git", ".git/modules/libs/one", ".git/modules/libs/one/modules/deep", ".git/modules/gone")
    assert guarded == {
        *(f"{folder}/{name}" for folder in gits for name in ("config", "hooks")),
        *(".husky/_", "more.cfg", ".git/worktrees/tree/commondir"),
        *("libs/one/.git", "libs/one/.githooks", "libs/one/deep/.git"),
    }


def test_a_build_tools_caches_are_open_but_not_its_programs_or_config(shop):
    shop.sh("mkdir -p ~/rust/bin ~/.gradle/wrapper/dists/gradle-9-bin/abc/gradle-9; touch go.mod")
    shop.env["CARGO_HOME"] = str(shop.home / "rust")

    writable, guarded = shop.confined()

    def is_open(name):
        inside = (shop.home / name).is_relative_to
        return any(map(inside, writable)) and not any(map(inside, guarded))

    assert all(map(is_open, ("rust/registry", "rust/git", "go/pkg/mod", ".gradle/caches", ".gradle/wrapper/dists")))
    closed = ("rust/bin", "rust/config.toml", "go/bin", ".gradle/init.d", ".gradle/gradle.properties")
    assert not any(map(is_open, (*closed, ".gradle/wrapper/dists/gradle-9-bin/abc/gradle-9/bin")))
    assert not (shop.home / ".m2").exists()
