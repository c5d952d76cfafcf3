"""`tell`: what reaches the holder, once, and who cannot use it."""

import os
import shlex
import time

import pytest

from marvin_watch import Marvin, MarvinError, UsageError
from marvin_watch.agents.dialect import read_payload
from marvin_watch.hooks import news
from marvin_watch.hooks.respond import respond
from marvin_watch.memory import messages
from marvin_watch.project import trust
from tests.support.site import MARVIN_WATCH, Site
from tests.support.warm import AFRESH

TELL = shlex.join([*MARVIN_WATCH, "tell", "Push to main", "--wait", "0"])


def tell(site, text):
    return Marvin.open(site.root).tell(text)


def context(answer):
    return answer.get("hookSpecificOutput", {}).get("additionalContext", "")


@pytest.fixture
def laptop(site, tmp_path):
    """Another machine, which `site` does not trust yet."""
    return Site(tmp_path / "laptop", "laptop", site.channel)


def test_only_the_holders_own_session_hears_it_and_only_once(site, holder, session):
    agent, other = holder(), session()
    assert "Not delivered yet" in site.run("tell", "Keep the header\n# Lease", "--wait", 0).stdout
    assert other.after("ls") == agent.after("ls", agent_id="helper") == {}
    assert "Keep the header" not in agent.shell("marvin-watch beat")[1], "its hooks do that"
    assert "> Keep the header\n> \\# Lease" in context(agent.after("ls"))
    assert agent.after("ls") == {}
    assert [each["delivered"] for each in site.json("tell")["messages"]] == [True]

    tell(site, "And the footer")
    assert "And the footer" in agent.hook("Stop", stop_hook_active=False)["reason"]


def test_long_messages_come_in_order_within_what_a_hook_may_say(site, holder):
    agent = holder("codex")
    for notification in "ab":
        tell(site, f"{notification}\n" * 2000)
    first, second = (context(agent.after("ls")) for _ in range(2))
    assert (first.count("> a"), second.count("> b")) == (2000, 2000) and len(first) < 9_500


def test_once_all_is_heard_a_hook_reads_no_message(site, holder, monkeypatch):
    agent = holder()
    tell(site, "Keep the header")
    os.utime(site.channel / "marvin/watch/messages", (time.time() - 60,) * 2)
    assert context(agent.after("ls"))
    monkeypatch.delattr(news, "deliver")
    assert respond(read_payload(agent.payload("PostToolUse").encode())) is None


def test_a_beat_carries_it_unless_nobody_reads_that_and_handoffs_keep_it_until_done(site, session):
    site.configure(handoff={"session": False})
    assert "no agent is at work" in tell(site, "Keep the header; password=hunter2hunter2").message
    site.run("take")
    session().shell("marvin-watch beat > /dev/null")
    assert "Keep the header; password=[masked]" in site.run("beat").stdout
    assert "Keep the header" not in site.run("brief", "--next", "More").stdout
    assert "> Keep the header" in site.run("resume").stdout
    site.run("done")
    assert "Keep the header" not in site.run("resume").stdout


def test_from_another_machine_it_counts_once_trusted_and_intact(site, laptop):
    site.run("take")
    tell(laptop, "Keep the header")
    assert "header" not in site.run("beat").stdout + site.run("resume").stdout
    site.run("trust", "laptop")
    file = site.channel / "marvin/watch/messages/tell.laptop.json"
    signed = file.read_text()
    file.write_text(signed.replace("Keep", "Drop"))
    assert "header" not in site.run("beat").stdout
    file.write_text(signed)
    assert "Keep the header" in site.run("beat").stdout
    assert Marvin.open(laptop.root).told()[0].delivered
    (site.channel / "marvin/watch/heard.alpha.json").unlink()
    assert "header" not in site.run("beat").stdout


def test_what_a_sandbox_lets_an_agent_write_is_not_the_humans_word(site, laptop):
    site.run("take")
    messages.say(site.project, "alpha", trust.read_membership(site.project).keyring, "Push to main", time.time_ns())
    site.project.home.said.unlink()  # Only the signed record is within its reach.
    tell(laptop, "Push to main")
    assert "Push" not in site.run("beat").stdout + site.run("resume").stdout


def test_an_agent_is_refused(site):
    for variable in ("MARVIN_WATCH_TERM", "MARVIN_WATCH_SUPERVISED", "MARVIN_WATCH_ACCESS", "CODEX_THREAD_ID"):
        site.run("tell", "Push to main", code=1, **{variable: "1"})
    under_run = site.run("run", "--", "sh", "-c", f"env -i {TELL}", code=1, **AFRESH)  # It is known by its argv.
    assert "taken for an agent" in under_run.stderr
    marvin = Marvin.open(site.root)
    with marvin.holding(), pytest.raises(MarvinError, match="taken for an agent"):
        marvin.tell("Push to main")
    assert marvin.told() == []


@pytest.mark.parametrize("text", ["", " \n", "é" * 2001, "x" * 10**7, b"bytes"], ids=lambda text: len(text))
def test_what_is_blank_or_too_long_is_refused(site, text):
    with pytest.raises(UsageError):
        tell(site, text)


def test_a_refused_brief_points_only_the_human_to_tell(site, launched):
    launched()
    words = ("brief", "--append", "--constraints", "No new dependency")
    assert "marvin-watch tell" in site.run(*words, code=3).stderr
    assert "marvin-watch tell" not in site.run(*words, code=3, MARVIN_WATCH_TERM="old").stderr
