"""A real watcher, and a stand-in for `systemd-inhibit` that holds a lock on a file in place of logind's."""

import os
import sys

import pytest

from marvin_watch.system.files import is_locked
from tests.support.site import wait_for

# As over SSH, it refuses to block sleep.
INHIBIT = """
import fcntl, os, subprocess, sys
if "sleep" in sys.argv[1] or os.path.exists(os.path.expanduser("~/refuse")):
    sys.exit("Failed to inhibit: Access denied")
with open(os.path.expanduser("~/inhibited"), "w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)
    subprocess.run(sys.argv[-1:])
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the system's own program would come first")


@pytest.fixture
def is_held(site, tmp_path):
    (folder := tmp_path / "bin").mkdir()
    (folder / "systemd-inhibit").write_text(f"#!{sys.executable}\n{INHIBIT}")
    (folder / "systemd-inhibit").chmod(0o755)
    site.env["PATH"] = f"{folder}{os.pathsep}{site.env['PATH']}"
    return lambda: is_locked(tmp_path / "inhibited")


def test_the_machine_is_kept_awake_while_a_task_is_open_and_the_watcher_lives(site, watch, is_held, tmp_path):
    watcher = watch(site)
    assert not (tmp_path / "inhibited").exists()
    site.run("brief", "--objective", "Ship it", "--next", "Go on.")
    wait_for(is_held)
    site.run("done")
    wait_for(lambda: not is_held())
    site.run("brief", "--objective", "Ship more", "--next", "Go on.")
    wait_for(is_held)
    watcher.kill()
    wait_for(lambda: not is_held())


def test_doctor_says_whether_the_lock_can_really_be_had(site, is_held, tmp_path):
    assert "keeps this machine from idling" in " ".join(site.run("doctor", code=None).stdout.split())
    assert not is_held()
    (tmp_path / "refuse").touch()
    said = " ".join(site.run("doctor", code=None).stdout.split())
    assert "cannot keep this machine awake: Failed to inhibit: Access denied." in said
