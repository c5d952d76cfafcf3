"""What the measurements share: channels of any size, the processes under test, and the report."""

import multiprocessing
import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from marvin_watch.base.times import HOUR
from marvin_watch.ferryman import codec
from tests.support.ferry import Ferry
from tests.support.site import Site, environment
from tests.support.watcher import Watcher, end_runs

BASELINES = Path(__file__).parents[2] / ".tools/baselines/usr"


class Hasty(Ferry):
    """Does not sync each file to disk."""

    def write(self, record):
        file = f"{self.channel}/{record.path()}"
        if not os.path.isdir(folder := os.path.dirname(file)):
            os.makedirs(folder, exist_ok=True)
        with open(file, "wb", buffering=0) as opened:
            opened.write(codec.encode(self.signer.sign(record) if hasattr(record, "signature") else record))


def _write_tasks(site, numbers, began):
    lead, worker = Hasty.of(site), Hasty.of(site, "worker")
    for number in numbers:
        task, at = f"t-{number:06}", began + 1000 * number
        lead.order(task, f"Task {number}: add the next column to the export", at, requires_review=True)
        if number % 10:
            worker.claim(task, at + 1)
            worker.result(task, at=at + 2)
            lead.review(task, at=at + 3)


class Rig:
    def __init__(self, folder):
        self.folder, self.missed, self.processes = folder, [], ExitStack()
        self._sites = {}

    def site(self, tasks, name="project", within=None):
        """Nine tasks in ten are ordered, claimed, handed in and accepted: four files. The rest are open."""
        if (name, tasks) not in self._sites:
            site = self._sites[name, tasks] = Site((within or self.folder) / f"{name}-{tasks}")
            site.add_agent("worker")
            began = time.time_ns() - HOUR
            if tasks < 1000:
                _write_tasks(site, range(tasks), began)
            else:
                with multiprocessing.get_context("fork").Pool() as pool:
                    pool.starmap(_write_tasks, [(site, range(tasks)[n : n + 500], began) for n in range(0, tasks, 500)])
            Hasty.of(site).brief(objective="Ship the export", next="Review what comes in.")
            if tasks >= 1000:
                os.sync()
                time.sleep(2)  # Files younger than this are not cached.
        return self._sites[name, tasks]

    def watch(self, site, *words):
        watcher = Watcher(site, *words)
        self.processes.callback(end_runs, site)
        self.processes.callback(watcher.kill)
        watcher.wait("state", times=len(words) or 1, patience=900)
        return watcher

    def start(self, *command, **env):
        process = subprocess.Popen(
            command, env=environment(self.folder, **env), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        self.processes.callback(process.wait)
        self.processes.callback(process.terminate)
        return process

    def monit(self, rules):
        """Debian's monit at its fastest cycle."""
        control = self.folder / "monitrc"
        files = "".join(f"set {kind}file {self.folder}/monit.{kind}\n" for kind in ("pid", "id", "state"))
        control.write_text(f"set daemon 1\n{files}{rules}\n")
        control.chmod(0o600)
        return self.start(BASELINES / "bin/monit", "-I", "-c", control)

    def supervisord(self, command):
        config = self.folder / "supervisord.conf"
        config.write_text(
            f"[supervisord]\nnodaemon=true\nlogfile={self.folder}/supervisord.log\npidfile={self.folder}/supervisord.pid\n"
            f"childlogdir={self.folder}\n[program:child]\ncommand={command}\nautorestart=true\nstartsecs=0\n"
        )
        packages = str(BASELINES / "lib/python3/dist-packages")
        return self.start(BASELINES / "bin/supervisord", "-c", config, PYTHONPATH=packages)

    def report(self, what, ours, unit, *, at_most=None, times=None, baseline=None):
        """Against `times` the baseline, against a plain limit, or with no target."""
        line = f"{what:<58}{ours:>10,.{2 if ours < 100 else 0}f} {unit:<3}"
        if baseline:
            name, theirs = baseline
            ours, at_most = ours / theirs, times
            line += f"  = {ours:.2f} x {name} ({theirs:,.2f})"
        if at_most is not None:
            line += f"  target {at_most:.3g}: {'met' if ours <= at_most else 'MISSED'}"
            self.missed += [what] * (ours > at_most)
        print(line, flush=True)


def seconds(site, command, stdin=b"", **variables):
    env, began = site.env | variables, time.perf_counter()
    subprocess.run(command, cwd=site.root, env=env, input=stdin, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began
