"""Stand-ins for the agent CLIs that the tutorials name: `stand_in.py claude|codex ARGUMENTS`."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from marvin_watch import Marvin

SAMPLES = Path(__file__).parents[1] / "data/agent-samples"


def run(*command):
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True).stdout


def fire(sample, **fields):
    """Call the installed hooks with a payload that the real program once sent, and show what they answer."""
    payload = json.loads((SAMPLES / f"claude/hook-{sample}.json").read_bytes())
    payload |= {"session_id": str(os.getpid()), "cwd": os.getcwd(), "transcript_path": "", **fields}
    settings = Path.home() / ".claude/settings.json"
    for group in json.loads(settings.read_bytes())["hooks"][payload["hook_event_name"]]:
        for hook in group["hooks"]:
            subprocess.run(hook["command"], shell=True, input=json.dumps(payload), text=True, check=True)


def claude():
    """Each line is a prompt, unless it names something that the agent does or suffers."""
    fire("SessionStart")
    for line in map(str.strip, sys.stdin):
        match line:
            case "(briefs)":
                run("marvin-watch", "brief", "--objective", "Ship the export", "--next", "Review the results")
            case "(edits)":
                Path("export.py").write_text("for order in ORDERS:\n")
            case "(hits its limit)":
                fire("StopFailure-rate_limit")
            case "(is killed)":
                os.kill(os.getpid(), signal.SIGKILL)
            case _:
                fire("UserPromptSubmit", prompt=line)
        print(f"Did: {line}", flush=True)


def codex():
    """It notes what it is told, and finishes the file once the human has said more."""
    told = Path.home() / "told-to-codex"
    told.write_text(sys.stdin.read())
    print(json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": "Carrying on."}}), flush=True)
    marvin = Marvin.open()
    marvin.beat()
    if rehearsed := re.search(r"Replace the text of (\S+)", told.read_text()):
        finish(rehearsed[1], "ready\n")
        return
    while not (message := marvin.listen()):
        time.sleep(0.1)
    told.write_text(told.read_text() + message)
    finish("export.py", "    print(order)\n")


def finish(file, text):
    with open(file, "a") as program:
        program.write(text)
    run("git", "add", file)
    run("git", "commit", "-m", "Export the orders")
    run("marvin-watch", "done", "--summary", "The export is in.")


{"claude": claude, "codex": codex}[sys.argv[1]]()
