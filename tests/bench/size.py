"""What the watcher costs when idle, and how its time and memory grow."""

import ctypes
import os
import shlex
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import psutil

from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.timestamps import parse
from tests.bench.latency import PROGRAM
from tests.bench.rig import seconds
from tests.hooks.sessions import Session
from tests.project.test_worktrees import add_worktree, in_git
from tests.support import release
from tests.support.ferry import Ferry
from tests.support.servers import Receiver
from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE, beating

IDLE_SECONDS, CHANGES, DESKTOP_PROCESSES = 60, 40, 80


def cpu_seconds(process):
    """By the process's own clock, which keeps the time of threads that have ended."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def until_idle(watcher):
    def is_idle():
        before = cpu_seconds(watcher.process)
        time.sleep(1)
        busy = cpu_seconds(watcher.process) - before > 0.1
        return not busy and not psutil.Process(watcher.process.pid).children()

    wait_for(is_idle, patience=300)


def megabytes(watcher):
    until_idle(watcher)
    return psutil.Process(watcher.process.pid).memory_info().rss / 1e6


def _with_phone(rig, *sites, **watch):
    phone = rig.processes.enter_context(closing(Receiver()))
    for site in sites:
        site.configure(watch=AT_ONCE | watch, alerts={"urls": [phone.url]})
    return phone


def idle(rig):
    site = rig.site(100)
    _with_phone(rig, site)
    watcher = rig.watch(site)
    for _ in range(DESKTOP_PROCESSES - len(psutil.pids())):  # Monit's cost grows with their number, and ours does not.
        rig.start("sleep", "600")
    holding = site.channel / "marvin/holding.alpha.json"
    monit = rig.monit(f'check file holding with path {holding}\n  if timestamp > 30 minutes then exec "/bin/true"')
    until_idle(watcher)
    before = [cpu_seconds(process) for process in (watcher.process, monit)]
    time.sleep(IDLE_SECONDS)
    ours, theirs = (
        (cpu_seconds(process) - start) / IDLE_SECONDS * 100
        for process, start in zip((watcher.process, monit), before, strict=True)
    )
    baseline = f"monit, which scans {len(psutil.pids())} processes", theirs
    rig.report("idle CPU, 100 tasks", ours, "%", times=1 / 5, baseline=baseline)


def memory(rig):
    def after_an_alert(*sites):
        phone = _with_phone(rig, *sites)
        watcher = rig.watch(sites[0], *(site.root for site in sites))
        sites[0].run("take", "--force")
        sites[0].run("release", "--note", "crashed")
        phone.wait("is gone")
        used = megabytes(watcher)
        watcher.stop()
        return used

    small = [rig.site(10, f"small-{number}") for number in range(101)]
    one = after_an_alert(rig.site(100))
    rig.report("memory, one project", one, "MB", at_most=70)
    rig.report("memory, each of 100 more projects", (after_an_alert(*small) - one) / 100, "MB", at_most=1)
    large = rig.site(10_000)
    large.project.home.cache.unlink(missing_ok=True)
    rig.report("memory, 10,000 tasks, first start", after_an_alert(large), "MB", at_most=130)
    saved = large.project.home.cache.stat().st_mtime_ns
    large.project.home.database.unlink()  # Or the second death would pass for a relapse of the first.
    again = after_an_alert(large)
    assert large.project.home.cache.stat().st_mtime_ns == saved, "The restart did not go by the cache."
    rig.report("memory, 10,000 tasks, after a restart", again, "MB", at_most=70)
    rig.report("the same, beside a small project", again, "MB", times=1.5, baseline=("100 tasks", one))


def worktrees(rig):
    """Each watcher is a process of its own, started afresh: a fork of the tests' would count their memory."""
    if not (former := release.unpack(rig.folder / "release", release.COMMITS["0.2.0"])):
        print("memory, ten worktrees: this copy has no release 0.2.0 to compare with")
        return

    def used_for(site, trees):
        site.configure(watch=AT_ONCE)
        watcher = rig.start(*site.program, "watch", site.root, **site.env)
        for tree in trees:
            rig.processes.callback((session := Session(tree, "claude", {})).kill)
            hook = shlex.join([*map(str, site.program), "hook", "--cli", "claude"])
            session.run(shlex.join([*map(str, site.program), "brief", "--next", "Ship"]), through=hook)
            session.hook("UserPromptSubmit", through=hook)
            wait_for(lambda tree=tree: list(tree.home.glob("channel/marvin/watch/watcher.*")), "the watcher's beacon")
        return megabytes(SimpleNamespace(process=watcher))

    before = Site(rig.folder / "former", init=False)
    before.program = [former]
    before.run("init", "--agent", before.agent)
    site = in_git(Site(rig.folder / "trees"))
    site.program = [PROGRAM]
    baseline = "0.2.0 with one agent", used_for(before, [before])
    ours = used_for(site, [add_worktree(site, f"../tree-{number}") for number in range(10)])
    rig.report("memory, ten worktrees with an agent each", ours, "MB", times=1.2, baseline=baseline)


def _on_two_cores(rig):
    """Until the end of the part, and for every process that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    rig.processes.callback(os.sched_setaffinity, 0, cores)


def scale(rig):
    _on_two_cores(rig)
    _scans(rig)
    small, large = (_one_change(rig, rig.site(tasks)) for tasks in (100, 10_000))
    rig.report("one changed file at 10,000 tasks, CPU", large, "ms", times=2, baseline=("at 100", small))


def _start(rig, site, *, cached):
    if not cached:
        site.project.home.cache.unlink(missing_ok=True)
    began = time.perf_counter()
    watcher = rig.watch(site)
    return watcher, time.perf_counter() - began


def _scans(rig):
    site = rig.site(10_000)
    _with_phone(rig, site)

    def resume(cached):
        if not cached:
            site.project.home.cache.unlink(missing_ok=True)
        return seconds(site, [PROGRAM, "resume"])

    def start(cached):
        watcher, took = _start(rig, site, cached=cached)
        until_idle(watcher)
        watcher.stop()
        return took

    plain_loop = [sys.executable, Path(__file__).with_name("plain_loop.py"), site.channel]
    rounds = [(seconds(site, plain_loop), resume(False), resume(True), start(False), start(True)) for _ in range(3)]
    plain, *ours = map(median, zip(*rounds, strict=True))
    names = [
        (f"{what}, 10,000 tasks, {when}", times)
        for what in ("resume", "start")
        for when, times in (("first time", 1.1), ("again", 1 / 3))
    ]
    for (what, times), took in zip(names, ours, strict=True):
        rig.report(what, took, "s", times=times, baseline=("plain loop", plain))


def _one_change(rig, site):
    _with_phone(rig, site)
    site.run("take", "--force")
    watcher, worker = rig.watch(site), Ferry.of(site, "worker")
    until_idle(watcher)
    before = cpu_seconds(watcher.process)
    for _ in range(CHANGES):
        worker.result("t-000001")
        time.sleep(0.3)
    used = cpu_seconds(watcher.process) - before
    watcher.stop()
    return used / CHANGES * 1000


def growth(rig, sizes=((1_000, 5, 5), (10_000, 3, 10), (100_000, 1, 30))):
    """A size is the tasks, how often the watcher is started on them, and the seconds of its quiet window."""
    _on_two_cores(rig)
    # In memory. On a disk, a small channel stays in the page cache and a large one may not.
    in_memory = Path(rig.processes.enter_context(TemporaryDirectory(prefix="marvin-watch-bench-", dir="/dev/shm")))
    before = None
    for tasks, starts, window in sizes:
        site = rig.site(tasks, "growth", in_memory)
        _with_phone(rig, site, quiet_after=window)
        site.run("take", "--force")
        lead = Ferry.of(site)
        with beating(lead):
            watcher, times = None, []
            for _ in range(starts):
                if watcher:
                    watcher.kill()
                watcher, took = _start(rig, site, cached=False)
                times.append(took)
            took = median(times)
            used = psutil.Process(watcher.process.pid).memory_info().rss / 1e6
            time.sleep(took / 3)
        last_beat = parse(site.record("marvin/holding.alpha.json")["touched_at"])
        time.sleep(1)
        Ferry.of(site, "worker").result("t-000001")
        late = parse(watcher.wait("alert", kind="gone", patience=300)["at"]) - last_beat - window * SECOND
        used = max(used, psutil.Process(watcher.process.pid).memory_info().rss / 1e6)
        watcher.stop()
        figures = (("first start, per task", took / tasks * 1e6, "µs", 1.2), ("memory", used, "MB", 10))
        for index, (what, ours, unit, times) in enumerate(figures):
            baseline = before and ("a tenth of the tasks", before[index])
            rig.report(f"{what}, {tasks:,} tasks", ours, unit, times=times, baseline=baseline)
        rig.report(f"alert after the end of the window, {tasks:,} tasks", late / SECOND, "s", at_most=1)
        before = [ours for _, ours, _, _ in figures]
