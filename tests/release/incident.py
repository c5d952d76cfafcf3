"""Plays a bad night through the installed `marvin-watch`, cuts the power, and keeps the files. See `write-project`.

Claude Code holds Marvin through its hooks and hits a limit. One successor hits a limit too, one crashes, and the third
never confirms, which spends the budget. No alert can be delivered. The human acks and pauses.
"""

import json
import os
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil

SHOP, SERVER, GUEST = Path("/srv/shop"), Path("/srv/server"), Path("/srv/guest")
CHANNEL = SHOP / ".marvin-watch/channel"
SAMPLES = Path("tests/data/agent-samples/claude")
TRANSCRIPT = Path("/srv/home/.claude/projects/-srv-shop/session.jsonl")
CONFIG = """\
[watch]
grace = 0
settle = 0
sync_delay = 0

[alerts]
urls = ["json://127.0.0.1:8099/phone"]

[launch]
confirm_within = "8s"
backoff = "20m"
max_per_hour = 3
max_per_day = 3

[[successor]]
preset = "claude"

[[successor]]
name = "spent"
command = ["sh", "-c", "cat >/dev/null; echo \\"You've hit your usage limit. Try again in 3 hours.\\"; exit 1"]

[[successor]]
name = "broken"
command = ["sh", "-c", "cat >/dev/null; exit 7"]

[[successor]]
name = "mute"
command = ["sh", "-c", "cat >/dev/null; echo thinking; sleep 600"]
"""


def marvin(*words, at=SHOP, text=""):
    done = subprocess.run(["marvin-watch", *map(str, words)], cwd=at, input=text, text=True, stdout=subprocess.PIPE)
    done.check_returncode()
    return done.stdout


def hook(event, **fields):
    own = {"session_id": "session-1", "cwd": str(SHOP), "transcript_path": str(TRANSCRIPT)}
    payload = json.loads((SAMPLES / f"hook-{event}.json").read_text()) | own | fields
    installed = json.loads((SHOP / ".claude/settings.json").read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    marvin(*installed.split()[1:], text=json.dumps(payload))


def watch(at):
    return subprocess.Popen(["marvin-watch", "watch", "--json"], cwd=at, stdout=subprocess.PIPE, text=True)


def hear(watcher, **fields):
    next(line for line in watcher.stdout if fields.items() <= json.loads(line).items())


def wait_for(condition):
    while not condition():
        time.sleep(0.05)


def set_up():
    for folder in (SHOP, SERVER, GUEST, TRANSCRIPT.parent):
        folder.mkdir(parents=True)
    marvin("init")
    marvin("init", "--agent", "server", "--channel", CHANNEL, at=SERVER)
    marvin("init", "--agent", "guest", "--channel", CHANNEL, at=GUEST)
    marvin("trust", "server")
    (SHOP / ".marvin-watch/config.toml").write_text(CONFIG)
    marvin("hooks", "install", "claude")
    marvin("hooks", "install", "codex")
    marvin("hooks", "install", "gemini")
    (SHOP / "marvin-watch.service").write_text(marvin("service", "install", "--print"))


def work_until_the_limit():
    hook("SessionStart")
    hook("UserPromptSubmit")
    said = marvin(
        *("brief", "--objective", "Ship the export", "--constraints", "Never touch the public CSV header"),
        *("--decided", "Stream the rows", "--next", "Review t-05"),
    )
    hook("PostToolUse", tool_input={"command": "marvin-watch brief --next ..."}, tool_response={"stdout": said})
    line = json.loads((SAMPLES / "transcript-usage-limit.jsonl").read_text())
    line["timestamp"] = datetime.now(UTC).isoformat(timespec="milliseconds")
    line["quotaLimits"]["resetsAt"] = int(time.time()) + 7200
    TRANSCRIPT.write_text(json.dumps(line) + "\n")
    hook("StopFailure-rate_limit")


def keep(target):
    """A name that starts with a dot would hide from git, or be taken for this checkout's own."""
    for file in filter(Path.is_file, SHOP.rglob("*")):
        copy = target.joinpath(*(f"dot-{part[1:]}" if part[0] == "." else part for part in file.parts[3:]))
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())


def main():
    set_up()
    config = SERVER / ".marvin-watch/config.toml"
    config.write_text(f'agent = "server"\nchannel = "{CHANNEL}"\n')
    watchers = [watch(SERVER)]
    wait_for((CHANNEL / "marvin/watch/watcher.server.json").exists)
    watchers.append(watcher := watch(SHOP))
    hear(watcher, event="state")
    work_until_the_limit()
    hear(watcher, event="launch", successor="mute")
    wait_for(lambda: any("thinking" in log.read_text() for log in SHOP.glob(".marvin-watch/logs/*")))
    # A keeper that is held still cannot obey, so the run stays in the middle of being stopped.
    children = psutil.Process(watcher.pid).children(recursive=True)
    for keeper in children:
        if "marvin_watch.successors.keeper" in keeper.cmdline():
            keeper.suspend()
    hear(watcher, event="stopping")
    marvin("ack")
    marvin("pause", "--for", "1h")
    hear(watcher, event="paused")
    wait_for(lambda: '"paused"' in marvin("history", "--json"))
    for process in (*watchers, *children):
        if psutil.pid_exists(process.pid):
            os.kill(process.pid, signal.SIGKILL)
    keep(Path(sys.argv[1]))


if __name__ == "__main__":
    main()
