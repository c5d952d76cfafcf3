import json
import os
import pty
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.endings.samples import sample
from tests.support.site import MARVIN_WATCH, PATIENCE, wait_for
from tests.support.terminal import Screen
from tests.support.watcher import AT_ONCE, is_running, starts, successor


def note(site):
    return site.record("marvin/holding.alpha.json")["note"]


def on_new_terminal(site, *command, program=MARVIN_WATCH):
    """`run` and the far end of its terminal."""
    terminal, its_end = pty.openpty()
    words = [*program, "run", "--", *command]
    process = subprocess.Popen(words, cwd=site.root, env=site.env, preexec_fn=lambda: os.login_tty(its_end))
    os.close(its_end)
    return process, terminal


def pid_in(file):
    return int(wait_for(lambda: file.exists() and file.read_text()))


@pytest.mark.parametrize(
    ("script", "code", "expected"),
    [
        ("exit 0", 0, "released"),
        ("exit 7", 7, "released: crashed"),
        ("kill -9 $$", 137, "released: crashed"),
        ("kill -INT $$", 130, "released: by hand"),
        ("kill -HUP $$", 129, "released: by hand"),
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
    process, terminal = on_new_terminal(site, sys.executable, "-c", agent)
    screen = Screen(process, terminal)
    screen.wait("ready True True")
    process.send_signal(signal.SIGUSR1)
    screen.wait("passed on")
    # Held still, `run` meets its own copy of the signal after the command has taken the first.
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    os.write(terminal, b"\x03")
    screen.wait("pressed")
    process.terminate()
    process.send_signal(signal.SIGCONT)
    assert process.wait(PATIENCE) == 41


def test_ctrl_c_while_the_command_is_being_started_reaches_it_once(site):
    agent = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR1})
print("ready", flush=True)
signal.sigwait({signal.SIGINT})
print("pressed", flush=True)
signal.sigwait({signal.SIGUSR1})
sys.exit(41 + len(signal.sigpending()))
"""
    slow_start = """
import os, signal, subprocess, sys
from marvin_watch.cli.main import main
def start(*args, real=subprocess.Popen, **keywords):
    child = real(*args, **keywords)
    input()
    signal.raise_signal(signal.SIGUSR1)
    return child
subprocess.Popen = start
sys.exit(main())
"""
    process, terminal = on_new_terminal(site, sys.executable, "-c", agent, program=[sys.executable, "-c", slow_start])
    screen = Screen(process, terminal)
    screen.wait("ready")
    os.write(terminal, b"\x03")
    screen.wait("pressed")
    os.write(terminal, b"\n")
    assert process.wait(PATIENCE) == 41


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([], "released: by hand"),
        (["SessionStart", "UserPromptSubmit", "Stop"], "released: left by the human"),
        (["SessionStart", "UserPromptSubmit"], "released: crashed"),
    ],
)
def test_a_closed_terminal_is_a_death_only_in_mid_turn(site, events, expected):
    for event in events:
        payload = json.loads(sample(f"claude/hook-{event}.json")) | {"session_id": "one", "cwd": str(site.root)}
        (site.root / event).write_text(json.dumps(payload))
    # Like a real CLI, it fails on the dead terminal and does not die of the signal.
    hooks = "".join(f"marvin-watch hook <{event} >/dev/null; " for event in events)
    process, terminal = on_new_terminal(site, "sh", "-c", f"trap '' HUP; {hooks}echo $$ >ready; read line; exit 1")
    pid_in(site.root / "ready")
    os.close(terminal)
    assert process.wait(PATIENCE) == 1
    assert note(site) == expected


def test_a_kill_between_turns_with_steps_left_is_a_death_whatever_the_cli_announces(site, tmp_path):
    for event in ("SessionStart", "BeforeAgent", "AfterAgent"):
        payload = json.loads(sample(f"gemini/hook-{event}.json")) | {"session_id": "one", "cwd": str(site.root)}
        (site.root / event).write_text(json.dumps(payload))
    program = tmp_path / "gemini"
    steps = ("hook <SessionStart", "hook <BeforeAgent", "brief --next Test", "hook <AfterAgent")
    program.write_text("#!/bin/sh\n" + "".join(f"marvin-watch {step} >/dev/null\n" for step in steps) + "kill -9 $$\n")
    program.chmod(0o755)
    process, terminal = on_new_terminal(site, program)
    Screen(process, terminal)
    assert process.wait(PATIENCE) == 137
    assert note(site) == "released: crashed (gemini)"


@pytest.mark.parametrize(("keys", "next_step"), [(b"/exit\n", "Review"), (b"\x03", "Review"), (b"/exit\n", "")])
def test_leaving_by_hand_is_a_release_and_warns_of_a_successor_that_will_come(site, watch, keys, next_step):
    site.configure([successor("works")], watch=AT_ONCE | {"grace": "10m"})
    watcher = watch(site)
    script = f"trap 'exit 1' INT; marvin-watch brief --objective Ship --next '{next_step}'; echo ready; read line"
    process, terminal = on_new_terminal(site, "sh", "-c", script)
    screen = Screen(process, terminal)
    screen.wait("ready")
    os.write(terminal, keys)
    process.wait(PATIENCE)
    screen.reader.join(10)
    watcher.wait("state", state="released")
    assert note(site) == "released: by hand"
    assert ("successor will start, in 10m" in screen.text) == ("marvin-watch pause" in screen.text) == bool(next_step)
    assert not starts(site)


@pytest.mark.parametrize("victim", ["run", "launcher"])
def test_the_agent_behind_a_launcher_is_ended_before_the_release(site, victim):
    script = "echo $$ >launcher; setsid env -i sh -c 'echo $$ >agent; exec sleep 60'; true"
    process = subprocess.Popen([*MARVIN_WATCH, "run", "--", "sh", "-c", script], cwd=site.root, env=site.env)
    agent = pid_in(site.root / "agent")
    process.terminate() if victim == "run" else os.kill(pid_in(site.root / "launcher"), signal.SIGKILL)
    wait_for(lambda: note(site) == "released: crashed")
    assert not is_running(agent)
    process.wait()


def test_after_a_release_what_was_detached_stays_and_so_does_a_watcher(site):
    script = """
        exec >/dev/null 2>&1
        sleep 60 & echo $! >attached
        marvin-watch watch & echo $! >watcher
        setsid sh -c 'echo $$ >detached; exec sleep 60' &
        until [ -s detached -a -s .marvin-watch/watcher.lock ]; do sleep 0.05; done
    """
    site.run("run", "--", "sh", "-c", script)
    left = {name: pid for name in ("attached", "detached", "watcher") if is_running(pid := pid_in(site.root / name))}
    for pid in left.values():
        psutil.Process(pid).kill()
    assert set(left) == {"detached", "watcher"}


def test_what_the_config_names_outlives_even_a_crash(site):
    site.configure(launch={"spare": ["sleep"]})
    script = "sleep 60 >/dev/null 2>&1 & echo $! >spared; until ps -o comm= $! | grep -q sleep; do :; done; exit 1"
    site.run("run", "--", "sh", "-c", script, code=1)
    assert is_running(pid_in(site.root / "spared"))
    psutil.Process(pid_in(site.root / "spared")).kill()


@pytest.mark.parametrize("code", [0, 1])
def test_editors_and_browsers_are_spared_and_what_was_ended_is_named(site, code):
    for name in ("code", "firefox", "chrome", "codex-worker"):
        shutil.copy(shutil.which("sh"), site.root / name)
    script = f"""
        exec >/dev/null 2>&1
        ./code -c 'sleep 60 & echo $! >its-child; echo $$ >editor; wait' &
        setsid ./firefox -c 'echo $$ >browser; sleep 60; true' &
        ./chrome -c 'echo $$ >headless; sleep 60; true' --headless=new &
        ./codex-worker -c 'echo $$ >worker; sleep 60; true' &
        until [ -s editor -a -s browser -a -s headless -a -s worker ]; do sleep 0.05; done
        exit {code}
    """
    said = site.run("run", "--", "sh", "-c", script, code=code).stderr
    pids = {name: pid_in(site.root / name) for name in ("editor", "its-child", "browser", "headless", "worker")}
    left = {name for name, pid in pids.items() if is_running(pid)}
    for process in [psutil.Process(pids[name]) for name in left - {"its-child"}]:
        for each in (process, *process.children()):
            each.kill()
    assert left == {"editor", "its-child", "browser"}
    assert f"process {pids['worker']} (codex-worker)" in said and f"process {pids['headless']} (chrome)" in said
    assert "firefox" not in said and "launch.spare" in said


def test_a_command_that_leaves_nothing_running_ends_without_a_word(site):
    assert site.run("run", "--", "false", code=1).stderr == ""


def test_a_signal_is_passed_on_and_the_successor_starts_without_a_quiet_window(site, watch):
    site.configure([successor("works")], watch=AT_ONCE)
    watcher = watch(site)
    script = "marvin-watch brief --objective Ship && touch ready && exec sleep 60"
    process = subprocess.Popen([*MARVIN_WATCH, "run", "--", "sh", "-c", script], cwd=site.root, env=site.env)
    wait_for((site.root / "ready").exists)
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    watcher.wait("state", state="gone", cause="crashed")
    assert "> Ship" in wait_for(lambda: starts(site))[0]["handoff"]
