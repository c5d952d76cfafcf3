"""A stand-in for Codex, run by Windows' Python. It notes how it was started, and obeys the file `order`."""

import ctypes
import json
import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path

argv, session = sys.argv[1:], f"session-{os.getpid()}"
flags = [word.removeprefix("--config=") for word in argv if word.startswith("--config=hooks=")]
hooks = tomllib.loads("\n".join(flags)).get("hooks", {})


def say(**record):
    print(json.dumps(record), flush=True)


def shell(command, **options):
    """No traceback: the watcher quotes our last words, and a traceback in its log fails the test."""
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, **options)
    if done.returncode:
        sys.exit(f"{command} exited with {done.returncode}.")
    return done.stdout


def hook(event, **fields):
    for group in hooks.get(event, []):
        payload = json.dumps({"hook_event_name": event, "session_id": session, "cwd": os.getcwd(), **fields})
        answer = shell(group["hooks"][0]["command"], input=payload.encode())
        if answer.strip():
            say(type="item.completed", item={"type": "agent_message", "text": f"I was told: {answer.decode()}"})


def obey(prompt=None, run=None, exit=None):
    if exit is not None:
        Path("order").unlink()  # Now, because `done` may get us stopped.
    if prompt:
        hook("UserPromptSubmit", prompt=prompt)
    if run:
        item, call = {"id": run, "type": "command_execution", "command": run}, {"command": run}
        say(type="item.started", item=item)
        hook("PreToolUse", tool_name="Bash", tool_input=call)
        shell(run)
        hook("PostToolUse", tool_name="Bash", tool_input=call)
        say(type="item.completed", item=item)
    if exit is not None:
        ctypes.windll.kernel32.ExitProcess(ctypes.c_uint(exit))
    Path("order").unlink()


note = {"argv": argv, "pid": os.getpid(), "handoff": sys.stdin.buffer.read().decode() if "exec" in argv else None}
say(type="thread.started", thread_id=session)
hook("SessionStart", source="startup")
Path(session).write_text(json.dumps(note))
Path(session).rename(f"started-{time.time_ns()}.json")
while "--at-once" not in argv:
    if os.path.exists("order"):
        obey(**json.loads(Path("order").read_text()))
    time.sleep(0.05)
