"""Only the run that took the lease counts."""

import shlex
import sys
from uuid import uuid4

import pytest

from marvin_watch.base.times import MINUTE
from marvin_watch.hooks import respond
from marvin_watch.system.process import ProcessInfo
from tests.hooks.sessions import HOOK, context, lease, refusal
from tests.support.ferry import Ferry

EVERY_CLI = ["claude", "codex", "gemini"]
ALWAYS_DUE = {"MARVIN_WATCH_WATCH__QUIET_AFTER": "0.3s"}
NESTED = shlex.join([sys.executable, "-c", f"import os; os.system({HOOK!r})"])


@pytest.mark.parametrize("cli", EVERY_CLI)
def test_the_holders_tool_calls_beat_and_a_workers_do_not(cli, site, session, holder):
    orchestrator, worker = holder(cli, **ALWAYS_DUE), session(cli, **ALWAYS_DUE)
    before = lease(site)

    worker.run("marvin-watch resume")
    worker.hook("SessionEnd")
    assert lease(site) == before

    orchestrator.run("true")
    assert lease(site).holding.touched_at > before.holding.touched_at
    assert lease(site).term == before.term


def test_words_that_were_only_read_bind_nobody(site, session):
    (site.root / "log").write_text(site.run("take").stdout)
    site.add_agent("bravo")
    worker = session()

    for command in (
        "cat log",
        "grep -v 'marvin-watch take' log",
        "marvin-watch brief; cat log",
        "marvin-watch beat --agent bravo 2>/dev/null; cat log",
        "MARVIN_WATCH_AGENT=bravo marvin-watch take; cat log",
    ):
        worker.run(command)
        assert not worker.is_bound, command

    worker.run("marvin-watch beat", agent_id="a396c3")
    assert not worker.is_bound


def test_a_take_binds_without_its_output(session):
    agent = session()
    agent.run("cd . && marvin-watch take >/dev/null 2>&1")
    assert agent.is_bound


def test_a_take_binds_when_the_rest_of_the_command_fails(site, session):
    agent, printed = session(), site.run("take").stdout
    agent.after("marvin-watch take && false", hook_event_name="PostToolUseFailure", error=f"Exit code 1\n{printed}")
    assert agent.is_bound


def test_ferry_binds_only_a_term_that_this_machine_wrote_just_now(site, session):
    agent, own = session("codex"), Ferry.of(site)
    own.take(at=10**18)
    agent.after("ferry marvin take")
    assert not agent.is_bound

    own.take()
    agent.after("ferry marvin take")
    assert agent.is_bound


def test_a_refused_take_binds_nobody(site, session):
    Ferry(site.channel, "desktop").take()
    agent = session()
    agent.run("marvin-watch take 2>/dev/null")
    assert not agent.is_bound


def test_a_second_terminal_is_told_and_needs_force(session, holder):
    first, second = holder(), session()

    assert "another run on this machine" in context(second.run("marvin-watch take"))
    assert first.is_bound

    second.run("marvin-watch take --force")
    assert second.is_bound
    assert "Another run of alpha is in charge" in context(first.hook("UserPromptSubmit"))
    assert refusal(first.before("marvin-watch brief --next x"))


def test_a_new_session_binds_once_the_bound_one_is_dead(session, holder):
    holder().kill()
    second = session()
    second.run("marvin-watch take")
    assert second.is_bound


def test_a_new_session_binds_once_the_bound_one_has_gone_quiet(session, holder):
    holder(MARVIN_WATCH_WATCH__QUIET_AFTER="0.01s")
    second = session()
    second.run("marvin-watch take")
    assert second.is_bound


def test_a_nested_run_cannot_take_the_binding(site, holder):
    outer = holder()
    outer.run("marvin-watch take --force", through=NESTED, session_id="nested")
    assert outer.is_bound


def test_a_copy_of_the_session_does_not_end_the_term(site, session, holder):
    first, copy = holder(), session()
    copy.id = first.id

    assert "another run" in context(copy.hook("SessionStart", source="resume"))
    copy.hook("SessionEnd")
    assert not lease(site).released


def test_the_first_session_under_a_token_binds_and_gets_the_handoff(site, session, launched):
    site.run("brief", "--objective", "Ship the importer")
    env = launched()
    outsider, agent = session(), session(**env)

    assert outsider.hook("SessionStart") == {}
    assert "Ship the importer" in context(agent.hook("SessionStart"))
    assert agent.hook("SessionStart", through=NESTED, session_id="nested") == {}
    agent.hook("SessionEnd", through=NESTED, session_id="nested")
    assert agent.is_bound

    agent.hook("SessionEnd")  # `run` records this, and its command may be a loop.
    assert not lease(site).released
    again = session(**env)
    again.hook("SessionStart")
    assert again.is_bound


def test_hooks_neither_confirm_nor_bury_a_successor(site, session, launched):
    agent = session(**launched(10 * MINUTE), **ALWAYS_DUE)
    assert agent.hook("SessionStart") == {}
    agent.run("true")
    assert lease(site).starting

    agent.run("marvin-watch beat")
    confirmed = lease(site)
    agent.run("true")
    assert lease(site).holding.touched_at > confirmed.holding.touched_at
    assert "You hold Marvin" in context(agent.hook("SessionStart-compact"))

    agent.hook("StopFailure-rate_limit")
    agent.hook("SessionEnd")
    assert not lease(site).released


@pytest.mark.parametrize("cli", EVERY_CLI)
def test_the_holder_is_followed_across_clear_and_a_worker_is_not(cli, site, session, holder):
    agent, worker = holder(cli), session(cli)

    def clear(who):
        if cli != "codex":
            who.hook("SessionEnd-clear")
        who.id = str(uuid4())
        at_start, at_prompt = who.hook("SessionStart-clear"), who.hook("UserPromptSubmit")
        return context(at_prompt if cli == "gemini" else at_start)

    assert clear(worker) == ""
    old = agent.id
    assert "Ship the importer" in clear(agent)
    assert agent.is_bound

    agent.hook("SessionEnd", session_id=old)
    assert not lease(site).released


def test_a_new_codex_chat_in_the_holders_terminal_is_told_how_to_carry_on(site, holder):
    (site.channel / "tasks/t-1").mkdir(parents=True)  # With no fleet, its prompt takes the lease.
    agent = holder("codex")
    assert "take --force" in context(agent.hook("SessionStart", session_id="new"))
    assert agent.is_bound


def test_the_holder_is_followed_out_of_the_projects_folder(site, holder, tmp_path):
    agent = holder(CLAUDE_PROJECT_DIR=str(site.root))
    assert "Ship the importer" in context(agent.hook("SessionStart-compact", cwd=str(tmp_path)))


@pytest.mark.parametrize("words", ["hook", "hook --cli claude", "hook --cli claude --from user"])
def test_the_launcher_above_a_hook_on_windows_is_not_taken_for_the_agent(words):
    assert respond._runs_the_hook(ProcessInfo(2, 1, 1.0, "marvin-watch", ["marvin-watch.exe", *words.split()]))
