import shutil

import pytest

from tests.real.conftest import only_loopback  # noqa: F401
from tests.support.watcher import Watcher
from tests.windows import prefix
from tests.windows.machine import WindowsSite


@pytest.fixture
def site(tmp_path):
    """A project on a Windows that has just started, and is shut down after the test."""
    with prefix.booted():
        for ours in (".claude", ".codex", "AppData/Local/marvin-watch", "AppData/Roaming/marvin-watch"):
            for folder in prefix.DRIVE.glob(f"users/*/{ours}"):  # What an earlier test left in the user's home.
                shutil.rmtree(folder)
        yield WindowsSite(tmp_path / "Ann's shop")


@pytest.fixture
def watch(site):
    watchers = []

    def start():
        watchers.append(Watcher(site, program=site.program))
        watchers[-1].wait("state")
        return watchers[-1]

    yield start
    for watcher in watchers:
        assert "Traceback" not in watcher.log, watcher.log
