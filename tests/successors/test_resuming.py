"""When a fork stands and when a fresh start follows, with a script in the CLI's place."""

import json
import os
import socket
import subprocess
import sys

import pytest

from marvin_watch import agents
from marvin_watch.project import home
from marvin_watch.successors import fork_first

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


def test_only_the_locks_of_an_opencode_that_is_gone_are_marked_as_old(tmp_path):
    with subprocess.Popen(["true"]) as gone:
        here = socket.gethostname()
    owners = {"gone": (gone.pid, here), "living": (os.getpid(), here), "elsewhere": (gone.pid, f"not-{here}")}
    locks = tmp_path / ".local/state/opencode/locks"
    for name, (pid, host) in owners.items():
        (lock := locks / f"{name}.lock").mkdir(parents=True)
        (lock / "meta.json").write_text(json.dumps({"pid": pid, "hostname": host}))
        (lock / "heartbeat").touch()
    agents.named("opencode").tidy(tmp_path, {"HOME": str(tmp_path)})
    assert [file.parent.stem for file in locks.glob("*/heartbeat") if not file.stat().st_mtime] == ["gone"]
