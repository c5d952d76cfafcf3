"""Rests by account and model, with a real watcher and a stand-in for Claude Code."""

import json
import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from marvin_watch.successors.runs import Runs
from tests.hooks.sessions import HOOK, Session, lease
from tests.support.disk import contents
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago

# It fails with the words in its config folder's "limit", once "hold" is gone. Otherwise it works.
_CLAUDE = """#!/bin/sh
cat > /dev/null
while [ -e "$CLAUDE_CONFIG_DIR/hold" ]; do sleep 0.05; done
if [ "$2" != sonnet ] && cat "$CLAUDE_CONFIG_DIR/limit"; then exit 1; fi
marvin-watch beat && exec sleep 300
"""
LIMIT = "You've hit your weekly limit. Try again in 3 days."


@pytest.fixture
def claude(tmp_path):
    program = tmp_path / "claude"
    program.write_text(_CLAUDE)
    program.chmod(0o755)

    def successor(name, account, *args, limit=None, **env):
        (tmp_path / account).mkdir(exist_ok=True)
        if limit:
            (tmp_path / account / "limit").write_text(limit)
        env["CLAUDE_CONFIG_DIR"] = str(tmp_path / account)
        return {"name": name, "command": [str(program), *args], "env": env}

    return successor


def resting(site, **env):
    """Each resting successor, with the hours that are left."""
    rows = site.run("status", "--json", **env).stdout
    until = {row["name"]: row["resting_until"] for row in json.loads(rows)["successors"]}
    return {
        name: round((datetime.fromisoformat(at).timestamp() - time.time()) / 3600) for name, at in until.items() if at
    }


def launched(watcher):
    return [event["successor"] for event in watcher.events("launch")]


@pytest.mark.parametrize(
    ("limit", "other"), [(LIMIT, ["b"]), (LIMIT.replace("weekly", "Opus"), ["a", "--model", "sonnet"])]
)
def test_a_limit_rests_its_account_and_model_and_no_other(limit, other, site, watch, claude):
    died_long_ago(site)
    site.configure([claude("first", "a", limit=limit), claude("twin", "a"), claude("other", *other)], watch=AT_ONCE)
    watcher = watch(site)
    watcher.wait("confirmed")
    assert launched(watcher) == ["first", "other"]
    # The shell that asks need not have the watcher's environment.
    assert resting(site) == resting(site, CLAUDE_CODE_OAUTH_TOKEN="another") == {"first": 72, "twin": 72}


def test_wake_ends_a_rest_for_good_with_or_without_a_watcher(site, watch, claude, tmp_path):
    died_long_ago(site)
    site.configure([claude("first", "a", limit=LIMIT)], watch=AT_ONCE)
    watcher = watch(site)
    watcher.wait("alert", kind="exhausted")
    assert "first" in site.run("wake", "frist", code=2).stderr
    assert "No longer resting: first" in site.run("wake").stdout
    watcher.wait("ended", times=2)
    wait_for(lambda: resting(site) == {"first": 72})  # That wake does not end the next rest too.

    watcher.stop()
    (tmp_path / "a/limit").unlink()
    site.run("wake", "first")
    assert resting(site) == {}
    assert "was not resting" in site.run("wake", "first").stdout
    watch(site).wait("confirmed")


def test_a_limit_printed_while_the_watcher_was_down_is_timed_from_its_print(site, watch, claude, tmp_path):
    died_long_ago(site)
    reset = datetime.now(UTC) - timedelta(hours=1)
    site.configure([claude("first", "a", limit=f"You've hit your limit · resets {reset:%H:%M} (UTC)")], watch=AT_ONCE)
    (tmp_path / "a/hold").touch()
    watcher, runs = watch(site), Runs(site.project.home)
    watcher.wait("launch")
    run = runs.folder(wait_for(runs.names)[0])
    wait_for(run.started.exists)
    watcher.kill()
    (tmp_path / "a/hold").unlink()
    wait_for(run.exit)
    os.utime(run.log, (time.time() - 7200,) * 2)
    watch(site).wait("ended", cause="usage-limit")
    assert resting(site) == {"first": 0}


def test_a_holders_limit_is_its_own_accounts_and_ends_when_that_account_works(site, watch, claude):
    same, other = claude("same", "a", CLAUDE_CODE_OAUTH_TOKEN="secret-1"), claude("other", "a")
    site.configure([same, other], watch=AT_ONCE)
    site.run("pause")
    holder = Session(site, "claude", same["env"])
    scrubbed = {"through": f"env -u CLAUDE_CODE_OAUTH_TOKEN {HOOK}"}  # As Claude Code calls its hooks.
    try:
        holder.run("marvin-watch brief --next Review", **scrubbed)
        watcher = watch(site)
        holder.hit_limit(resets_in=7200)
        holder.hook("StopFailure-rate_limit", **scrubbed)
        watcher.wait("state", state="gone")
        assert resting(site) == {"same": 2}
        assert not [
            file for file, content in contents(site.home).items() if file.suffix != ".toml" and b"secret-1" in content
        ]

        holder.hook("UserPromptSubmit")
        assert not lease(site).released and resting(site) == {"same": 2}  # A prompt shows nothing yet.
        holder.after("ls")
        assert resting(site) == {}
    finally:
        holder.kill()
