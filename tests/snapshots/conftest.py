import os
import stat
import subprocess
import time
from contextlib import contextmanager

import pytest

from marvin_watch.api import Marvin
from marvin_watch.base.run_ids import run_id
from marvin_watch.snapshots.store import Store
from marvin_watch.successors.work import take_first_snapshot, tree_work

IDENTITY = "[user]\nname = Tester\nemail = tester@example.org\n[init]\ndefaultBranch = main\n"
IDENTITY += '[protocol "file"]\nallow = always\n[advice]\ndetachedHead = false\n[core]\neditor = true\n'


class Tree:
    """A project in a repository, where shell lines stand for the human's work and the successors'."""

    def __init__(self, site):
        self.site, self.root, self.marvin = site, site.root, Marvin.open(site.root)
        self.store = Store(site.project.home.snapshots, site.root)
        self.night = None

    def sh(self, script):
        done = subprocess.run(["sh", "-ec", script], cwd=self.root, env=self.site.env, capture_output=True)
        assert not done.returncode, done.stderr
        return os.fsdecode(done.stdout)

    @contextmanager
    def running(self):
        name = run_id(time.time_ns(), "claude")
        self.night = self.night or name
        take_first_snapshot(self.site.project, self.store, self.root)
        self.store.begin(name, self.night)
        yield name

    def run(self, script):
        """What the report would say of a successor that did this."""
        with self.running() as name:
            self.sh(script)
        return tree_work(self.store, name, ended=True) | {"run": name}

    def files(self):
        found = {}
        for folder, folders, names in os.walk(self.root):
            folders[:] = [name for name in folders if name not in (".git", ".marvin-watch")]
            for path in (os.path.join(folder, name) for name in (*names, *folders)):
                mode = os.lstat(path).st_mode
                if stat.S_ISLNK(mode):
                    found[os.path.relpath(path, self.root)] = os.readlink(path)
                elif stat.S_ISREG(mode):
                    with open(path, "rb") as file:
                        found[os.path.relpath(path, self.root)] = (oct(mode), file.read())
        return found

    def state(self):
        """All that an undo promises to bring back."""
        facts = "git status --porcelain=v2 --branch -uall; git for-each-ref refs/heads; git ls-files --stage"
        return self.files(), self.sh(facts)


@pytest.fixture
def tree(site, monkeypatch):
    (site.root.parent / ".gitconfig").write_text(IDENTITY)
    monkeypatch.setenv("HOME", str(site.root.parent))
    tree = Tree(site)
    tree.sh("git init -q; mkdir src; echo one > a; echo two > b; echo three > src/c; git add .; git commit -qm First")
    return tree
