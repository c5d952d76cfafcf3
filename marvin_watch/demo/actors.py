"""The demo's agents. Each is a real process that follows a script where a real one would ask a model."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from marvin_watch import agents

MARVIN_WATCH = [sys.executable, "-m", "marvin_watch"]
FIRST, SUCCESSOR = "agent", "night-shift"
IMITATED = agents.BUILT_IN[0]  # The CLI whose hook calls the first agent makes.
PROGRAM = "export.py"

_FIRST_HALF = """\
from orders import ORDERS

for order in ORDERS:
"""
_SECOND_HALF = "    print(*order, sep={separator!r})\n"


def work_until_killed() -> None:
    """It takes two prompts on standard input. It writes no brief, and tells only its hooks what happens."""

    def hook(event: str, **fields: object) -> None:
        payload = {"hook_event_name": event, "session_id": "demo", "cwd": os.getcwd(), **fields}
        _run(*MARVIN_WATCH, "hook", "--cli", IMITATED, given=json.dumps(payload))

    hook("SessionStart", source="startup")
    hook("UserPromptSubmit", prompt=input())
    hook("Stop", last_assistant_message=(reply := f"I will write {PROGRAM}."))
    _say(reply)
    hook("UserPromptSubmit", prompt=input())
    Path(PROGRAM).write_text(_FIRST_HALF, encoding="utf-8")
    hook("PostToolUse", tool_name="Write", tool_input={"file_path": os.path.abspath(PROGRAM)})
    _say(f"Understood. {PROGRAM} is half written, and not committed.")
    input()


def succeed() -> None:
    """It knows only what the handoff on standard input tells it."""
    handoff = sys.stdin.buffer.read().decode()
    _run(*MARVIN_WATCH, "beat")
    with_git = os.path.isdir(".git")
    if not (unfinished := re.search(r'Not committed:\n- "(.+?)"' if with_git else r"> I will write (.+)\.", handoff)):
        sys.exit("The handoff names no unfinished file.")
    if not (wish := re.search(r'(?m)^> .*with "(.)"', handoff)):
        sys.exit("The handoff does not say how to separate the columns.")
    file, separator = unfinished[1], wish[1]
    with open(file, "a", encoding="utf-8") as program:
        program.write(_SECOND_HALF.format(separator=separator))
    _say(f'I have finished {file}, with "{separator}" between the columns as you asked.')
    if with_git:
        _run("git", "add", file)
        _run("git", "commit", "-m", "Export the orders as CSV")
    _run(*MARVIN_WATCH, "done", "--summary", f"{file} prints the orders as CSV.")


def _say(words: str) -> None:
    print(words, flush=True)


def _run(*command: str, given: str = "") -> None:
    subprocess.run(command, input=given.encode(), stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    {FIRST: work_until_killed, SUCCESSOR: succeed}[sys.argv[1]]()
