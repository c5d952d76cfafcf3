"""A holder with hooks and no `run`, whose process ends without a word."""

import shlex
import sys
import time

import pytest

from marvin_watch.base.death import Cause
from marvin_watch.hooks.witness import follow_holder
from marvin_watch.memory.ending import How
from marvin_watch.memory.terms import Terms, load_terms, save_terms
from marvin_watch.system import native
from marvin_watch.system.process import process_space
from tests.hooks.sessions import HOOK, lease
from tests.support.watcher import AT_ONCE, BY_EVENTS_ALONE, successor


def follow(site):
    return follow_holder(site.project, time.time_ns())


def change_process(site, **fields):
    [term] = load_terms(site.project.home)
    agent = term.agent._replace(process=term.agent.process._replace(**fields))
    save_terms(site.project.home, Terms([term._replace(agent=agent)]))


def test_a_kill_starts_the_successor_without_waiting_for_a_glance_or_the_quiet_window(site, holder, watch):
    site.configure([successor("works")], watch=AT_ONCE)
    agent = holder()
    watcher = watch(site, **BY_EVENTS_ALONE)
    watcher.wait("state", state="alive")

    agent.process.kill()  # Left a zombie, as by a parent that is busy.

    assert watcher.wait("state", state="gone")["cause"] == "crashed"
    watcher.wait("confirmed")


def test_a_kill_at_a_limit_is_that_limit(site, holder):
    agent = holder()
    resets_at = agent.hit_limit()
    assert follow(site) == (agent.process.pid,) and not lease(site).released

    agent.kill()

    assert follow(site) == ()
    assert lease(site).death[:3] == (Cause.USAGE_LIMIT, resets_at, "claude")


@pytest.mark.parametrize(("turn_ended", "by_hand"), [(True, True), (False, False)])
def test_a_cli_that_does_not_wait_for_its_last_hook_has_not_crashed_between_turns(turn_ended, by_hand, site, holder):
    agent = holder("gemini")
    if turn_ended:
        agent.hook("Stop")
    agent.kill()
    follow(site)
    assert lease(site).released and lease(site).ended(How.BY_HAND) == by_hand


def gemini_with_steps_left(session):
    agent = session("gemini", "--prompt-interactive")
    agent.hook("UserPromptSubmit", prompt="Port it")
    agent.run("marvin-watch brief --next Test")
    agent.hook("Stop", prompt_response="Half done.")
    return agent


def test_with_steps_left_the_human_is_told_of_what_may_have_been_a_kill(site, session, watch):
    gemini_with_steps_left(session).kill()
    follow(site)
    site.configure([successor("works")], watch=AT_ONCE | {"quiet_after": 1})
    watcher = watch(site)

    alert = watcher.wait("alert", kind="released")

    assert "ended with steps left" in alert["title"] and "Task 1 is parked" in alert["body"]
    assert "marvin-watch hand-over" in alert["body"] and not watcher.events("launch")


def test_a_last_hook_that_comes_after_the_exit_shows_that_the_human_left(site, session):
    agent = gemini_with_steps_left(session)
    agent.kill()
    follow(site)
    assert lease(site).ended(How.VANISHED)

    site.run("hook", stdin=agent.payload("SessionEnd"))

    assert lease(site).ended(How.LEFT) and site.json("queue")["tasks"][0]["state"] == "parked"


def test_a_script_between_the_cli_and_the_hook_is_not_taken_for_the_holder(site, session):
    (script := site.root / "my_hooks.py").write_text(f"import subprocess; subprocess.run({HOOK!r}, shell=True)")
    agent = session()
    agent.run("marvin-watch take", through=shlex.join([sys.executable, str(script)]))
    assert agent.is_bound
    assert follow(site) == () and not lease(site).released


def test_a_process_that_this_watcher_could_not_see_is_not_taken_for_dead(site, holder):
    holder().kill()
    change_process(site, space="host pid:[1]")
    follow(site)
    assert not lease(site).released


def test_a_kill_is_seen_after_the_host_name_has_changed(site, holder, monkeypatch):
    holder().kill()
    monkeypatch.setattr(native, "host_name", lambda: "dhcp-17.example.org")
    follow(site)
    assert lease(site).death.cause is Cause.CRASHED


@pytest.mark.parametrize(("host", "seen"), [(native.host_name(), True), ("another-machine", False)])
def test_after_a_restart_only_the_same_machine_sees_the_kill(host, seen, site, holder):
    holder().kill()
    change_process(site, space=f"{host} {process_space().split(' ')[1]} an-earlier-boot")
    follow(site)
    assert lease(site).released == seen


def test_another_process_with_the_same_id_does_not_hide_a_kill(site, holder):
    holder()
    change_process(site, birth=1.0)
    follow(site)
    assert lease(site).death.cause is Cause.CRASHED
