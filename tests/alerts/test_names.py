"""What alerts, the report and the history call an agent, from what this machine knows of its CLI."""

import json
import re
import shlex
import time

from marvin_watch import Marvin
from marvin_watch.memory.terms import Agent, Term, note_start
from marvin_watch.state.observer import Observer
from marvin_watch.web.night import night_of
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, successor


def stand_in(file, command):
    file.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
    file.chmod(0o755)
    return str(file)


def test_the_one_that_died_and_the_one_that_took_over_are_told_apart(site, watch, phone, tmp_path):
    codex = stand_in(tmp_path / "codex", successor("works")["command"])
    site.configure([{"command": [codex]}], watch=AT_ONCE, alerts={"urls": [phone.url]})
    claude = stand_in(tmp_path / "claude", ["sh", "-c", "marvin-watch brief --next Go; kill -9 $$"])
    site.run("run", "--", claude, code=137)
    watch(site)

    assert "Codex on alpha was heard" in phone.wait("all clear")["message"]
    titles = [alert["title"] for alert in phone.alerts]
    assert titles == ["shop: Claude Code on alpha is gone", "shop: all clear, Codex on alpha is at work"]
    wait_for(lambda: "Claude Code on alpha crashed" in site.run("report").stdout)
    assert re.search(r"Claude Code on alpha +crashed", site.run("history").stdout)
    (death,) = json.loads(site.run("history", "--json").stdout)["deaths"]
    assert (death["holder"], death["who"]) == ("alpha", "Claude Code on alpha")
    assert re.search(r"In charge +codex, since", site.run("status").stdout)


def test_the_timeline_learns_the_name_of_an_agent_that_is_still_at_work(site, watch):
    site.run("take")
    (watcher := watch(site)).wait("state", state="alive", who="alpha")
    observer = Observer(site.project, now := time.time_ns())
    observer.sweep(now)
    term = observer.evidence(now).situation.holder.lease.term
    note_start(site.project.home, Term(term, "alpha", 0, Agent("claude")))
    site.run("beat")

    watcher.wait("state", state="alive", who="Claude Code on alpha")

    def lanes():
        return [lane.name for lane in night_of(Marvin.open(site.root).report()).lanes]

    wait_for(lambda: lanes() == ["Claude Code on alpha"], lanes)


def test_an_agent_names_only_its_own_term(site):
    def look():
        observer = Observer(site.project, now := time.time_ns())
        observer.sweep(now)
        return observer.evidence(now)

    site.run("take")
    home, lease = site.project.home, look().situation.holder.lease
    note_start(home, Term("an earlier term", "alpha", 0, Agent("claude")))
    assert look().holder_title == ""

    note_start(home, Term(lease.term, "alpha", lease.start, Agent("gemini")))
    assert look().holder_title == "Gemini CLI"
