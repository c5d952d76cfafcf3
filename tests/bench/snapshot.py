"""What a snapshot costs beside `git status`, in a clone with ten edited files and a commit that is not pushed."""

import time
from statistics import median

from marvin_watch.snapshots.store import Store
from tests.bench.rig import seconds
from tests.support.repository import Repository
from tests.support.site import Site

_ROUNDS = 15


def _repository(folder, files):
    repo = Repository(folder)
    for number in range(files):
        repo.write(f"{number % (files // 50)}/{number}", f"{number:<2047}\n")
    time.sleep(1)  # Git reads a file again and again if it is as young as the index.
    repo.git("add", ".")
    repo.git("-c", "gc.auto=0", "commit", "-q", "-m", "All")
    repo.git("gc", "-q")
    return repo


def snapshot(rig):
    for files in (1_000, 100_000):
        site = Site(rig.folder / f"snapshot-{files}")
        repo = _repository(site.root, files)

        def take(store, name, site=site):
            began = time.perf_counter()
            store.prepare(site.root, [".marvin-watch/"])
            store.begin(name, name)
            return time.perf_counter() - began

        first = take(Store(rig.folder / f"first-{files}.db", site.root), "first")
        repo.git("update-ref", "refs/remotes/origin/main", "HEAD")
        repo.git("commit", "-q", "--allow-empty", "-m", "Not pushed")
        store, ours, theirs = Store(site.project.home.snapshots, site.root), [], []
        for round in range(_ROUNDS):
            for number in range(10):
                repo.write(f"{number}/{number}", f"{round} {number:<2040}\n")
            theirs.append(seconds(site, ["git", "status"]))
            ours.append(take(store, str(round)))
        baseline = ("git status", median(theirs) * 1000)
        rig.report(f"a snapshot of {files:,} files", median(ours) * 1000, "ms", times=4, baseline=baseline)
        rig.report("  the first, if no remote has the history", first * 1000, "ms", baseline=baseline)
