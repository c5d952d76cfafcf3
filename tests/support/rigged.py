"""The real command line, with a fault rigged in from outside.

KILL_AT=step:when:n   SIGKILL itself `before` or `after` the nth time it takes that step.
CLEAN_DURING=step:n   Lose our folder bit by bit, as to `git clean -x`, the nth time it takes that step.
CLOCK_FILE=path       Add the seconds in that file to the wall clock.
HANG_FILE=path        Hang in every decision for as long as that file exists, and touch path.reached.
FREEZE=writer         SIGSTOP itself as soon as it holds the write lock.
FREEZE=keeper         SIGSTOP each keeper as soon as it is started.
DEAF=1                Lose every file event.
NO_GLANCE=1           Never glance at the folder unasked, so that only an event can be in time.
"""

import inspect
import os
import shutil
import signal
import sys
import time
from pathlib import Path

from marvin_watch.alerts import courier
from marvin_watch.base.times import HOUR
from marvin_watch.cli.main import main
from marvin_watch.memory import writer
from marvin_watch.state import database
from marvin_watch.successors.runs import Runs
from marvin_watch.watcher import actions, engine, project_loop

STEPS = {
    "look": (engine.Engine, "gather"),
    "verdict": (engine, "decide"),
    "save": (database, "save"),
    "token": (writer, "save_local_term"),
    "holding": (writer.Writer, "_write_holding"),
    "lease": (actions, "take_lease"),
    "spawn": (Runs, "start"),
    "release": (actions, "release"),
    "delivery": (courier, "send"),
}


def rig_kill(step, when, times):
    owner, name = STEPS[step]
    real, calls = getattr(owner, name), []

    def point(now):
        if now == when:
            calls.append(now)
            if len(calls) == int(times):
                os.kill(os.getpid(), signal.SIGKILL)

    def rigged(*args, **keys):
        point("before")
        result = real(*args, **keys)
        point("after")
        return result

    async def rigged_async(*args):
        point("before")
        result = await real(*args)
        point("after")
        return result

    setattr(owner, name, rigged_async if inspect.iscoroutinefunction(real) else rigged)


def rig_clean(step, times):
    owner, name = STEPS[step]
    real, calls = getattr(owner, name), []

    def rigged(*args):
        calls.append(args)
        if len(calls) != int(times):
            return real(*args)
        shutil.rmtree(".marvin-watch/inbox" if step == "look" else ".marvin-watch/channel")
        try:
            return real(*args)
        finally:
            shutil.rmtree(".marvin-watch")

    setattr(owner, name, rigged)


def rig_hang(file):
    real = engine.decide

    def rigged(*args):
        while file.exists():
            file.with_suffix(".reached").touch()
            time.sleep(0.05)
        return real(*args)

    engine.decide = rigged


def rig_frozen_keeper():
    real = Runs.warm_up

    def rigged(self):
        (keeper := real(self)).send_signal(signal.SIGSTOP)
        return keeper

    Runs.warm_up = rigged


def rig_frozen_writer():
    real = writer.Writer

    def rigged(*args, **keywords):
        os.kill(os.getpid(), signal.SIGSTOP)
        return real(*args, **keywords)

    writer.Writer = rigged


if __name__ == "__main__":
    if frozen := os.environ.get("FREEZE"):
        {"writer": rig_frozen_writer, "keeper": rig_frozen_keeper}[frozen]()
    if point := os.environ.get("KILL_AT"):
        rig_kill(*point.split(":"))
    if point := os.environ.get("CLEAN_DURING"):
        rig_clean(*point.split(":"))
    if file := os.environ.get("CLOCK_FILE"):
        true_time = time.time_ns
        time.time_ns = lambda: true_time() + int(Path(file).read_text()) * 10**9
    if hang := os.environ.get("HANG_FILE"):
        rig_hang(Path(hang))
    if os.environ.get("DEAF"):
        project_loop.ProjectLoop.on_file = lambda self, path: None
    if os.environ.get("NO_GLANCE"):
        engine._GLANCE = HOUR
    sys.exit(main())
