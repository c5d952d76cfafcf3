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
REFUSAL = "refusal.txt"  # In the demo's home folder, for the story to show.

_FIRST_HALF = """\
from orders import ORDERS

for order in ORDERS:
"""
_SECOND_HALF = "    print(*order, sep={separator!r})\n"
_HEADER = 'print("item{separator}price")\n'
_QUESTION = """\
The prices have commas in them, so I see two ways:
1. Separate the columns with ",", and put the prices in quotes.
2. Separate the columns with ";".
Which do you want?"""


def work_until_killed() -> None:
    """It takes two prompts on standard input. It writes no brief, and tells only its hooks what happens."""

    def hook(event: str, **fields: object) -> None:
        payload = {"hook_event_name": event, "session_id": "demo", "cwd": os.getcwd(), **fields}
        _run(*MARVIN_WATCH, "hook", "--cli", IMITATED, given=json.dumps(payload))

    hook("SessionStart", source="startup")
    hook("UserPromptSubmit", prompt=input())
    hook("Stop", last_assistant_message=_QUESTION)
    _say(" ".join(_QUESTION.splitlines()))
    hook("UserPromptSubmit", prompt=input())
    Path(PROGRAM).write_text(_FIRST_HALF, encoding="utf-8")
    hook("PostToolUse", tool_name="Write", tool_input={"file_path": os.path.abspath(PROGRAM)})
    _say(f"Understood. {PROGRAM} is half written, and not committed.")
    input()


def succeed() -> None:
    """It knows only what the handoff on standard input tells it, and what the check says."""
    handoff = sys.stdin.buffer.read().decode()
    _run(*MARVIN_WATCH, "beat")
    choice = re.search(r"(?m)^> go with (\d)", handoff)
    option = choice and re.search(rf'(?m)^> {choice[1]}\. Separate the columns with "(.)"', handoff)
    if not option:
        sys.exit("The handoff does not say how to separate the columns.")
    program, separator = Path(PROGRAM), option[1]
    program.write_text(_FIRST_HALF + _SECOND_HALF.format(separator=separator), encoding="utf-8")
    done = [*MARVIN_WATCH, "done", "--summary", f"{PROGRAM} prints the orders as CSV."]
    refusal = subprocess.run(done, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8", check=False)
    if "header" not in refusal.stderr:
        sys.exit("The check did not ask for a header.")
    Path.home().joinpath(REFUSAL).write_text(refusal.stderr, encoding="utf-8")
    program.write_text(_HEADER.format(separator=separator) + program.read_text(encoding="utf-8"), encoding="utf-8")
    if os.path.isdir(".git"):
        _run("git", "add", PROGRAM)
        _run("git", "commit", "-m", "Export the orders as CSV")
    _say(f'I have added the header. {PROGRAM} has "{separator}" between the columns, as you chose.')
    _run(*done)


def _say(words: str) -> None:
    print(words, flush=True)


def _run(*command: str, given: str = "") -> None:
    subprocess.run(command, input=given.encode(), stdout=subprocess.DEVNULL, check=True)


if __name__ == "__main__":
    {FIRST: work_until_killed, SUCCESSOR: succeed}[sys.argv[1]]()
