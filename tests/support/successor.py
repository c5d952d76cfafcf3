"""Stand-in successors: `successor.py SCRIPT NAME`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

script, name = sys.argv[1:3]
note = {"name": name, "pid": os.getpid(), "env": dict(os.environ), "argv": sys.argv[3:], "children": []}
note["handoff"] = None if script == "deaf" else sys.stdin.read()

if script == "breeds":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sleeper = ["sleep", "300"]
    children = [
        subprocess.Popen(sleeper),
        subprocess.Popen(sleeper, start_new_session=True),
        subprocess.Popen(sleeper, start_new_session=True, env={"PATH": os.defpath}),
    ]
    note["children"] = [child.pid for child in children]

draft = Path(f"draft-{os.getpid()}")
draft.write_text(json.dumps(note))
draft.rename(f"started-{time.time_ns()}.json")

confirm = ["marvin-watch", "brief", "--next", f"Carried on by {name}."]
if script in ("works", "finishes", "breeds") and subprocess.call(confirm):
    sys.exit(1)  # No traceback: the watcher quotes our last words, and a traceback in its log fails the test.
if script == "limit":
    sys.exit("You've hit your usage limit. Try again in 3 hours 5 minutes.")
if script == "crashes":
    sys.exit(7)
if script == "floods":
    sys.stdout.write("chatter\n" * 3_000_000)
    sys.exit(1)
if script not in ("finishes", "exits"):
    # Until the test says how to end, or the watcher ends it.
    for _ in range(6000):
        if Path("exit-with").exists() and (code := Path("exit-with").read_text()):
            Path("exit-with").unlink()
            sys.exit(int(code))
        time.sleep(0.05)
