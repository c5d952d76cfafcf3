"""How long the commands take, and how soon a successor starts."""

import json
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path
from statistics import median

from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.timestamps import parse
from tests.bench.rig import seconds
from tests.hooks.sessions import Session
from tests.support.repository import Repository
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE

PROGRAM = str(Path(sys.executable).with_name("marvin-watch"))
FLOOR = [sys.executable, "-c", "import argparse, json, pathlib, tomllib, nacl.signing"]
ROUNDS, WINDOW = 12, 3
_TASK = "Add the CSV export, and keep the schema as it is."


def commands(rig):
    site = rig.site(10_000)
    site.configure(watch={"quiet_after": "45m"})
    site.run("take", "--force")
    calls = {
        "floor": (FLOOR, b""),
        "brief": ([PROGRAM, "brief", "--next", "Review t-000001."], b""),
        "beat": ([PROGRAM, "beat"], b""),
    }
    rounds = [{name: seconds(site, *call) * 1000 for name, call in calls.items()} for _ in range(101)]
    took = {name: median(one[name] for one in rounds) for name in calls}
    for name in ("brief", "beat"):
        rig.report(f"{name}, 10,000 tasks", took[name], "ms", times=1.5, baseline=("bare imports", took["floor"]))


def at_work(session, command="marvin-watch take --force"):
    """A session of Claude Code holds Marvin. It is in a turn, with a to-do list and a transcript of 1 MB."""
    usage = {"input_tokens": 5, "cache_read_input_tokens": 80_000, "output_tokens": 200}
    rows = (
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "Reading on. " * 20}], "usage": usage}},
        {"type": "user", "message": {"content": [{"type": "tool_result", "content": "x" * 4000}]}, "toolUseResult": {}},
    )
    session.transcript.write_text("".join(f"{json.dumps(row)}\n" for row in rows) * 220)
    session.run(command)
    session.hook("UserPromptSubmit", prompt=_TASK)
    todos = [{"content": f"Add column {number}", "status": "pending"} for number in range(8)]
    session.hook("PostToolUse", tool_name="TodoWrite", tool_input={"todos": todos})


def _repository(site):
    """Of 200 files, with work both committed and not."""
    repository = Repository(site.root)
    for number in range(200):
        repository.write(f"shop/part_{number}.py", f"PART = {number}\n" * 100)
    repository.git("add", "shop")
    repository.commit("Begin the shop")
    return repository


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
    repository, chance, handoff = _repository(site), random.Random(1), rig.folder / "handoff.md"
    # It holds the lease until it is replaced, so that one death gives one launch.
    stamp = Stamp(rig.folder, f"cat > {handoff}.new; mv {handoff}.new {handoff}; exec sleep 60")
    site.configure(
        [{"name": "stamp", "command": [str(stamp.script)]}],
        watch=AT_ONCE | {"quiet_after": WINDOW},
        launch={"on": ["gone", "idle"], "backoff": 0, "max_per_hour": 999, "max_per_day": 999},
    )
    site.run("beat", "--busy-for", "1m")
    watcher = rig.watch(site)

    def work(session, take="marvin-watch take --force;"):
        """Returns the subject of its commit."""
        at_work(session, f"{take} marvin-watch beat --busy-for 1m")
        wait_for(lambda: len(watcher.events("ended")) == len(watcher.events("launch")))
        repository.commit(subject := f"Add column {chance.randrange(10**6)}")
        for name in ("shop/part_1.py", "shop/part_2.py", "shop/export.py"):
            repository.write(name, f"# {subject}\n" * 100)
        return subject

    def check_handoff(subject):
        text = wait_for(lambda: handoff.exists() and handoff.read_text())
        handoff.unlink()
        assert all(part in text for part in (_TASK, "Add column 7", subject, "shop/export.py")), text

    def after_window():
        subject = work(session := Session(site, "claude", {}))
        time.sleep(chance.uniform(0.2, 1.2))
        session.shell("marvin-watch beat")
        ends = parse(site.record("marvin/holding.alpha.json")["touched_at"]) + WINDOW * SECOND
        delay = (stamp.next()[0] - ends) / 1e6
        check_handoff(subject)
        session.kill()
        return delay

    def after_kill(*wrapper):
        session = Session(site, "claude", {}, wrapper)
        subject = work(session, take="") if wrapper else work(session)
        pid = int(session.shell("echo $PPID")[1])
        reaper = threading.Thread(target=session.process.wait)  # As the user's shell would.
        reaper.start()
        delay = _kill_to_start(pid, stamp, chance)[0]
        check_handoff(subject)
        reaper.join()
        session.kill()
        return delay

    windows = [after_window() for _ in range(ROUNDS)]
    under_run = [after_kill(PROGRAM, "run", "--force", "--") for _ in range(ROUNDS)]
    with_hooks = [after_kill() for _ in range(ROUNDS)]
    watcher.kill()
    monit, supervisord = ("monit", _monit(rig, chance)), ("supervisord", _supervisord(rig, chance))
    rig.report("end of the window to the successor", median(windows), "ms", times=1 / 10, baseline=monit)
    rig.report("kill under `run` to the successor", median(under_run), "ms", times=1 / 4, baseline=supervisord)
    rig.report("kill with hooks alone to the successor", median(with_hooks), "ms", times=1 / 5, baseline=supervisord)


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
