import json
import textwrap
import time
from datetime import UTC

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marvin_watch.agents.errors.diagnosis import diagnose
from marvin_watch.agents.errors.wording import cause_of
from marvin_watch.base.death import THIS_MODEL, Cause, Death
from tests.endings.samples import NOW, SAMPLES, at, sample

quick = settings(derandomize=True, max_examples=40, deadline=None)
LIMIT = "You've hit your 5-hour limit · resets 2:30pm (Europe/Madrid)"
THROTTLED, CONTEXT, AUTH = Death(Cause.THROTTLED), Death(Cause.CONTEXT), Death(Cause.AUTH)


def limit(until=None, model=None):
    return Death(Cause.USAGE_LIMIT, until and at(until), model=model)


def read(output, prompt="# Handoff\nCarry on with the release."):
    return diagnose(output, prompt=prompt, now=NOW, zone=UTC)


MESSAGES = [entry["text"] for entry in json.loads(sample("limit-messages.json"))]
MEANINGS = [
    limit("2026-12-25 13:30"),
    limit("2027-01-02 09:00", "opus"),
    THROTTLED,
    limit(),
    limit("2027-01-01 00:00"),
    limit("2026-12-28 11:30"),
    limit("2026-12-25 14:38"),
    limit("2026-12-28 11:38"),
    limit(),
    THROTTLED,
    limit(),
    limit(model=THIS_MODEL),
    limit("2026-12-25 11:40"),  # A session's reset is never 21 hours away, so it has passed.
    limit("2026-12-26 01:00"),
    limit("2026-12-25 11:40"),
    limit(),  # Its epoch lies more than a year back.
    limit("2026-12-25 12:16"),
    limit("2026-12-25 20:24:07", THIS_MODEL),
]
OUTPUTS = {
    "claude/stdout-429-retries.jsonl": THROTTLED,
    "claude/stdout-budget.json": Death(Cause.CAP),
    "claude/stdout-max-turns.jsonl": Death(Cause.CAP),
    "claude/stdout-opus-limit.jsonl": limit("2026-12-28 15:55:08", "opus"),
    "claude/stdout-prompt-too-long.json": CONTEXT,
    "claude/stdout-success.jsonl": None,
    "claude/stdout-usage-limit.jsonl": limit("2026-12-25 13:30"),
    "codex/stdout-bad-auth.jsonl": AUTH,
    "codex/stdout-context-overflow.jsonl": CONTEXT,
    "codex/stdout-success.jsonl": None,
    "codex/stdout-usage-limit.jsonl": limit("2026-12-28 11:38"),
    "gemini/stderr-daily-quota.txt": limit(model=THIS_MODEL),
    "gemini/stdout-max-turns.jsonl": Death(Cause.CAP),
    "opencode/stdout-bad-auth.jsonl": AUTH,
    "opencode/stdout-limit-then-wait.txt": THROTTLED,
    "opencode/stdout-retries.txt": THROTTLED,
}


@pytest.mark.parametrize(("message", "death"), list(zip(MESSAGES, MEANINGS, strict=True)))
def test_every_known_limit_message_plain_or_wrapped_and_coloured(message, death):
    assert read(f"Working.\n{message}\n") == death
    assert read("".join(f"\x1b[31m{line}\x1b[0m\r\n" for line in textwrap.wrap(message, 45))) == death


@pytest.mark.parametrize("name", sorted(f"{path.parent.name}/{path.name}" for path in SAMPLES.glob("*/std*")))
def test_every_captured_output(name):
    assert read(sample(name)) == OUTPUTS[name]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("authentication_failed", Cause.AUTH),
        ("billing_error", Cause.USAGE_LIMIT),
        ("prompt-too-long", Cause.CONTEXT),
        ("rate_limit", Cause.USAGE_LIMIT),
        ("server_error", Cause.THROTTLED),
    ],
)
def test_the_messages_that_hooks_get(name, cause):
    payload = json.loads(sample(f"claude/hook-StopFailure-{name}.json"))
    assert cause_of(payload["last_assistant_message"]) is cause


@pytest.mark.parametrize(
    ("output", "death"),
    [
        ("Not logged in · Please run /login", AUTH),
        ("You're out of extra usage", limit()),
        ("You've hit your monthly spend limit", limit()),
        ("Claude AI usage limit reached|1798205400", limit("2026-12-25 13:30")),
        ("You have exhausted your capacity on this model. Your quota will reset after 5s.", THROTTLED),
        ("Quota exceeded for metric: requests per minute", THROTTLED),
        ("Rate limit exceeded. Try again in 3 hours.", limit("2026-12-25 14:40")),
        ('API Error: 429 {"type":"error","error":{"message":"You have hit your usage limit"}}', limit()),
        (
            'level=ERROR error.error="AI_APICallError: This would exceed your account\'s rate limit."',
            THROTTLED,
        ),
        ("codex\nOn it.\nERROR: Quota exceeded.\ntokens used\n1,204", limit()),
        ("Error: Quota exceeded.\n" + "    at run (file:///cli.js:10:5)\n" * 10, limit()),
        ('  status: 401\n}\n{"type":"result","status":"error","error":{"message":"[API Error: No]"}}', AUTH),
        ("Approaching usage limit · resets at 3pm", None),
        ("You've used 90% of your weekly limit · resets 3pm", None),
        ("You have almost reached your usage limit", None),
        (f"Approaching usage limit.\n{LIMIT}", limit("2026-12-25 13:30")),
        ("Error: Reached max turns (2)", Death(Cause.CAP)),
        ("RecursionError: recursion limit exceeded at line 429", None),
        ("", None),
    ],
)
def test_wordings(output, death):
    assert read(output) == death


def test_fields_count_when_the_words_are_new():
    output = sample("claude/stdout-usage-limit.jsonl").replace(LIMIT, "Take a break")
    assert read(output + "A hook failed.\n") == limit("2026-12-25 13:30")


def test_a_retry_header_tells_a_limit_from_a_throttle():
    def refused(seconds):
        data = {"message": "No", "statusCode": 429, "responseHeaders": {"retry-after": seconds}}
        return json.dumps({"type": "error", "error": {"name": "APIError", "data": data}})

    assert read(refused("7200")) == limit("2026-12-25 13:40")
    assert read(refused("20")) == THROTTLED


def test_a_run_stopped_while_it_retries_was_throttled():
    assert read(sample("claude/stdout-429-retries.jsonl").split("\n")[0]) == THROTTLED


@pytest.mark.parametrize("info", [{"status": "allowed_warning"}, {"status": "rejected", "isUsingOverage": True}])
def test_a_limit_event_that_stops_nothing(info):
    assert read(json.dumps({"type": "rate_limit_event", "rate_limit_info": info})) is None


QUOTING_EVENTS = [
    {"type": "assistant", "message": {"content": [{"type": "text", "text": LIMIT}]}},
    {"type": "user", "message": {"content": [{"type": "tool_result", "is_error": True, "content": LIMIT}]}},
    {"type": "result", "is_error": False, "result": LIMIT},
    {"type": "assistant", "is_api_error_message": True, "api_error_status": 429, "parent_tool_use_id": "t"},
    {"type": "item.completed", "item": {"type": "command_execution", "aggregated_output": LIMIT}},
    {"type": "tool_result", "status": "error", "error": {"message": LIMIT}},
    {"type": "text", "part": {"text": f"\u2028{LIMIT}\u2028"}},
]


@pytest.mark.parametrize("event", QUOTING_EVENTS)
def test_an_event_that_quotes_a_limit_whole_or_cut_anywhere(event):
    line = json.dumps(event, ensure_ascii=False)
    for cut in range(len(line)):
        assert read(line[cut:]) is None
        assert read(line[:cut]) is None


@pytest.mark.parametrize(
    "output",
    [
        f'The worker said "{LIMIT}", so I gave the task to another.',
        f"Its log ends:\n> {LIMIT}",
        f"exec\ncat worker.log\n succeeded in 3ms:\n{LIMIT}",
        json.dumps({"response": LIMIT, "stats": {}}, indent=2),
        f"{LIMIT}\n" + "Working.\n" * 10,
        f"{LIMIT}\nTraceback (most recent call last):\nKeyError: 'x'",
        sample("codex/stdout-usage-limit.jsonl") + "Working.\n" * 30,
        sample("codex/stdout-usage-limit.jsonl") + sample("codex/stdout-success.jsonl"),
        sample("claude/stdout-usage-limit.jsonl") + sample("claude/stdout-success.jsonl"),
    ],
    ids=lambda output: output[-30:],
)
def test_a_limit_that_was_quoted_or_outlived(output):
    assert read(output) is None


@pytest.mark.parametrize("quoted", [LIMIT, '{"type":"error","message":"Quota exceeded."}'])
@pytest.mark.parametrize("ending", ["", "\nCarry on."])
def test_the_echo_of_the_prompt_wherever_the_tail_begins(quoted, ending):
    prompt = f"# Handoff\n\nThe last run said:\n{quoted}{ending}\n"
    for cut in range(len(prompt)):
        assert read(prompt[cut:], prompt) is None
        assert read(prompt[cut:] + "ERROR: Invalid API key", prompt) == AUTH


def test_a_run_can_fail_in_the_words_that_its_prompt_quotes():
    prompt = f"The last run said:\n{LIMIT}\nCarry on.\n"
    assert read(LIMIT, prompt) == read(prompt + LIMIT, prompt) == limit("2026-12-25 13:30")


NAMES = ["type", "error", "message", "result", "data", "is_error", "content", "rate_limit_info", "resetsAt"]
VALUES = st.recursive(
    st.sampled_from([*NAMES, "rate_limit_event", "turn.failed", True, None, 10**30, 0.5]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner),
    max_leaves=8,
)


@quick
@given(st.lists(st.dictionaries(st.sampled_from(NAMES), VALUES).map(json.dumps) | st.text(), max_size=3))
def test_no_noise_hides_the_error_that_follows_it(noise):
    assert read("\n".join([*noise, sample("codex/stdout-context-overflow.jsonl").split("\n")[-2]])) == CONTEXT


@pytest.mark.parametrize("unit", ["resets ", "1", "{\n ", '{"a":', "\x1b]", " '", " “", "hit your ", "at a:1"])
def test_repetitive_output_is_read_quickly(unit):
    started = time.process_time()
    assert read(unit * (64_000 // len(unit))) is None
    assert read(f"{unit * (1900 // len(unit))}\n" * 30 + "Quota exceeded.") == limit()
    assert time.process_time() - started < 2
