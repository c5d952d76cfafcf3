"""The hooks in the makers' own programs, headless and in a terminal, with the real marvin-watch."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from marvin_watch import agents
from marvin_watch.agents.accounts import account_of
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import MINUTE, SECOND
from marvin_watch.hooks.witness import followed_transcript, record_if_ended
from marvin_watch.memory.ending import How
from marvin_watch.memory.task_store import read_tasks
from marvin_watch.memory.tasks import Turn
from marvin_watch.memory.terms import load_terms
from tests.hooks.sessions import lease
from tests.real.clis import trust, usage_limit
from tests.real.model import Run
from tests.real.terminal import Terminal
from tests.support.site import wait_for

EVERY_CLI = ["claude", "codex", "gemini"]
ALLOWING = {
    "claude": ["claude", "--permission-mode", "dontAsk", "--allowedTools", "Bash"],
    "codex": ["codex", "--sandbox", "workspace-write", "--config", "allow_login_shell=false"],
    "gemini": ["gemini", "--allowed-tools", "run_shell_command"],
}
HEADLESS = {"claude": ["-p"], "codex": ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]}
READY = {"claude": "shift+tab", "codex": "mock-model", "gemini": "Type your message"}
# The objective is in no command, so only a handoff can bring it to the model.
OBJECTIVE, TAKE = "Ship the café", Run("marvin-watch take")


@pytest.fixture
def hooked(agent, site):
    """`hooked("codex")`: that CLI, in a project that it trusts, with our hooks installed."""
    (site.channel / "tasks/t-1").mkdir(parents=True)  # A fleet, whose orchestrator takes the lease itself.
    site.run("brief", "--objective", OBJECTIVE)
    site.run("release")

    def set_up(cli):
        it, root = agent(cli), str(site.root)
        (it.home / "bin/marvin-watch").symlink_to(Path(sys.executable).with_name("marvin-watch"))
        (it.home / "bin/ferry").write_text(f'#!/bin/sh\necho "$@" >> {root}/orders\n')
        (it.home / "bin/ferry").chmod(0o755)
        trust(cli, it.home, site.root)
        site.run("hooks", "install", cli)
        return it

    return set_up


def headless(it, site):
    argv = [*ALLOWING[it.cli][:1], *HEADLESS.get(it.cli, []), *ALLOWING[it.cli][1:]]
    command = ["timeout", "--kill-after=5", "100", *argv]
    return subprocess.run(command, input="Go", env=it.env, cwd=site.root, capture_output=True, text=True)


class Chat(Terminal):
    def __init__(self, it, site, argv):
        super().__init__(argv, it.env, site.root)
        self.it, self.site = it, site

    def turn(self, prompt, *steps):
        """The model forgets what it heard before."""
        self.it.model.script, self.it.model.requests = list(steps), []
        self.enter(prompt)
        self.until(lambda: self.it.model.heard(prompt) and not self.it.model.script)
        self.until(
            lambda: not (task := read_tasks(self.site.project, time.time_ns()).open) or task.turn is not Turn.WORKING
        )


@contextmanager
def terminal(it, site, argv=None, first=True):
    opened = Chat(it, site, argv or ALLOWING[it.cli])
    try:
        if it.cli == "codex" and first:
            opened.shows("Trust all and continue")
            opened.enter("2")
        opened.shows(READY[it.cli])
        yield opened
    finally:
        opened.close()


@pytest.mark.parametrize("cli", EVERY_CLI)
def test_a_run_binds_beats_is_nudged_and_its_end_is_recorded(cli, hooked, site):
    it = hooked(cli)
    site.configure(watch={"quiet_after": "0.3s", "stale_after": "0.3s"})
    holding = site.channel / "marvin/holding.alpha.json"
    it.model.script = [Run(f"marvin-watch take && cp {holding} taken"), Run("sleep 0.3"), Run(f"cp {holding} later")]

    ended = headless(it, site)

    assert ended.returncode == 0, ended.stderr
    assert it.model.heard("no agent is in charge")
    taken, later = (json.loads((site.root / name).read_text()) for name in ("taken", "later"))
    assert later["taken_at"] == taken["taken_at"] and later["touched_at"] > taken["touched_at"]
    assert it.model.heard("without updating the brief")
    assert len([request for request in it.model.requests if request.get("tools")]) == 5  # One more turn, once.
    wait_for(lambda: lease(site).ended(How.BY_HAND))


def account(it):
    """As the watcher would know it for a successor with this environment."""
    return account_of(agents.named(it.cli), it.env | {"HOME": ""}, ())  # Its home is the usual one, to itself.


@pytest.mark.parametrize("cli", EVERY_CLI)
def test_a_headless_limit_is_recorded(cli, hooked, site):
    it, resets_at = hooked(cli), int(time.time()) + 7200
    it.model.script = [TAKE, usage_limit(cli, resets_at)]

    headless(it, site)

    limit = Death(Cause.USAGE_LIMIT, pytest.approx(resets_at * SECOND, abs=2 * MINUTE), *account(it))
    # Gemini CLI tells neither its hooks nor its transcript why it ended.
    assert wait_for(lambda: lease(site).death) == (Death(Cause.CRASHED, vendor=cli) if cli == "gemini" else limit)


@pytest.mark.parametrize("cli", EVERY_CLI)
def test_a_replaced_run_is_told_and_its_orders_are_stopped(cli, hooked, site):
    it = hooked(cli)
    site.add_agent("bravo")
    (site.root / "rival").write_text("marvin-watch take --force --agent bravo")
    commands = ["ferry order one", "sh rival", "ferry order two", "touch other-work"]
    it.model.script = [TAKE, *map(Run, commands), Run("marvin-watch take --force"), Run("ferry order three")]

    headless(it, site)

    assert it.model.heard("you were replaced as the agent in charge. bravo is in charge now")
    assert (site.root / "orders").read_text() == "order one\norder three\n"
    assert (site.root / "other-work").exists()


@pytest.mark.parametrize("cli", EVERY_CLI)
def test_the_handoff_comes_back_after_clear(cli, hooked, site):
    it = hooked(cli)
    with terminal(it, site) as screen:
        screen.turn("Begin now", TAKE, Run("true"))
        first = load_terms(site.project.home).bound
        assert not it.model.heard(OBJECTIVE)

        screen.enter("/clear")
        if cli == "codex":  # It starts the new session at the next prompt.
            screen.shows(READY[cli])
        else:
            screen.until(lambda: load_terms(site.project.home).bound.agent.session != first.agent.session)
        screen.turn("Carry on")

        assert it.model.heard(OBJECTIVE)
        assert (lease(site).term, lease(site).released) == (first.id, False)


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_the_handoff_comes_back_whole_after_compaction(cli, hooked, site):
    site.run("brief", "--decided", "-", "--next", "Review t-5", stdin="Keep the 決定 🚀 short\n" * 2000)
    site.run("release")
    it = hooked(cli)
    with terminal(it, site) as screen:
        screen.turn("Begin now", TAKE, Run("true"))
        screen.enter("/compact")
        screen.shows("ompacted")
        screen.turn("Carry on")

        assert it.model.heard(OBJECTIVE) and it.model.heard("Review t-5")
        assert not it.model.heard("tokens truncated") and not it.model.heard("Output too large")


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_limit_in_a_terminal_is_recorded_and_the_next_prompt_takes_the_lease_again(cli, hooked, site):
    it, resets_at = hooked(cli), int(time.time()) + 7200
    with terminal(it, site) as screen:
        it.model.script = [TAKE, usage_limit(cli, resets_at)]
        screen.enter("Begin now")
        if cli == "codex":
            screen.until(lambda: followed_transcript(site.project) and record_if_ended(site.project, time.time_ns()))
        death = screen.until(lambda: lease(site).death)
        assert death == Death(Cause.USAGE_LIMIT, pytest.approx(resets_at * SECOND, abs=2 * MINUTE), *account(it))

        screen.turn("Carry on")

        assert it.model.heard("you are in charge again")
        assert not lease(site).released


@pytest.mark.timeout(240)
def test_codex_terminals_that_share_a_server_are_not_mistaken_for_each_other(hooked, site):
    it = hooked("codex")
    config = it.home / ".codex/config.toml"
    usual = config.read_text().replace("daemon_auto_start = false", "")
    config.write_text(f'allow_login_shell = false\nsandbox_mode = "workspace-write"\n{usual}')
    with terminal(it, site, ["codex"]) as first:
        first.turn("Begin now", TAKE, Run("true"))
        assert any("app-server" in child.cmdline() for child in first.process.children(recursive=True))
        first.enter("/clear")
        first.turn("Carry on")
        assert it.model.heard(OBJECTIVE)
        runs = load_terms(site.project.home)

        with terminal(it, site, ["codex"], first=False) as second:
            second.enter("/clear")
            second.turn("Something else")

        assert it.model.heard("another session is in charge") and not it.model.heard(OBJECTIVE)
        assert load_terms(site.project.home) == runs


@pytest.mark.timeout(360)
def test_the_automatic_resume_of_a_replaced_claude_is_blocked(hooked, site):
    it = hooked("claude")
    site.add_agent("bravo")
    with terminal(it, site) as screen:
        it.model.script = [TAKE, usage_limit("claude", int(time.time()) + 30)]
        screen.enter("Begin now")
        screen.until(lambda: lease(site).death)
        site.run("take", "--agent", "bravo")
        it.model.script, it.model.requests = [], []

        screen.until(lambda: "you were replaced" in screen.text(), patience=280)

        assert not it.model.heard("usage limit has reset")
        assert lease(site).agent == "bravo"
