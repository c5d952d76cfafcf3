"""At 90% of its context or allowance a holder is asked, once, to bring its brief up to date."""

import json
import time

import pytest

from tests.hooks.sessions import context


def row(cli, percent, allowance=0, resets_in=3600):
    if cli == "claude":  # Against the window at which it compacts.
        usage = {"input_tokens": 0, "cache_read_input_tokens": 4_000 * percent}
        return {"type": "assistant", "message": {"id": "m", "usage": usage}}
    if cli == "gemini":
        return {"type": "gemini", "id": "m", "tokens": {"total": 10_486 * percent}}
    info = {"last_token_usage": {"input_tokens": 1_000 * percent}, "model_context_window": 100_000}
    limits = {"primary": {"used_percent": allowance, "resets_at": time.time() + resets_in}, "secondary": None}
    return {"type": "event_msg", "payload": {"type": "token_count", "info": info, "rate_limits": limits}}


def said_after(agent, *rows):
    with agent.transcript.open("a") as transcript:
        transcript.writelines(json.dumps(each) + "\n" for each in rows)
    return context(agent.after("ls", context_window={"context_window_size": 1_000_000}))


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini"])
def test_once_for_each_time_that_the_context_fills(cli, holder):
    agent = holder(cli)
    assert not said_after(agent, row(cli, 89), row(cli, 99) | {"isSidechain": True} if cli == "claude" else {})
    assert "90% of your context" in said_after(agent, row(cli, 90))
    agent.run("marvin-watch brief --next more")
    assert not said_after(agent, row(cli, 95)) and not said_after(agent, row(cli, 20))
    assert "marvin-watch brief" in said_after(agent, row(cli, 91))


def test_the_allowance_counts_until_its_reset_and_only_for_the_holder(holder, session):
    agent = holder("codex")
    assert not said_after(session("codex"), row("codex", 99, 99))
    assert not said_after(agent, row("codex", 10, 99, resets_in=-1))
    assert "90% of your allowance" in said_after(agent, row("codex", 10, 91))
