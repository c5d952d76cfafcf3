"""A real `watch` process, and what it says."""

import json
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from marvin_watch.base.times import HOUR
from marvin_watch.project.home import Home
from marvin_watch.project.settings import Settings
from marvin_watch.state.budget_store import BudgetStore
from marvin_watch.successors.runs import Runs
from marvin_watch.system.files import is_locked
from tests.support import warm
from tests.support.ferry import Ferry
from tests.support.site import MARVIN_WATCH, PATIENCE, wait_for

# No waiting but the quiet window, which each test sets.
AT_ONCE = {"grace": 0, "settle": 0, "sync_delay": 0}
RIGGED = [sys.executable, str(Path(__file__).with_name("rigged.py"))]
BY_EVENTS_ALONE = {"program": RIGGED, "NO_GLANCE": "1"}


def successor(script, name="stand-in", **keys):
    """A `[[successor]]` table for one of the scripts in `successor.py`."""
    return {
        "name": name,
        "command": [sys.executable, str(Path(__file__).with_name("successor.py")), script, name],
        **keys,
    }


def starts(site):
    """What each stand-in successor noted as it started: its name, pid, handoff and environment."""
    files = sorted(site.root.glob("started-*.json"))
    return [json.loads(file.read_text()) for file in files]


def budget_of(site):
    return BudgetStore(site.project.home, Settings()).read()


def launches(site):
    """The times of those that count against the budget."""
    return tuple(bill.launched for bill in budget_of(site).bills if bill.launched)


def end_runs(site):
    runs = Runs(Home(site.home))
    for name in runs.names():
        runs.stop(name)
        wait_for(lambda name=name: not is_locked(runs.folder(name).lock), "a keeper to end")


class Watcher:
    def __init__(self, site, *words, program=MARVIN_WATCH, **env):
        self.site, self.lines = site, []
        self.process = warm.start([*program, "watch", "--json", *map(str, words)], site.root, site.env | env)
        self._reader = threading.Thread(target=lambda: self.lines.extend(self.process.stdout), daemon=True)
        self._reader.start()

    @property
    def log(self):
        return "".join(self.lines)

    def events(self, event, **fields):
        entries = (json.loads(line) for line in self.lines[:] if line.startswith("{") and line.endswith("\n"))
        return [entry for entry in entries if (fields | {"event": event}).items() <= entry.items()]

    def wait(self, event, times=1, patience=PATIENCE, **fields):
        """The event with these fields, once it has come this often."""

        def what():
            return f"{event} {fields} x{times} in:\n{self.log}"

        def found():
            has_ended = not self._reader.is_alive()
            events = self.events(event, **fields)[times - 1 :]
            assert events or not has_ended, f"The watcher ended without {what()}"
            return events

        return wait_for(found, what, patience)[0]

    def states(self):
        return [entry["state"] for entry in self.events("state")]

    def stop(self):
        self.process.terminate()
        return self.ended()

    def kill(self):
        self.process.kill()
        self.ended()

    def ended(self):
        wait_for(lambda: self.process.poll() is not None, lambda: f"the watcher to end, after:\n{self.log}")
        self._reader.join(10)
        return self.process.returncode


def died_long_ago(site):
    """A holder that has been silent for an hour, with a next step owed."""
    Ferry.of(site).brief(at=time.time_ns() - HOUR, objective="Ship the export", next="Review the work.")


@contextmanager
def repeating(work, every):
    done = threading.Event()

    def repeat():
        while not done.wait(every):
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def beating(holder):
    """Keep a holder alive."""
    return repeating(holder.take, every=0.2)


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
