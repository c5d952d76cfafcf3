"""How each real CLI's session moves its task, with no instructions and no command of ours."""

import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from marvin_watch import Marvin
from marvin_watch.hooks.witness import record_if_ended, with_transcript
from marvin_watch.memory.task_store import read_tasks
from marvin_watch.memory.tasks import TaskState, Turn
from marvin_watch.memory.terms import load_terms
from tests.hooks.sessions import lease
from tests.nights.evening import ALLOWED
from tests.real.clis import trust
from tests.real.model import Refuse, Run, Say
from tests.real.terminal import Terminal

STARTS = {
    "claude": ["claude", *ALLOWED["claude"], "--"],
    "codex": ["codex", "--no-daemon", "--dangerously-bypass-hook-trust", *ALLOWED["codex"]],
    "gemini": ["gemini", *ALLOWED["gemini"], "-i"],
    "opencode": ["marvin-watch", "run", "--", "opencode", "--prompt"],
    "gemini, with no hooks": ["marvin-watch", "run", "--", "gemini", *ALLOWED["gemini"], "-i"],
}
HEADLESS = {
    "claude": ["claude", "-p"],
    "codex": ["codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"],
}
BAD_REQUEST = Refuse(400, {"type": "error", "error": {"type": "invalid_request_error", "message": "No such knob"}})
PATIENCE = 120


@pytest.fixture
def signed_in(agent, site):
    def sign_in(cli, hooks=True):
        it = agent(cli)
        (it.home / "bin/marvin-watch").symlink_to(Path(sys.executable).with_name("marvin-watch"))
        trust(cli, it.home, site.root)
        if hooks:
            site.run("hooks", "install", cli)
        return it

    return sign_in


def current(site):
    return with_transcript(read_tasks(site.project, time.time_ns()), load_terms(site.project.home).bound).current


@pytest.mark.parametrize("how", STARTS)
def test_a_chat_a_question_a_long_call_and_an_api_error(how, signed_in, site):
    it = signed_in(how.partition(",")[0], hooks=STARTS[how][0] != "marvin-watch")
    it.model.script = [Say("It parses.")]
    with closing(Terminal([*STARTS[how], "What does it do"], it.env, site.root)) as terminal:
        terminal.until(lambda: (task := current(site)) and task.state is TaskState.FINISHED, PATIENCE)
        assert current(site).text == "What does it do"
        assert not lease(site).released

        it.model.script = [Run("touch began; until test -e enough; do sleep 0.2; done"), Say("One is done. Go on?")]
        terminal.enter("Port it")
        terminal.until((site.root / "began").exists, PATIENCE)
        terminal.until(lambda: current(site).turn is Turn.WORKING)
        if "no hooks" not in how:
            assert list(site.project.home.calls.iterdir())
        (site.root / "enough").touch()
        terminal.until(lambda: current(site).turn is Turn.ASKED, PATIENCE)
        assert Marvin.open(site.root).status().waiting.question == "One is done. Go on?"

        it.model.script = [BAD_REQUEST]
        terminal.enter("Yes")
        terminal.until(lambda: record_if_ended(site.project, time.time_ns()) or lease(site).death, PATIENCE)
        task = current(site)
        assert (task.id, task.state) == (1, TaskState.OPEN)
        assert "No such knob" in task.error


@pytest.mark.parametrize("cli", HEADLESS)
def test_a_headless_session_takes_no_lease_and_a_typo_is_no_death(cli, signed_in, site):
    it = signed_in(cli)
    for argv in ([*HEADLESS[cli], "Summarise"], ["marvin-watch", "run", "--", cli, "--contnue"]):
        with closing(Terminal(argv, it.env, site.root)) as terminal:
            terminal.until(lambda terminal=terminal: terminal.process.poll() is not None, PATIENCE)
    assert it.model.heard("Summarise")
    assert current(site) is None
    assert lease(site).released and not lease(site).death


def test_an_interrupt_and_plan_mode_in_claude_code(signed_in, site):
    it = signed_in("claude")
    it.model.script = [Run("sleep 600")]
    with closing(
        Terminal(["claude", "--permission-mode", "plan", "--allowedTools=Bash", "--", "Plan it"], it.env, site.root)
    ) as terminal:
        terminal.until(lambda: not it.model.script and list(site.project.home.calls.glob("*")), PATIENCE)
        assert current(site).planning
        terminal.press(b"\x1b", lambda: current(site).turn is Turn.INTERRUPTED)
