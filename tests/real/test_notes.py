"""Session notes from the makers' own programs under `run`, with no hook installed, after a SIGKILL."""

import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from marvin_watch import Marvin
from marvin_watch.base.times import SECOND
from tests.hooks.sessions import lease
from tests.real.clis import full_context, question, trust, usage_limit
from tests.real.model import Call, Run, Say, has_tools
from tests.real.terminal import Terminal, family, kill
from tests.real.test_waiting import ASKS_FOR_SHELL, ESCAPE, needing_permission
from tests.real.test_waiting import COMMANDS as IN_A_TERMINAL
from tests.support.site import MARVIN_WATCH, wait_for

TASK = "Port the exporter. Never touch the café's header."
COMMANDS = {
    "claude": ["claude", "-p", "--permission-mode", "dontAsk", "--allowedTools", "Bash"],
    "codex": [
        "codex",
        "exec",
        "--skip-git-repo-check",
        "-s",
        "danger-full-access",
        "-c",
        "tools.update_plan.enabled=true",
    ],
    "gemini": ["gemini", "--skip-trust", "--approval-mode", "yolo"],
    "opencode": ["opencode", "run", "--auto"],
}
PLANS = {
    "claude": [Call("TaskCreate", {"subject": "Write the reader", "description": "All of it"})],
    "codex": [Call("update_plan", {"plan": [{"step": "Write the reader", "status": "pending"}]})],
    "gemini": [],  # It has a to-do list only on a terminal.
    "opencode": [
        Call("todowrite", {"todos": [{"content": "Write the reader", "status": "pending", "priority": "low"}]})
    ],
}


def start(it, site, prompt, *before):
    env = it.env | {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
    process = psutil.Popen(
        ["timeout", "100", *before, *COMMANDS[it.cli]], stdin=subprocess.PIPE, env=env, cwd=site.root
    )
    with process.stdin:
        process.stdin.write(prompt.encode())
    return process


@pytest.mark.timeout(300)
@pytest.mark.parametrize("cli", COMMANDS)
def test_the_notes_outlive_the_agent_and_hold_only_its_own_session(agent, site, cli):
    it = agent(cli)
    (site.root / "planted").write_text("TOOL OUTPUT")
    it.model.script = [*PLANS[cli], Run("cat planted"), Run("touch busy; sleep 200")]
    holder = start(it, site, TASK, *MARVIN_WATCH, "run", "--")
    try:
        wait_for((site.root / "busy").exists, patience=100)
        it.model.script = [Say("ANOTHER REPLY")]
        assert start(it, site, "ANOTHER SESSION").wait() == 0
    finally:
        kill(family(holder))
    assert it.model.heard("TOOL OUTPUT") and it.model.heard("ANOTHER SESSION")
    notes = site.json("resume")["session"]
    assert (notes["first_prompt"]["text"], notes["prompts"], notes["problem"]) == (TASK, [], None)
    assert [todo["text"] for todo in notes["todos"]] == ["Write the reader"] * len(PLANS[cli])
    assert "TOOL OUTPUT" not in str(notes) and "ANOTHER" not in str(notes)

    it.model.script = [Say("The reader is done.")]
    assert start(it, site, "Write a reader.", *MARVIN_WATCH, "run", "--force", "--").wait() == 0
    notes = site.json("resume")["session"]
    assert (notes["first_prompt"]["text"], notes["prompts"]) == ("Write a reader.", [])  # A new session, a new task.
    assert notes["last_reply"] == "The reader is done."


def test_opencodes_limit_is_a_death_although_it_waits(agent, site):
    it = agent("opencode")
    resets_at = int(time.time()) + 7200
    it.model.script = [usage_limit("opencode", resets_at)]
    holder = start(it, site, TASK, *MARVIN_WATCH, "run", "--")
    try:
        death = wait_for(lambda: it.model.requests and lease(site).death, patience=100)
    finally:
        kill(family(holder))
    assert death.cause == "usage-limit" and abs(death.until / SECOND - resets_at) < 200


def test_opencodes_summary_is_noted_and_its_subagent_is_not(agent, site):
    it = agent("opencode")
    errand = Call("task", {"description": "Look", "prompt": "SUBAGENT TASK", "subagent_type": "general"})
    overflow, answer = full_context("opencode"), it.model.answer
    it.model.script = [errand, Say("SUBAGENT REPLY"), overflow, Say("Carried on.")]

    def overflowing_once(request):
        if (step := answer(request)) is overflow:
            it.model.script.remove(overflow)
        return step if has_tools(request) else Say("The summary.")

    it.model.answer = overflowing_once
    start(it, site, TASK, *MARVIN_WATCH, "run", "--").wait()
    notes = site.json("resume")["session"]
    assert it.model.heard("SUBAGENT REPLY") and "SUBAGENT" not in str(notes)
    assert (notes["summary"], notes["last_reply"], notes["prompts"]) == ("The summary.", "Carried on.", [])


SLASH_COMMANDS = {
    "claude": (".claude/commands/ship.md", "Ship $ARGUMENTS, and keep the changelog."),
    "gemini": (".gemini/commands/ship.toml", 'prompt = "Ship {{args}}, and keep the changelog."'),
    "opencode": (".opencode/command/ship.md", "Ship $ARGUMENTS, and keep the changelog."),
}
PIXEL = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d4944415478da63fccfc0500f000485018084a98c210000000049454e44ae426082"
)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("cli", COMMANDS)
def test_an_answer_a_refusal_an_image_and_a_slash_command_in_a_terminal(agent, site, cli):
    it, marvin = agent(cli), Marvin.open(site.root)
    (it.home / "bin/marvin-watch").symlink_to(Path(sys.executable).with_name("marvin-watch"))
    trust(cli, it.home, site.root)
    (site.root / "shot.png").write_bytes(PIXEL)
    if cli in SLASH_COMMANDS:
        name, text = SLASH_COMMANDS[cli]
        (site.root / name).parent.mkdir(parents=True)
        (site.root / name).write_text(text)
    if cli == "gemini":
        site.run("hooks", "install", cli)
    it.model.script = [question(cli, "Which colour?"), needing_permission(cli, "touch never")]

    def asks(words):
        return (wait := marvin.status().waiting) and words in wait.question

    def says(line):
        it.model.script = [Say(f"Seen: {line}")]
        terminal.enter(line)
        terminal.until(lambda: not it.model.script)

    argv = ["marvin-watch", "run", "--", *IN_A_TERMINAL[cli]]
    with closing(Terminal(argv, it.env | ASKS_FOR_SHELL, site.root)) as terminal:
        terminal.until(lambda: asks("Which colour?"), 120)
        terminal.press(b"\r", lambda: not it.model.script)
        terminal.until(lambda: asks("touch never"))
        terminal.press(ESCAPE, lambda: not asks("touch never"))
        says("Use mktemp.")
        terminal.until(lambda: time.monotonic() - terminal.drawn_at > 1.5)
        os.write(terminal.keys, f"\x1b[200~{site.root}/shot.png\x1b[201~".encode())
        terminal.drawn_at = time.monotonic()
        says(" Like this.")
        if cli in SLASH_COMMANDS:
            says("/ship v2")
        says("Good night.")

    answer, refusal, reason, image, *commands, _ = site.json("resume")["session"]["prompts"]
    assert (answer["kind"], answer["text"]) == ("answer", "Red") and "Blue" in answer["question"]
    assert refusal["kind"] == "refusal" and "touch never" in refusal["question"] and reason["text"] == "Use mktemp."
    assert ".png" in image["attached"] and image["asked"] == "Seen: Use mktemp."
    assert len(commands) == int(cli in SLASH_COMMANDS)
    assert all("/ship v2" in str(each) and "keep the changelog" in str(each) for each in commands)
