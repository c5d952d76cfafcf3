"""The caps, with a real watcher and a command that prints a CLI's events."""

import json
import sys

from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago

# It spends a step whenever the test writes one.
SPENDER = """
import pathlib, subprocess, sys, time
sys.stdin.read()
subprocess.run(["marvin-watch", "brief", "--next", "More."], check=True)
pathlib.Path("spending").touch()
for _ in range(1200):
    for step in pathlib.Path().glob("step-*.json"):
        print(step.read_text(), flush=True)
        step.unlink()
    time.sleep(0.05)
"""


def spend(site, id, dollars):
    step = {"type": "step_finish", "part": {"id": id, "cost": dollars, "tokens": {"input": 100}}}
    (site.root / "draft").write_text(json.dumps(step))
    file = (site.root / "draft").rename(site.root / f"step-{id}.json")
    wait_for(lambda: not file.exists())


def test_a_run_that_the_human_stops_keeps_its_cost_in_the_history(site, watch):
    site.configure([{"name": "spender", "command": [sys.executable, "-c", SPENDER]}], watch=AT_ONCE)
    died_long_ago(site)
    watcher = watch(site)
    wait_for((site.root / "spending").exists)
    spend(site, "a", 0.75)

    site.run("stop")

    assert watcher.wait("ended")["dollars"] == 0.75


def test_a_run_is_stopped_at_the_cap_by_a_watcher_that_was_killed_meanwhile(site, watch):
    spender = {"name": "spender", "command": [sys.executable, "-c", SPENDER]}
    site.configure([spender], watch=AT_ONCE | {"quiet_after": "12s"}, launch={"max_dollars_per_day": 1})
    assert site.json("status")["spent"] == {"dollars": 0, "tokens": 0}
    died_long_ago(site)
    watcher = watch(site)
    wait_for((site.root / "spending").exists)
    assert site.json("status")["spent"] == {"dollars": None, "tokens": None}
    spend(site, "a", 0.75)
    wait_for(lambda: site.json("status")["spent"] == {"dollars": 0.75, "tokens": 100})
    watcher.kill()
    spend(site, "b", 0.5)

    watcher = watch(site)
    ended = watcher.wait("ended")
    assert (ended["cause"], ended["dollars"], ended["tokens"]) == ("cap", 1.25, 200)
    assert "$1.25 of $1.00" in site.run("status").stdout and not watcher.events("launch")


def test_doctor_names_each_cap_that_a_successor_cannot_report_against(site):
    chain = [{"preset": "claude"}, {"preset": "gemini"}, {"name": "mine", "command": ["true"]}]
    site.configure(chain, launch={"max_dollars_per_day": 5, "max_allowance": 80})
    said = " ".join(site.run("doctor", code=None).stdout.split())
    assert "gemini: Gemini CLI reports no dollars, so max_dollars_per_day" in said
    assert "mine: its command is not known to report allowance" in said and "Claude Code reports no" not in said
