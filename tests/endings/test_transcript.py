import json

import pytest

from marvin_watch.agents.feed import transcript_death
from marvin_watch.agents.records import record_in
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import DAY
from tests.endings.samples import NOW, at, sample

CLAUDE = sample("claude/transcript-usage-limit.jsonl")
CODEX = sample("codex/transcript-usage-limit.jsonl").replace("2:38 PM", "2:38 PM UTC")


def death_in(text, now):
    return transcript_death([record for line in text.split("\n") if (record := record_in(line))], now)


def test_a_limit_at_the_end():
    assert death_in(CLAUDE, NOW) == Death(Cause.USAGE_LIMIT, at("2026-12-25 13:30"), "claude")
    assert death_in(CODEX, NOW) == Death(Cause.USAGE_LIMIT, at("2026-12-25 14:38"), "codex")


@pytest.mark.parametrize("tail", [CLAUDE, CODEX], ids=["claude", "codex"])
def test_a_limit_read_after_its_reset_is_over(tail):
    assert death_in(tail, NOW + DAY).until == NOW + DAY


@pytest.mark.parametrize(
    ("later", "dead"),
    [
        ({"type": "system", "subtype": "turn_duration"}, True),
        ({"type": "user", "message": {"content": "<command-name>/exit</command-name>"}}, True),
        ({"type": "assistant", "isSidechain": True}, True),
        ({"type": "event_msg", "payload": {"type": "token_count"}}, True),
        ({"type": "user", "message": {"content": "Go on."}}, False),
        ({"type": "assistant", "message": {"content": [{"type": "text", "text": CLAUDE}]}}, False),
        ({"type": "event_msg", "payload": {"type": "task_started"}}, False),
        ({"type": "event_msg", "payload": {"type": "task_complete", "error": None}}, False),
    ],
)
def test_what_follows_the_error(later, dead):
    for tail in (CLAUDE, CODEX):
        assert bool(death_in(f'cut"}}\n{tail}{json.dumps(later)}\n{{"half', NOW)) is dead


def test_a_subagents_limit_is_not_the_runs():
    assert death_in(CLAUDE.replace('"isSidechain":false', '"isSidechain":true'), NOW) is None


def test_another_cause_without_a_timestamp():
    error = {"message": "No.", "codex_error_info": "context_window_exceeded"}
    line = json.dumps({"payload": {"type": "task_complete", "error": error}})
    assert death_in(line, NOW) == Death(Cause.CONTEXT, None, "codex")
