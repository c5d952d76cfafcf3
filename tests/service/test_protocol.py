"""What a real watcher says to a service manager's socket, and how it takes a reload."""

import os
import shutil
import signal
import socket
import sys
from contextlib import suppress

import pytest

from tests.support.site import PATIENCE, wait_for
from tests.support.watcher import AT_ONCE, Watcher, died_long_ago, is_running, starts, successor

# While the file `trouble` exists, a tick hangs or raises.
TROUBLED = """
import os, sys, time
from marvin_watch.cli.main import main
from marvin_watch.watcher import engine, project_loop

def tick(self, hints, real=engine.Engine.tick):
    while os.path.exists("trouble"):
        assert os.environ["TROUBLE"] == "hangs"
        time.sleep(0.02)
    return real(self, hints)

engine.Engine.tick, project_loop._STUCK_AFTER = tick, 2 * 10**9
sys.exit(main())
"""


class Listener(socket.socket):
    def __init__(self, address):
        super().__init__(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.bind(address.replace("@", "\0"))
        self.env = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "300000"}

    def next(self, patience=PATIENCE):
        self.settimeout(patience)
        with suppress(TimeoutError, BlockingIOError):
            return self.recv(4096).decode()
        return None

    def so_far(self):
        return list(iter(lambda: self.next(patience=0), None))


@pytest.fixture
def listener(request, site, monkeypatch):
    monkeypatch.chdir(site.root)  # A socket's path must be short, so it is a relative one.
    abstract = getattr(request, "param", None) == "abstract"
    if abstract and sys.platform != "linux":
        pytest.skip("only Linux has abstract sockets")
    with Listener(f"@marvin-watch-test-{os.urandom(8).hex()}" if abstract else "notify") as bound:
        yield bound


@pytest.mark.parametrize("listener", ["path", "abstract"], indirect=True)
def test_ready_then_the_watchdog_then_stopping(site, watch, listener):
    watcher = watch(site, ready=False, **listener.env)
    assert listener.next() == "READY=1"
    assert [listener.next() for _ in range(3)] == ["WATCHDOG=1"] * 3
    # Held still, or its feeds could fill the socket's short queue and crowd out the last word.
    watcher.process.send_signal(signal.SIGSTOP)
    listener.so_far()
    watcher.process.terminate()
    watcher.process.send_signal(signal.SIGCONT)
    wait_for(lambda: listener.next() == "STOPPING=1", "STOPPING=1")
    assert watcher.ended() == 0


def test_no_watchdog_is_fed_unless_asked(site, watch, listener):
    watch(site, NOTIFY_SOCKET="notify").stop()
    assert listener.so_far() == ["READY=1", "STOPPING=1"]


def test_a_watcher_that_cannot_start_is_never_ready(site, watch, listener):
    site.configure(watch={"quiet_after": "soon"})
    assert watch(site, ready=False, **listener.env).ended() == 1
    assert listener.so_far() == []


def test_a_socket_that_is_gone_does_not_stop_the_watching(site, watch):
    watcher = watch(site, NOTIFY_SOCKET=str(site.root / "gone"), WATCHDOG_USEC="300000")
    site.run("take")
    watcher.wait("state", state="alive")


@pytest.mark.parametrize("trouble", ["hangs", "raises"])
def test_the_watchdog_starves_while_the_ticks_fail(site, listener, trouble):
    watcher = Watcher(site, program=[sys.executable, "-c", TROUBLED], TROUBLE=trouble, **listener.env)
    try:
        watcher.wait("state")
        wait_for(lambda: listener.next() == "WATCHDOG=1", "the watchdog")
        (site.root / "trouble").touch()
        site.run("take")
        watcher.wait("alert", kind="fault")
        wait_for(lambda: listener.next(patience=1) is None, "a silence as long as ten feeds")
        (site.root / "trouble").unlink()
        site.run("beat")
        assert listener.next() == "WATCHDOG=1"
    finally:
        watcher.kill()


def test_a_moved_project_feeds_the_watchdog_until_a_restart_would_find_one_in_its_place(site, watch, listener):
    site.configure(watch=AT_ONCE)
    watcher = watch(site, **listener.env)
    moved = site.root.rename(site.root.with_name("moved"))
    watcher.process.send_signal(signal.SIGHUP)  # Any reason for a tick.
    watcher.wait("alert", kind="fault")
    listener.so_far()
    assert [listener.next() for _ in range(5)] == ["WATCHDOG=1"] * 5
    shutil.rmtree(site.root, ignore_errors=True)  # In case the move met a tick half way.
    shutil.copytree(moved / site.home.name, site.home)
    watcher.process.send_signal(signal.SIGHUP)
    wait_for(lambda: listener.next(patience=1) is None, "a silence as long as ten feeds")


def test_a_good_config_is_taken_up_and_a_bad_one_leaves_it_in_force(site, watch, phone):
    site.configure(watch=AT_ONCE)
    watcher = watch(site)
    site.configure(watch=AT_ONCE, alerts={"urls": [phone.url]})
    watcher.process.send_signal(signal.SIGHUP)
    watcher.wait("reloaded")

    site.configure(alerts={"urls": [], "remind_evry": "1h"})
    watcher.process.send_signal(signal.SIGHUP)
    assert "The old config stays in force" in watcher.wait("warning")["text"]
    assert "Did you mean `remind_every`?" in watcher.log
    assert len(watcher.events("reloaded")) == 1

    site.channel.rename(site.root / "unmounted")
    watcher.wait("state", state="blind")
    assert "channel" in wait_for(lambda: phone.alerts, "an alert")[0]["message"]


def test_a_successor_outlives_a_restart_and_cannot_speak_to_the_manager(site, watch, listener):
    site.configure([successor("works")], watch=AT_ONCE)
    died_long_ago(site)
    first = watch(site, **listener.env)
    first.wait("confirmed")
    assert first.stop() == 0
    watch(site, **listener.env).wait("state", state="alive")
    (started,) = starts(site)
    assert is_running(started["pid"])
    assert not started["env"].keys() & listener.env.keys()
