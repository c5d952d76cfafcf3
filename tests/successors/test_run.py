import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.site import MARVIN_WATCH, wait_for
from tests.support.terminal import Screen
from tests.support.watcher import AT_ONCE, starts, successor


def note(site):
    return site.record("marvin/holding.alpha.json")["note"]


@pytest.mark.parametrize(
    ("script", "code", "expected"),
    [
        ("exit 0", 0, "released"),
        ("exit 7", 7, "released: crashed"),
        ("kill -9 $$", 137, "released: crashed"),
        ("kill -INT $$", 130, "released"),
        ("marvin-watch release --note auth; exit 1", 1, "released: auth"),
    ],
)
def test_it_keeps_the_exit_code_and_records_the_end(site, script, code, expected):
    site.run("run", "--", "sh", "-c", script, code=code)
    assert note(site) == expected


def test_only_the_command_itself_writes_during_its_term(site):
    script = "marvin-watch beat && env -u MARVIN_WATCH_TERM marvin-watch beat; echo outsider $?; cat"
    assert site.run("run", "--", "sh", "-c", script, stdin="typed").stdout.endswith("outsider 3\ntyped")


def test_it_is_refused_while_another_holder_is_live(site):
    site.run("beat")
    assert "`marvin-watch run --force`" in site.run("run", "--", "touch", "ran", code=3).stderr
    assert not (site.root / "ran").exists()
    site.run("run", "--force", "--", "touch", "ran")


def test_a_replaced_command_does_not_release_its_successor(site):
    site.run("run", "--", "env", "-u", "MARVIN_WATCH_TERM", "marvin-watch", "take", "--force")
    assert site.json("status")["state"] == "alive"


def test_a_missing_program_takes_no_lease(site):
    assert "no-such-agent" in site.run("run", "--", "no-such-agent", code=1).stderr
    assert site.json("status")["state"] == "vacant"


def test_the_terminal_is_the_commands_and_ctrl_c_reaches_it_once(site):
    # No handler: Python runs none for a signal that comes just before a blocking read.
    agent = """
import os, signal, sys
awaited = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", sys.stdin.isatty(), os.tcgetpgrp(0) == os.getpgrp(), flush=True)
assert signal.sigwait(awaited) == signal.SIGUSR1
print("passed on", flush=True)
presses = 0
while signal.sigwait(awaited) == signal.SIGINT:
    presses += 1
    print("pressed", flush=True)
sys.exit(40 + presses)
"""
    terminal, its_end = pty.openpty()
    process = subprocess.Popen(
        [*MARVIN_WATCH, "run", "--", sys.executable, "-c", agent],
        cwd=site.root,
        env=site.env,
        preexec_fn=lambda: os.login_tty(its_end),
    )
    os.close(its_end)
    screen = Screen(process, terminal)
    screen.wait("ready True True")
    # Until `run` knows its command, it keeps every signal for it, even one from the keyboard.
    process.send_signal(signal.SIGUSR1)
    screen.wait("passed on")
    # Held still, `run` meets its own copy of the signal after the command has taken the first.
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    os.write(terminal, b"\x03")
    screen.wait("pressed")
    process.terminate()
    process.send_signal(signal.SIGCONT)
    assert process.wait(30) == 41


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_is_passed_on_and_the_successor_starts_without_a_quiet_window(site, watch, number):
    site.configure([successor("works")], watch=AT_ONCE)
    watcher = watch(site)
    script = "marvin-watch brief --objective Ship && touch ready && exec sleep 60"
    process = subprocess.Popen([*MARVIN_WATCH, "run", "--", "sh", "-c", script], cwd=site.root, env=site.env)
    wait_for((site.root / "ready").exists)
    process.send_signal(number)
    assert process.wait() == 128 + number
    watcher.wait("state", state="gone", cause="crashed")
    assert "> Ship" in wait_for(lambda: starts(site))[0]["handoff"]
