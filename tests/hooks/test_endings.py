"""Limits, exits, and what a run that carries on is told."""

import json
import time

import pytest

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import HOUR, SECOND
from marvin_watch.hooks.witness import followed_transcript, record_if_ended
from marvin_watch.memory.ending import Ending, How
from marvin_watch.memory.writer import writing
from tests.hooks.sessions import context, lease, refusal
from tests.support.ferry import Ferry


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("rate_limit", Cause.USAGE_LIMIT),
        ("billing_error", Cause.USAGE_LIMIT),
        ("authentication_failed", Cause.AUTH),
        ("prompt-too-long", Cause.CONTEXT),
        ("server_error", None),
        ("rate_limit-subagent", None),
        ("compaction-agent", None),
    ],
)
def test_a_failed_turn_is_a_death_if_the_next_would_fail_too(failure, cause, site, holder):
    (site.channel / "tasks/t-1").mkdir(parents=True)  # With no fleet, any error that ends the turn is one.
    holder().hook(f"StopFailure-{failure}")
    death = lease(site).death
    assert lease(site).released == bool(cause)
    assert (death and (death.cause, death.vendor)) == (cause and (cause, "claude"))
    assert bool(death and death.until) == (failure == "rate_limit")


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_the_end_of_a_session_takes_its_cause_from_the_transcript(cli, site, holder, launched):
    agent = holder(cli, **launched())
    resets_at = agent.hit_limit()
    agent.hook("SessionEnd")
    assert lease(site).death == Death(Cause.USAGE_LIMIT, pytest.approx(resets_at, abs=2 * SECOND), cli)


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini"])
@pytest.mark.parametrize("finished", [True, False])
def test_an_end_in_the_middle_of_a_turn_is_a_crash(cli, finished, site, holder):
    agent = holder(cli)
    if finished:
        agent.hook("Stop")
    agent.hook("SessionEnd")
    assert lease(site).released
    assert lease(site).death == (None if finished else Death(Cause.CRASHED, vendor=cli))


def test_leaving_by_hand_is_no_crash_and_a_resumed_session_carries_on(site, session, holder):
    agent = holder()
    agent.hook("SessionEnd-exit")
    agent.kill()
    assert lease(site).released and not lease(site).death

    resumed = session()
    resumed.id = agent.id
    resumed.hook("SessionStart", source="resume")
    assert lease(site).released
    assert resumed.hook("UserPromptSubmit") == {}
    assert not lease(site).released


@pytest.mark.parametrize("under_run", [False, True])
def test_a_run_takes_the_lease_again_if_nobody_has(under_run, site, holder, launched):
    agent = holder(**(launched() if under_run else {}))
    agent.hook("StopFailure-rate_limit")
    stopped = lease(site)

    assert agent.hook("UserPromptSubmit-auto-resume") == {}
    assert not lease(site).released and lease(site).start > stopped.start
    assert agent.shell("marvin-watch beat")[0] == 0
    assert agent.before("ferry order t-1") == {}


def test_a_run_that_let_go_stays_let_go(site, holder):
    (site.channel / "tasks/t-1").mkdir(parents=True)  # With no fleet, the human's next prompt takes the lease.
    agent = holder(MARVIN_WATCH_WATCH__QUIET_AFTER="0.3s")
    agent.run("marvin-watch release --note 'done for today'")
    released = lease(site)

    for event in ("UserPromptSubmit", "PreToolUse", "Stop", "StopFailure-rate_limit", "SessionEnd"):
        assert agent.hook(event) == {}
    assert lease(site) == released


def test_the_automatic_resume_of_a_replaced_run_is_blocked_only_while_someone_else_is_live(site, holder):
    (site.channel / "tasks/t-1").mkdir(parents=True)  # With no fleet, the human's prompt takes a free lease.
    agent, successor = holder(), Ferry(site.channel, "desktop")
    agent.hook("StopFailure-rate_limit")
    successor.take()
    assert "desktop is in charge now" in refusal(agent.hook("UserPromptSubmit-auto-resume"))

    successor.release()
    assert not refusal(agent.hook("UserPromptSubmit"))
    assert lease(site).agent == "desktop"

    answer = agent.hook("UserPromptSubmit-auto-resume")
    assert "you are in charge again" in context(answer) and "Ship the importer" in context(answer)
    assert (lease(site).agent, lease(site).released) == ("alpha", False)
    assert agent.before("ferry order t-1") == {}


@pytest.mark.parametrize(
    ("note", "why"),
    [
        (Ending(How.DONE, "All in"), "finished the work"),
        (Ending(How.STOPPED), "stopped by hand"),
        (Ending(How.UNDONE), "undone"),
    ],
)
def test_the_automatic_resume_does_not_reopen_work_that_was_finished_or_stopped(note, why, site, holder):
    agent = holder()
    agent.hook("StopFailure-rate_limit")
    with writing(site.project, site.agent, "a successor") as successor:
        successor.take(force=False, command="take")
    with writing(site.project, site.agent, "a successor") as successor:
        successor.release(note)
    ended = lease(site)

    assert why in refusal(agent.hook("UserPromptSubmit-auto-resume"))
    assert lease(site) == ended
    assert not refusal(agent.hook("UserPromptSubmit"))


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini"])
def test_a_replaced_run_is_told_before_it_acts_and_its_terminal_stays_usable(cli, site, holder):
    agent = holder(cli)
    Ferry(site.channel, "desktop").take()

    assert "you were replaced" in refusal(agent.before("ls"))
    assert agent.before("ls") == {}
    assert refusal(agent.before("ferry order --task x"))
    assert refusal(agent.before("ferry order --task x", agent_id="a396c3"))
    assert refusal(agent.before("", tool_name="mcp__ferryman__order"))
    answer = agent.hook("UserPromptSubmit")
    assert "you were replaced" in context(answer) and not refusal(answer)

    assert agent.before("marvin-watch take --force") == {}
    assert agent.run("marvin-watch take --force") == {}
    assert agent.before("ferry order --task x") == {}


def test_the_end_of_a_replaced_run_leaves_its_namesake_alone(site, holder, launched):
    agent = holder()
    launched()
    agent.hook("StopFailure-rate_limit")
    agent.hook("SessionEnd")
    assert not lease(site).released


def test_the_watcher_finds_a_codex_limit_in_the_transcript(site, holder):
    assert followed_transcript(site.project) is None
    agent = holder("codex")
    assert followed_transcript(site.project) == agent.transcript
    assert record_if_ended(site.project, time.time_ns()) is None

    agent.hit_limit(ago=HOUR // SECOND)
    assert record_if_ended(site.project, time.time_ns()) is None

    resets_at = agent.hit_limit()
    death = record_if_ended(site.project, time.time_ns())
    assert death == lease(site).death == Death(Cause.USAGE_LIMIT, pytest.approx(resets_at, abs=2 * SECOND), "codex")
    assert followed_transcript(site.project) is None

    agent.hook("UserPromptSubmit")  # The transcript does not show this prompt yet.
    assert followed_transcript(site.project) == agent.transcript
    assert record_if_ended(site.project, time.time_ns()) is None


@pytest.mark.parametrize(
    ("cli", "row", "cause"),
    [
        (
            "codex",
            {"payload": {"type": "task_complete", "error": {"codex_error_info": "context_window_exceeded"}}},
            "context",
        ),
        (
            "gemini",
            {"id": "1", "type": "error", "content": "[API Error: You have exhausted your daily quota.]"},
            "usage-limit",
        ),
        ("gemini", {"id": "1", "type": "error", "content": "[API Error: 503 The model is overloaded.]"}, None),
        (
            "gemini",
            {"id": "1", "type": "error", "content": "Unknown command: /you have exhausted your daily quota"},
            None,
        ),
    ],
)
def test_only_an_error_that_will_last_ends_the_term(site, holder, cli, row, cause):
    holder(cli).transcript.write_text(json.dumps(row) + '\n{"id": "2", "type": "info", "content": "Press F12."}\n')
    record_if_ended(site.project, time.time_ns())
    assert (lease(site).death and lease(site).death.cause) == cause


def test_a_replaced_runs_transcript_is_not_followed(site, holder, launched):
    agent = holder("codex")
    launched()
    agent.hit_limit()
    assert followed_transcript(site.project) is None
    assert record_if_ended(site.project, time.time_ns()) is None
