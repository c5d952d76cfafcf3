"""When a fork stands and when a fresh start follows, with a script in the CLI's place."""

import json
import os
import socket
import subprocess
import sys

import psutil
import pytest

from marvin_watch import agents
from marvin_watch.project import home
from marvin_watch.successors import fork_first
from tests.support.site import wait_for

CALL = """echo '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"1","name":"Bash"}]}}'"""
LIMIT = """echo '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected"}}'"""
FULL = """echo '{"type":"result","is_error":true,"result":"Prompt is too long"}'"""


@pytest.mark.parametrize(
    ("fork", "patience", "code"),
    [
        (f"{CALL}; exit 0", 30, 0),
        (f"{CALL}; kill -KILL $$", 30, -9),
        (f"{LIMIT}; exit 1", 30, 1),
        ("echo No conversation found; exit 1", 30, "afresh"),
        ("exit 0", 30, "afresh"),
        (f"{CALL}; {FULL}; exit 1", 30, "afresh"),
        ("sleep 600", 1, "afresh"),
    ],
)
def test_a_fork_stands_once_it_works_or_meets_a_limit(fork, patience, code, tmp_path):
    (transcript := tmp_path / "session.jsonl").touch()
    request = fork_first.Request("claude", "id", str(transcript), [], "short", patience)
    home.save(tmp_path / "fork.json", request._asdict())
    script = f'echo "given $(cat)"; if [ "$1" = --resume ]; then {fork}; else exit 7; fi'
    argv = [sys.executable, "-m", fork_first.__name__, tmp_path / "fork.json", "sh", "-c", script, "sh"]

    ended = subprocess.run(argv, input="whole", capture_output=True, text=True, env={"PATH": "/usr/bin:/bin"})

    assert "given short" in ended.stdout and ("given whole" in ended.stdout) == (code == "afresh")
    assert ended.returncode == (7 if code == "afresh" else code)


def expired_locks(home, **locks):
    """Each lock is given as its files. opencode dates it by its heartbeat, or without one by its folder."""
    folders = {name: home / f".local/state/opencode/locks/{name}.lock" for name in locks}
    for name, files in locks.items():
        folders[name].mkdir(parents=True)
        for file, text in files.items():
            (folders[name] / file).write_text(text)
    agents.named("opencode").tidy(home, {"HOME": str(home)})
    return [name for name, lock in folders.items() if not next(lock.glob("heartbeat"), lock).stat().st_mtime]


def test_only_the_locks_of_an_opencode_that_is_gone_are_marked_as_old(tmp_path):
    def lock_of(pid, host=None):
        return {"heartbeat": "", "meta.json": json.dumps({"pid": pid, "hostname": host or socket.gethostname()})}

    with subprocess.Popen(["true"]) as gone:
        pass
    with subprocess.Popen(["true"]) as zombie:
        wait_for(lambda: psutil.Process(zombie.pid).status() == psutil.STATUS_ZOMBIE)
        locks = {"gone": lock_of(gone.pid), "zombie": lock_of(zombie.pid), "living": lock_of(os.getpid())}
        assert expired_locks(tmp_path, **locks, elsewhere=lock_of(gone.pid, "another host")) == ["gone", "zombie"]


@pytest.mark.parametrize("running_in", ["this home", "another home"])
def test_a_lock_that_names_nobody_is_marked_as_old_unless_an_opencode_may_be_taking_it(running_in, tmp_path):
    half_made = {"empty": {}, "beating": {"heartbeat": ""}, "unwritten": {"heartbeat": "", "meta.json": ""}}
    stand_in = tmp_path / "opencode"
    stand_in.write_text("#!/bin/sh\nread line\n")
    stand_in.chmod(0o755)
    with subprocess.Popen([stand_in], stdin=subprocess.PIPE, env={"HOME": str(tmp_path / running_in)}) as running:
        wait_for(lambda: psutil.Process(running.pid).environ())
        expired = expired_locks(tmp_path / "this home", **half_made)
    assert expired == ([] if running_in == "this home" else list(half_made))
