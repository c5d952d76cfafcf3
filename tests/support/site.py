"""A project in a temporary folder, driven through the real command line."""

import json
import os
import sys
import time
from pathlib import Path

from marvin_watch.agents.interface import toml
from marvin_watch.project.locate import open_project
from marvin_watch.project.setup import set_up
from tests.support import warm

DATA = Path(__file__).parents[1] / "data"
MARVIN_WATCH = [sys.executable, "-m", "marvin_watch"]
PATIENCE = 90  # Seconds. Only a failure waits so long, and a busy host can stand still for most of a minute.
NO_SYSTEM_BUS = {"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={os.devnull}"}  # Or a test would keep the machine awake.


def wait_for(condition, what="the condition", patience=PATIENCE):
    """The condition's first true value."""
    give_up = time.monotonic() + patience
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < give_up, f"Timed out waiting for {what() if callable(what) else what}"
        # A condition that runs a command must not take the processor from what it waits for.
        time.sleep(min(0.02 + 2 * (time.monotonic() - asked), 0.3))


def environment(home, **extra):
    """Nothing of the machine that runs the tests."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    return {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8", **NO_SYSTEM_BUS, **extra}


class Site:
    program = MARVIN_WATCH

    def __init__(self, root, agent="alpha", channel=None, init=True):
        self.root, self.agent = root, agent
        self.home = root / ".marvin-watch"
        self.channel = channel or self.home / "channel"
        self.env = environment(root.parent)
        root.mkdir(parents=True, exist_ok=True)
        if init:
            set_up(root, agent, channel)

    @property
    def project(self):
        return open_project(self.root)

    def add_agent(self, name):
        """Another trusted name with its key on this machine."""
        set_up(self.root, name)

    def configure(self, successors=(), **tables):
        lines = [f"agent = {toml(self.agent)}", f"channel = {toml(str(self.channel))}"]
        for header, keys in [
            *((f"[{name}]", keys) for name, keys in tables.items()),
            *(("[[successor]]", keys) for keys in successors),
        ]:
            lines += [header, *(f"{key} = {toml(value)}" for key, value in keys.items())]
        (self.home / "config.toml").write_text("\n".join(lines) + "\n")

    def run(self, *words, code=0, stdin="", **env):
        """`code=None` takes any exit code."""
        given = stdin if isinstance(stdin, bytes) else stdin.encode()
        done = warm.run([*self.program, *map(str, words)], self.root, self.env | env, given)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        assert code in (None, done.returncode), f"exit {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def json(self, *words):
        return json.loads(self.run(*words, "--json").stdout)

    def record(self, path):
        return json.loads((self.channel / path).read_bytes())
