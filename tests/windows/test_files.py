"""Windows does not replace a file that is open, and its shells quote in their own ways."""

import json

from tests.windows.machine import PYTHON

# It lets go of the file a moment after a new one has been made ready beside it.
_READER = """
import glob, os, sys, time
with open(sys.argv[1]):
    print("reading", flush=True)
    while not glob.glob(os.path.join(os.path.dirname(sys.argv[1]), ".*.tmp")):
        time.sleep(0.01)
    time.sleep(float(sys.argv[2]))
"""
_BRIEF = ".marvin-watch/channel/marvin/brief.alpha.json"


def test_a_brief_waits_for_a_reader_but_not_for_ever(site):
    site.run("brief", "--next", "First")
    assert site.start(PYTHON, "-c", _READER, _BRIEF, "0.3").stdout.readline() == "reading\n"
    site.run("brief", "--next", "Second")
    assert site.record("marvin/brief.alpha.json")["next"] == "Second"

    assert site.start(PYTHON, "-c", _READER, _BRIEF, "600").stdout.readline() == "reading\n"
    assert "another program has it open" in site.run("brief", "--next", "Third", code=1).stderr
    assert site.record("marvin/brief.alpha.json")["next"] == "Second"
    assert not list(site.channel.glob("marvin/.*.tmp"))


def test_hooks_run_in_cmd_from_a_path_with_a_space(site):
    file = site.root / ".claude/settings.json"
    file.parent.mkdir()
    old = {"type": "command", "command": "'C:/Program Files/marvin/Scripts/marvin-watch.EXE' hook"}
    file.write_text(json.dumps({"hooks": {"SessionStart": [{"hooks": [old]}]}}))
    site.run("hooks", "install", "claude")
    ((handler,),) = (group["hooks"] for group in json.loads(file.read_text())["hooks"]["SessionStart"])

    payload = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": "Port the importer"})
    script = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1], shell=True))"
    site.call(PYTHON, "-c", script, handler["command"], stdin=payload)
    assert "Port the importer" in site.run("queue").stdout
    assert not {*"\"'\\"} & set(handler["command"])  # So PowerShell and Git Bash read it as cmd does.

    site.run("hooks", "uninstall", "claude")
    assert not file.exists()
