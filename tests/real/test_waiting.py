"""Real permission prompts and questions in a terminal, and the terminal that was replaced."""

import sys
import time
from pathlib import Path

import pytest

from marvin_watch import Marvin
from tests.real.clis import question, trust
from tests.real.model import Call, Run, Write
from tests.real.terminal import Terminal
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE

COMMANDS = {
    "claude": ["claude", "--permission-mode", "default", "Go"],
    "codex": [
        *("codex", "--no-daemon", "--ask-for-approval", "on-request", "--sandbox", "read-only"),
        *("--enable", "default_mode_request_user_input", "Go"),
    ],
    "gemini": ["gemini", "--prompt-interactive", "Go"],
    "opencode": ["opencode", "--prompt", "Go"],
}
ASKS_FOR_SHELL = {"OPENCODE_PERMISSION": '{"bash": "ask"}'}
ENTER, ESCAPE = b"\r", b"\x1b"


def needing_permission(cli, command):
    escalated = {"cmd": command, "yield_time_ms": 30_000, "sandbox_permissions": "require_escalated"}
    return Call("exec_command", escalated | {"justification": "May I?"}) if cli == "codex" else Run(command)


@pytest.fixture
def under_run(agent, site):
    opened = []

    def start(cli, *script):
        it = agent(cli)
        (it.home / "bin/marvin-watch").symlink_to(Path(sys.executable).with_name("marvin-watch"))
        trust(cli, it.home, site.root)
        if cli == "gemini":
            site.run("hooks", "install", cli)
        it.model.script = list(script)
        opened.append(Terminal(["marvin-watch", "run", "--", *COMMANDS[cli]], it.env | ASKS_FOR_SHELL, site.root))
        return it, opened[-1]

    site.run("brief", "--objective", "Paint the shed", "--next", "Choose a colour")
    site.run("release")
    yield start
    for terminal in opened:
        terminal.close()


@pytest.mark.parametrize("cli", COMMANDS)
def test_a_prompt_is_a_wait_and_once_replaced_the_terminal_cannot_edit(cli, under_run, site, watch):
    long_command = "touch allowed; until test -e enough; do sleep 0.1; done"
    steps = [needing_permission(cli, long_command), question(cli, "Which colour?")]
    it, terminal = under_run(cli, *steps, needing_permission(cli, "touch never"))
    marvin = Marvin.open(site.root)

    def waiting():
        return (wait := marvin.status().waiting) and wait.question

    assert long_command in terminal.until(waiting, 120)
    terminal.press(ENTER, (site.root / "allowed").exists)
    terminal.until(lambda: not waiting())  # While the command still runs.
    (site.root / "enough").touch()
    terminal.until(lambda: waiting() == "Which colour? (Red / Blue)")
    terminal.press(ENTER, lambda: not it.model.script)
    terminal.until(lambda: "touch never" in (waiting() or ""))

    stays = ["sh", "-c", "cat > /dev/null; marvin-watch beat --busy-for 10m; sleep 600"]
    site.configure([{"name": "stand-in", "command": stays}], watch=AT_ONCE | {"quiet_after": 2})
    watcher = watch(site)
    assert "touch never" in watcher.wait("alert", kind="waiting")["body"]
    outlasted = time.time_ns() + 2 * 10**9
    wait_for(lambda: (site.channel / "marvin/holding.alpha.json").stat().st_mtime_ns > outlasted)
    assert watcher.states() == ["alive"]

    terminal.press(ESCAPE, lambda: not waiting())
    site.run("hand-over")  # By itself, a session that the human has stopped waits for them.
    watcher.wait("confirmed")
    # The mock's Codex model has no tool for edits.
    it.model.script = [Run("echo text > mine") if cli == "codex" else Write(str(site.root / "mine"), "text\n")]
    terminal.enter("I am back")
    terminal.until(lambda: it.model.heard("which would change it, was not run"))
    assert it.model.heard("stand-in was launched") and not (site.root / "mine").exists()
