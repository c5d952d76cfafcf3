"""The installed service under a real systemd user manager, which lives in namespaces of its own."""

import json
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from marvin_watch.project.home import Home
from marvin_watch.setup.service import service_name
from marvin_watch.state import database
from tests.support.site import MARVIN_WATCH, wait_for
from tests.support.watcher import AT_ONCE, starts, successor

WATCHDOG = 8
# No journal runs here.
DROP_IN = f"[Service]\nWatchdogSec={WATCHDOG}\nRestartSec=0.2\nLimitCORE=0\nStandardOutput=append:%h/watcher.log\n"


class Manager:
    def __init__(self, site, first_process):
        self._site, self.unit = site, f"{service_name(site.root)}.service"
        self._inside = ["nsenter", f"--target={first_process}", "--pid", "--mount", "--cgroup"]

    def run(self, *command):
        env = self._site.env | {"XDG_RUNTIME_DIR": "/run/user"}
        done = subprocess.run([*self._inside, *map(str, command)], env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}{self.log()}"
        return done.stdout.strip()

    def marvin_watch(self, *words):
        return self.run(*MARVIN_WATCH, "-C", self._site.root, *words)

    def systemctl(self, *words):
        return self.run("systemctl", "--user", *words, self.unit)

    def show(self, name):
        return self.systemctl("show", "--value", "--property", name)

    def log(self):
        file = Path(self._site.env["HOME"], "watcher.log")
        return file.read_text() if file.exists() else ""

    def wait(self, event, times=1):
        def seen():
            events = database.history(Home(self._site.home).database)
            return [each for _, each in events if each["event"] == event][times - 1 :]

        return wait_for(seen, lambda: f"{event} x{times} in:\n{self.log()}")[0]


@pytest.fixture
def manager(site, tmp_path):
    drop_ins = tmp_path / ".config/systemd/user/marvin-watch-.service.d"
    drop_ins.mkdir(parents=True)
    (drop_ins / "test.conf").write_text(DROP_IN)
    # It lasts as long as its input, so that even a test that is killed leaves nothing running.
    command = [Path(__file__).with_name("with-systemd"), "sh", "-c", "echo up && exec cat"]
    with (
        open(tmp_path / "manager.log", "w+") as errors,
        subprocess.Popen(command, env=site.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors) as outer,
    ):
        if not outer.stdout.readline():
            outer.wait()
            errors.seek(0)
            pytest.skip(f"This machine cannot run a private systemd user manager: {errors.read().strip()}")
        (unshare,) = psutil.Process(outer.pid).children()
        yield Manager(site, unshare.children()[0].pid)
    assert outer.returncode == 0, "Its cgroup could not be removed."


def test_readiness_reload_the_watchdog_and_a_successor_that_outlives_them(site, manager):
    site.configure([successor("works")], watch=AT_ONCE)
    site.run("brief", "--next", "Review.")
    manager.marvin_watch("service", "install")
    # It returns only once the watcher has said that it is ready.
    assert (manager.show("SubState"), manager.show("UnitFileState")) == ("running", "enabled")
    first = int(manager.show("MainPID"))
    assert json.loads(manager.marvin_watch("status", "--json"))["watcher_pid"] == first

    manager.systemctl("reload")
    manager.wait("reloaded")  # The file is unchanged, so only the signal can have asked for it.
    assert int(manager.show("MainPID")) == first

    site.run("release", "--note", "crashed")
    manager.wait("confirmed")
    (started,) = starts(site)
    manager.systemctl("restart")
    manager.wait("ready", times=2)

    manager.run("kill", "-STOP", manager.show("MainPID"))  # Only the watchdog can end this.
    wait_for(lambda: (manager.show("NRestarts"), manager.show("SubState")) == ("1", "running"), manager.log)
    manager.wait("ready", times=3)
    assert site.json("status")["state"] == "alive"

    manager.marvin_watch("service", "uninstall")
    manager.run("kill", "-0", started["pid"])
    status = site.json("status")
    assert not status["watcher_running"] and status["successors"][0]["running"] and starts(site) == [started]


def test_a_moved_project_is_not_restarted_and_its_reminders_go_on(site, manager, phone, tmp_path):
    site.configure(watch=AT_ONCE | {"quiet_after": 30}, alerts={"urls": [phone.url], "remind_every": "5s"})
    manager.marvin_watch("service", "install")
    manager.wait("state")

    # To this process the manager's namespace is a container.
    outside = site.json("status")
    assert (outside["watcher_running"], outside["watcher_pid"]) == (True, None)
    assert "process" not in site.run("watch", code=1).stderr

    site.root.rename(tmp_path / "moved")
    phone.wait("not working")
    starved_by = time.monotonic() + WATCHDOG + 1
    while time.monotonic() < starved_by:
        phone.wait("not working", times=len(phone.titled("not working")) + 1)
    assert (manager.show("NRestarts"), manager.show("SubState")) == ("0", "running")
