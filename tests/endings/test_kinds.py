"""Errors are read by kind: by family of wording, whatever their layout, and against the time of their print."""

import json
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from marvin_watch import agents
from marvin_watch.agents.errors.diagnosis import diagnose
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import HOUR, MINUTE, SECOND
from tests.endings.samples import NOW, at, sample
from tests.endings.variations import LAYOUTS, WORDINGS


def read(output, now=NOW, zone=UTC, **options):
    return diagnose(output, prompt="Carry on.", now=now, zone=zone, **options)


@pytest.mark.parametrize("report", json.loads(sample("misread-endings.json")), ids=lambda report: report["output"][:40])
def test_messages_from_public_reports(report):
    now, reset = (report[key] and at(report[key].removesuffix("Z")) for key in ("now", "reset"))
    for reader in ({}, {"cli": agents.named(report["cli"])}):
        death = read(report["output"], now, ZoneInfo(report["zone"]), **reader)
        assert (death and death.cause, death and death.until) == (report["cause"], reset)


@pytest.mark.parametrize("layout", ["plain", *LAYOUTS])
def test_every_family_of_wording_in_every_layout(layout):
    expected = {message: cause for cause, messages in WORDINGS.items() for message in messages}
    deaths = {message: read(LAYOUTS.get(layout, str)(message)) for message in expected}
    assert {message: death and death.cause for message, death in deaths.items()} == expected


@pytest.mark.parametrize("field", [{"resets_in_seconds": 7200}, {"retry_after": 7200}, {"retryDelay": "7200s"}])
def test_a_reset_in_a_field_of_the_body(field):
    body = json.dumps({"error": {"code": 429, "message": "No.", **field}})
    assert read(body) == read(f"API Error: 429 {body}") == Death(Cause.USAGE_LIMIT, NOW + 2 * HOUR)


@pytest.mark.parametrize(
    ("words", "until"),
    [
        ("You've hit your session limit · resets 11am", NOW),
        ("5-hour limit reached ∙ resets 4pm", at("2026-12-25 16:00")),
        ("5-hour limit reached ∙ resets 9pm", NOW),
        ("Session limit reached. Try again in 2 days.", NOW + 5 * HOUR),
        ("You've hit your weekly limit · resets Jan 20", NOW + 7 * 24 * HOUR),
        ("You've hit your weekly limit · resets 11am", at("2026-12-26 11:00")),
    ],
)
def test_a_limit_lasts_no_longer_than_its_window(words, until):
    assert read(words).until == until


def test_a_reset_is_read_against_the_time_of_its_print():
    late = {"now": NOW + 6 * HOUR, "printed": NOW}
    assert read("You've hit your limit · resets 2pm", **late).until == at("2026-12-25 14:00")
    assert read("Usage limit reached. Try again in 2 hours.", **late).until == NOW + 2 * HOUR


def test_without_a_failure_only_an_error_event_is_a_death():
    assert read("Done. Uploads now retry when the quota is exceeded.", plain_words=False) is None
    assert read(sample("codex/stdout-usage-limit.jsonl"), plain_words=False).cause is Cause.USAGE_LIMIT


@pytest.mark.parametrize(
    ("words", "model"),
    [
        ("You've reached your Sonnet weekly limit.", "sonnet"),
        ("You have reached your daily gemini-2.5-pro quota limit.", "gemini-2.5-pro"),
        ("You've hit your usage limit for gpt-5.3-codex-spark. Switch to another model.", "gpt-5.3-codex-spark"),
        ("You've hit your weekly limit · /model to try Sonnet", None),
        ("Tier-1 quota exceeded for project shop-1-prod", None),
    ],
)
def test_a_limit_is_a_models_only_if_it_says_so(words, model):
    assert read(words) == Death(Cause.USAGE_LIMIT, model=model)


def test_opencode_logs_a_retry_and_a_spent_limit_alike_and_only_then_falls_silent():
    waiting = sample("opencode/stdout-limit-then-wait.txt")
    carried_on = waiting + waiting.partition("\n")[0]

    def after(output, silence):
        return read(output, NOW + silence, printed=NOW, plain_words=False)

    assert after(waiting, 60 * SECOND) == Death(Cause.THROTTLED)
    assert after(waiting, 2 * MINUTE) == Death(Cause.USAGE_LIMIT)
    assert after(carried_on, HOUR) is None
    assert after(waiting.replace("small=false", "small=true"), HOUR) is None
    spent = waiting.replace("This request would exceed your account's rate limit", "Usage limit reached. Resets in 2h")
    assert after(spent, 0) == Death(Cause.USAGE_LIMIT, NOW + 2 * HOUR)
