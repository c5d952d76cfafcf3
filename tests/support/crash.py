"""One round of killing the watcher in the middle of a takeover, with other mishaps thrown in."""

from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from marvin_watch import Marvin
from marvin_watch.project.home import Home
from marvin_watch.successors.keeper_guard import is_keeper
from marvin_watch.system.process_tree import thaw
from tests.support.freeze import frozen_beat
from tests.support.repository import Repository
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, is_running, starts, successor

MISHAPS = ("edit_config", "break_config", "empty_config", "freeze_keepers", "freeze_writer", "git_clean")


def set_scene(site, phone):
    """A dead holder, a successor that fails, and one that works."""
    died_long_ago(site)
    site.configure(
        [successor("crashes", "first"), successor("works", "second")], watch=AT_ONCE, alerts={"urls": [phone.url]}
    )


class Mishaps(ExitStack):
    """None is undone before the round is over."""

    def __init__(self, site):
        super().__init__()
        self.site, self.config = site, site.home / "config.toml"
        self.good = self.config.read_text()
        self.repository = Repository(site.root)
        Marvin.open(site.root).status()  # As its author would check it. That makes it the last good config.

    def edit_config(self):
        self.config.write_text(self.good + 'max_runtime = "4h"\n')

    def break_config(self):
        self.config.write_text(self.good + "max_runtime = 4h\n")

    def empty_config(self):
        self.config.write_text("")

    def freeze_keepers(self):
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if is_keeper(process) and Path(process.cwd()) == Home(self.site.home).state:
                    process.suspend()
                    self.callback(thaw, process)

    def freeze_writer(self):
        # It has no key, so once it is woken it is no sign of life.
        self.enter_context(frozen_beat(self.site, "--agent", "nobody"))

    def git_clean(self):
        # It exits 1 if a watcher writes to a folder that it is removing.
        self.repository.git("clean", "-xfd", "--exclude=started-*", "--exclude=draft-*", check=False)


def restart_and_check(site, phone, watch, kills=1):
    watcher, marvin = watch(site), Marvin.open(site.root)
    phone.wait("is gone")
    phone.wait("all clear")
    wait_for(lambda: (status := marvin.status()).state == "alive" and not status.undelivered_alerts)
    assert [start["name"] for start in starts(site)] == ["first", "second"], watcher.log
    assert is_running(starts(site)[1]["pid"])
    assert "Ship the export" in starts(site)[1]["handoff"]
    # A notification that was delivered but not yet marked is sent again. No other is.
    assert len(phone.alerts) - len(phone.titled("config")) <= 2 + kills, phone.alerts
