"""How long the commands take, and how soon a successor starts."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from marvin_watch.base.times import SECOND
from marvin_watch.channel.timestamps import parse
from tests.bench.rig import seconds
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE

PROGRAM = str(Path(sys.executable).with_name("marvin-watch"))
FLOOR = [sys.executable, "-c", "import argparse, json, pathlib, tomllib, nacl.signing"]
ROUNDS, WINDOW = 12, 3


def commands(rig):
    site = rig.site(10_000)
    site.configure(watch={"quiet_after": "45m"})
    payload = {"hook_event_name": "PostToolUse", "session_id": "s", "cwd": str(site.root), "tool_name": "Bash"}
    binding = {"tool_input": {"command": "marvin-watch take"}, "tool_response": {"stdout": site.run("take").stdout}}
    site.run("hook", stdin=json.dumps(payload | binding))
    tool_call = json.dumps(payload | {"tool_input": {"command": "ls"}, "tool_response": {"stdout": ""}}).encode()
    calls = {
        "floor": (FLOOR, b""),
        "brief": ([PROGRAM, "brief", "--next", "Review t-000001."], b""),
        "beat": ([PROGRAM, "beat"], b""),
        "hook": ([PROGRAM, "hook"], tool_call),
    }
    rounds = [{name: seconds(site, *call) * 1000 for name, call in calls.items()} for _ in range(101)]
    took = {name: median(one[name] for one in rounds) for name in calls}
    for name in ("brief", "beat"):
        rig.report(f"{name}, 10,000 tasks", took[name], "ms", times=1.5, baseline=("bare imports", took["floor"]))
    rig.report("hook on a tool call", took["hook"], "ms", times=1, baseline=("beat", took["beat"]))


class Stamp:
    """A command that notes when it started, the same for every contender."""

    def __init__(self, folder, then=""):
        self.file, self.script = folder / "stamp", folder / "stamp.sh"
        self.script.write_text(f"#!/bin/sh\necho $(date +%s%N) $$ > {self.file}\n{then}\n")
        self.script.chmod(0o700)

    def next(self):
        """The time and process id of its next start."""
        words = wait_for(lambda: self.file.exists() and self.file.read_text().split())
        self.file.unlink()
        return tuple(map(int, words))


def handover(rig):
    site = rig.site(100, "handover")
    # It holds the lease until it is replaced, so that one death gives one launch.
    stamp, chance = Stamp(site.root, "exec sleep 60"), random.Random(1)
    site.configure(
        [{"name": "stamp", "command": [str(stamp.script)]}],
        watch=AT_ONCE | {"quiet_after": WINDOW},
        launch={"on": ["gone", "idle"], "backoff": 0, "max_per_hour": 999, "max_per_day": 999},
    )
    site.run("take", "--force")
    watcher = rig.watch(site)

    def retake():
        site.run("take", "--force")
        wait_for(lambda: len(watcher.events("ended")) == len(watcher.events("launch")))
        time.sleep(chance.uniform(0.2, 1.2))
        site.run("beat")

    def after_window():
        retake()
        ends = parse(site.record("marvin/holding.alpha.json")["touched_at"]) + WINDOW * SECOND
        return (stamp.next()[0] - ends) / 1e6

    def after_kill():
        (folder := site.root / "orchestrator").mkdir(exist_ok=True)
        retake()
        orchestrator = Stamp(folder, "exec sleep 60")
        with subprocess.Popen([PROGRAM, "run", "--force", "--", orchestrator.script], cwd=site.root, env=site.env):
            return _kill_to_start(orchestrator.next()[1], stamp, chance)[0]

    windows = [after_window() for _ in range(ROUNDS)]
    kills = [after_kill() for _ in range(ROUNDS)]
    watcher.kill()
    monit, supervisord = _monit(rig, chance), _supervisord(rig, chance)
    rig.report("end of the window to the successor", median(windows), "ms", times=1 / 4, baseline=("monit", monit))
    what = "kill under `run` to the successor"
    rig.report(what, median(kills), "ms", times=1 / 3, baseline=("supervisord", supervisord))


def _kill_to_start(pid, stamp, chance):
    time.sleep(chance.uniform(0.2, 1.2))
    killed = time.time_ns()
    os.kill(pid, signal.SIGKILL)
    started, new_pid = stamp.next()
    return (started - killed) / 1e6, new_pid


def _monit(rig, chance):
    stamp, beat, delays = Stamp(rig.folder), rig.folder / "beat", []
    beat.touch()
    monit = rig.monit(f'check file beat with path {beat}\n  if timestamp > {WINDOW} seconds then exec "{stamp.script}"')
    stamp.next()
    for _ in range(ROUNDS):
        time.sleep(chance.uniform(0.2, 1.2))
        beat.touch()
        delays.append((stamp.next()[0] - beat.stat().st_mtime_ns - WINDOW * SECOND) / 1e6)
    monit.terminate()
    return median(delays)


def _supervisord(rig, chance):
    stamp, delays = Stamp(rig.folder, "exec sleep 600"), []
    rig.supervisord(stamp.script)
    _, pid = stamp.next()
    for _ in range(ROUNDS):
        delay, pid = _kill_to_start(pid, stamp, chance)
        delays.append(delay)
    return median(delays)
