"""The watcher itself is held up."""

import os
import pty
import subprocess
import termios

import pytest

from tests.support.site import MARVIN_WATCH, PATIENCE, wait_for
from tests.support.watcher import AT_ONCE, RIGGED, died_long_ago, successor


def test_a_stopped_terminal_holds_up_neither_the_alert_nor_the_exit(site, phone):
    died_long_ago(site)
    site.configure(watch=AT_ONCE, alerts={"urls": [phone.url]})
    _, terminal = pty.openpty()
    termios.tcflow(terminal, termios.TCOOFF)
    watcher = subprocess.Popen([*MARVIN_WATCH, "watch"], cwd=site.root, env=site.env, stdout=terminal)
    try:
        phone.wait("is gone")
        watcher.terminate()
        assert watcher.wait(PATIENCE) == 0
    finally:
        watcher.kill()


def test_a_hung_read_alerts_again_and_again_and_then_gives_the_all_clear(site, phone, watch, tmp_path):
    site.configure(watch=AT_ONCE | {"quiet_after": 3}, alerts={"urls": [phone.url], "remind_every": 1})
    (tmp_path / "hang").touch()
    watch(site, ready=False, program=RIGGED, HANG_FILE=str(tmp_path / "hang"))
    assert "has hung" in phone.wait("not working", times=2)["message"]
    (tmp_path / "hang").unlink()
    phone.wait("works again")


def test_a_hung_read_does_not_hold_up_the_exit(site, watch, tmp_path):
    watcher = watch(site, program=RIGGED, HANG_FILE=str(tmp_path / "hang"))
    (tmp_path / "hang").touch()
    site.run("beat")
    wait_for((tmp_path / "hang.reached").exists)
    assert watcher.stop() == 0


def test_a_channel_that_may_not_be_read_is_plain_blindness(site, watch):
    without_roots_rights = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    site.run("beat")
    site.configure(watch=AT_ONCE)
    site.channel.chmod(0)
    watcher = watch(site, program=[*without_roots_rights, *MARVIN_WATCH])
    watcher.wait("alert", kind="blind")
    site.channel.chmod(0o700)
    wait_for(lambda: watcher.states()[-1] == "alive")
    assert not watcher.events("alert", kind="fault")


@pytest.mark.parametrize("env", [{'"A=B"': "c"}, {"A": "\0"}])
def test_an_environment_that_no_process_can_have_fails_that_successor_alone(site, watch, env):
    died_long_ago(site)
    site.configure([successor("works", "odd", env=env), successor("works")], watch=AT_ONCE)
    watcher = watch(site)
    assert "could not be started" in watcher.wait("alert", kind="launch-failed")["body"]
    watcher.wait("confirmed")
