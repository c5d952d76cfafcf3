import gc
import os
import signal
import sys
import time
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support import warm
from tests.support.servers import Receiver
from tests.support.site import NO_SYSTEM_BUS, Site
from tests.support.watcher import Watcher, end_runs

sys.dont_write_bytecode = False  # Or every worker of every run compiles all the tests anew.

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Started in the background or under nohup, we inherit these as ignored, and so would every process under test.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_collection_finish():
    """All that is loaded by now lasts, so the garbage collector need not go through it again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="session")
def _commands_are_forked():
    with warm.serving():
        yield


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().startswith(("MARVIN_WATCH_", "FERRYMAN_")):
            monkeypatch.delenv(name)
    for name, value in NO_SYSTEM_BUS.items():
        monkeypatch.setenv(name, value)
    # The folders that a Site's own processes find under their HOME.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".local/state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    monkeypatch.setenv("FERRYMAN_STATE_DIR", str(tmp_path / "ferryman-state"))


@pytest.fixture
def site(tmp_path):
    """A project that is set up for the agent alpha."""
    return Site(tmp_path / "shop")


@pytest.fixture
def receivers():
    """Call it for a new HTTP server that takes alerts."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Receiver()))


@pytest.fixture
def phone(receivers):
    return receivers()


@pytest.fixture
def watch():
    """Call it with a site to start a watcher, which is ended with its successors after the test."""
    watchers = []

    def start(site, *words, ready=True, **options):
        watchers.append(Watcher(site, *words, **options))
        if ready:
            watchers[-1].wait("state")
        return watchers[-1]

    yield start
    for watcher in watchers:
        watcher.kill()
        print(f"A watcher, which ended with {watcher.process.returncode}:\n{watcher.log}")  # Shown if the test fails.
    for watcher in watchers:
        end_runs(watcher.site)
        assert "Traceback" not in watcher.log, watcher.log


@pytest.fixture
def zone():
    """`zone("UTC")` sets this process's time zone."""
    with pytest.MonkeyPatch.context() as patch:
        yield lambda name: (patch.setenv("TZ", name), time.tzset())
    time.tzset()
