"""What the watcher makes of a successor's output while it runs, and of a run that fails."""

import json

import pytest

from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, successor

CALL = json.dumps({"type": "item.started", "item": {"id": "1", "type": "command_execution", "command": "make"}})
RESULT = CALL.replace("started", "completed")
LIMIT = json.dumps({"type": "turn.failed", "error": {"message": "You've hit your usage limit. Try again in 3 hours."}})


def script(lines, *words):
    return {"name": "first", "command": ["sh", "-c", lines, "sh", *words]}


def start(site, watch, phone, first, **keys):
    site.configure([first, successor("works")], watch=AT_ONCE | keys, alerts={"urls": [phone.url]})
    died_long_ago(site)
    return watch(site)


def test_tool_calls_keep_a_successor_alive_and_a_long_one_gets_one_more_window(site, watch, phone):
    lines = 'marvin-watch beat; until [ -e long ]; do echo "$1"; echo "$2"; sleep 0.2; done; echo "$1"; sleep 300'
    watcher = start(site, watch, phone, script(lines, CALL, RESULT), quiet_after="6s")
    watcher.wait("confirmed")
    beats = set()
    wait_for(lambda: beats.add(site.record("marvin/holding.alpha.json")["touched_at"]) or len(beats) > 4, "beats")

    (site.root / "long").touch()

    assert "command_execution" in phone.wait("long tool call")["message"]
    watcher.wait("confirmed", successor="stand-in")
    kinds = [entry.get("kind") or entry["event"] for entry in map(json.loads, watcher.lines)]
    assert kinds.index("long-call") < kinds.index("stopping")


def test_a_successor_that_reports_a_limit_and_hangs_is_replaced_long_before_the_window_ends(site, watch, phone):
    watcher = start(site, watch, phone, script('marvin-watch beat; echo "$1"; sleep 300', LIMIT))

    assert watcher.wait("ended", successor="first")["cause"] == "usage-limit"
    watcher.wait("confirmed", successor="stand-in")


@pytest.mark.parametrize("words", [(), ("{resume_file}",)])
def test_a_failure_is_not_blamed_on_an_unread_input(words, site, watch, phone):
    watcher = start(site, watch, phone, script("cat /dev/stdin >/dev/null; echo no such model: m9 >&2; exit 2", *words))

    assert "standard input" not in watcher.wait("ended", successor="first")["text"]
    assert "no such model: m9" in phone.wait("first failed")["message"]
