"""The tasks, through the real commands, hooks and watcher. The rules themselves are timelines."""

import pytest

from marvin_watch import Marvin, MarvinError, UsageError
from marvin_watch.hooks.shell import is_plain_brief
from marvin_watch.memory.tasks import MAX_TASK_BYTES, MOST_QUEUED, question_in
from tests.hooks.sessions import context, lease
from tests.support.repository import Repository
from tests.support.watcher import AT_ONCE, died_long_ago, successor


def states(site):
    return [(task["text"], task["state"]) for task in site.json("queue")["tasks"]]


@pytest.mark.parametrize(
    ("reply", "question"),
    [
        ("One is done.\n\nShall I go on?", "Shall I go on?"),
        ("**Which one?**\n\n1. CSV\n\n2. JSON", "**Which one?** 1. CSV 2. JSON"),
        ("Go on? Tell me.", "Go on? Tell me."),
        ("Why did it fail? A typo.\n\nIt is fixed.", ""),
        ("See https://example.org/a?b=1 and `x ? y : z`.", ""),
        ("Done.\n\n```\nwhat?\n```", ""),
    ],
)
def test_a_turn_ends_in_a_question_if_its_last_paragraph_asks(reply, question):
    assert question_in(reply) == question


@pytest.mark.parametrize(
    "rest",
    ['--next "a"; rm b', '--next "$(rm b)"', '--next "`rm b`"', "--next a > b", "--next a\nrm b", "--agent b --next a"],
)
def test_only_a_plain_brief_is_allowed(rest):
    assert is_plain_brief("""marvin-watch brief --append --decided 'a $b' --next "c; d" """)
    assert not is_plain_brief(f"marvin-watch brief {rest}")


def test_a_prompt_takes_the_lease_in_silence_and_a_brief_asks_no_permission(site, session):
    agent = session()
    assert agent.hook("SessionStart") == agent.hook("UserPromptSubmit", prompt="Port it") == {}
    assert agent.is_bound and states(site) == [("Port it", "open")]
    assert agent.before('marvin-watch brief --next "Test"')["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert agent.before("marvin-watch undo") == {}
    assert "not watched" in session().hook("UserPromptSubmit")["systemMessage"]


def test_after_lunch_status_finds_no_fault_with_an_answered_chat(site, session, watch):
    site.configure([successor("finishes")], watch=AT_ONCE | {"quiet_after": "1s"})
    agent = session()
    agent.hook("UserPromptSubmit", prompt="What does it do")
    agent.hook("Stop")
    watch(site).wait("state", state="idle")
    assert site.json("status")["next_step"] == "Nothing is launched until there is new work."


def test_a_chat_gives_way_to_run_only_once_it_is_answered(site, session):
    agent = session()
    agent.hook("UserPromptSubmit")
    site.run("run", "--", "true", code=3)
    agent.hook("Stop")
    site.run("run", "--", "true")
    assert agent.hook("UserPromptSubmit") == {} and agent.is_bound


def test_with_a_fleet_a_prompt_takes_nothing(site, session):
    (site.channel / "tasks/t-1").mkdir(parents=True)
    agent = session()
    assert "`marvin-watch take`" in context(agent.hook("SessionStart"))
    assert agent.hook("UserPromptSubmit") == {} and not agent.is_bound


def test_a_call_is_open_until_it_ends_with_or_without_a_pass(site, session):
    agent, calls = session(), site.project.home.calls
    agent.hook("UserPromptSubmit")
    for number in range(4):
        agent.before("make", tool_use_id=f"call {number}")
        assert len(list(calls.iterdir())) == 1
        agent.after("make", tool_use_id=f"call {number}")
        assert not list(calls.iterdir())
    agent.before("refused")
    agent.hook("Stop")
    assert not list(calls.iterdir())


def test_the_queue_has_limits_and_says_what_it_waits_for(site):
    marvin = Marvin.open(site.root)
    assert "waits for a successor to be set up" in site.run("queue", "First").stdout
    for text in (" ", "x" * (MAX_TASK_BYTES + 1)):
        site.run("queue", text, code=2)
    site.run("queue", "--drop", "7", code=2)
    site.run("queue", "Forged", code=1, MARVIN_WATCH_TERM="an agent's")
    for number in range(MOST_QUEUED - 1):
        marvin.queue(f"Task {number}")
    with pytest.raises(UsageError, match="at most 100"):
        marvin.queue("One too many")
    assert marvin.queue(drop=2).tasks[1].id == 3
    assert marvin.hand_over().task.text == "First"
    assert site.json("report")["tasks"][0].items() >= {"id": 1, "state": "open", "check": "none"}.items()


def test_the_report_does_not_call_the_work_finished_while_a_task_waits(site):
    site.run("queue", "First")
    site.run("queue", "Second")
    assert site.json("report")["outcome"] == "A task waits, and nobody is on it."
    site.run("hand-over")
    site.run("done")
    report = site.json("report")
    assert report["outcome"] == "The last task is finished, and another waits."
    assert report["status"]["reason"].endswith("Task 2 is queued.")


def test_a_tell_answers_a_stuck_task_after_the_queue_has_gone_on(site):
    for text, ending in (("First", ["--failing", "--summary", "Which database?"]), ("Second", [])):
        site.run("queue", text)
        site.run("hand-over")
        site.run("done", *ending)
    assert "task 1" in site.run("tell", "Postgres").stdout
    assert states(site) == [("First", "stuck"), ("Second", "finished")]
    site.run("hand-over")
    handoff = site.run("resume").stdout
    assert "> First" in handoff and "> Postgres" in handoff and "Second" not in handoff


def test_damaged_tasks_are_set_aside_and_named(site):
    marvin = Marvin.open(site.root)
    with pytest.raises(MarvinError, match="nothing to hand over"):
        marvin.hand_over()
    site.project.home.tasks.write_text("{")
    assert "tasks.json is damaged" in marvin.status().problems[0]
    assert [task.text for task in marvin.queue("Anew").tasks] == ["Anew"]
    assert site.project.home.damaged_tasks.read_text() == "{"


def test_run_ends_the_pause_of_a_stop_and_names_any_other(site):
    site.run("brief", "--objective", "Port it", "--next", "Test")
    site.run("release")
    site.run("stop")
    assert "paused" not in site.run("run", "--", "true").stderr
    assert not site.json("status")["paused"] and states(site) == [("Port it", "parked")]
    site.run("pause")
    assert "paused until" in site.run("run", "--", "true").stderr


def test_undo_parks_the_task_until_it_is_handed_over(site, watch):
    Repository(site.root).commit("Base")
    site.configure(
        [{"command": ["sh", "-c", "cat >/dev/null; echo 1 > new; marvin-watch done"]}], watch=AT_ONCE | {"grace": 20}
    )
    watcher = watch(site)
    site.run("queue", "First")
    watcher.wait("ended")
    site.run("undo", "--yes")
    assert "which is parked" in site.run("queue", "Second").stdout
    site.run("hand-over")
    watcher.wait("ended", times=3)
    assert states(site) == [("First", "finished"), ("Second", "finished")]

    site.run("undo", "--yes")
    site.run("queue", "Third")
    site.run("undo", "--yes")
    assert "nothing is launched after an undo" in site.json("queue")["waits_for"]


@pytest.mark.parametrize("outlasts_its_time_to_confirm", [False, True])
def test_a_command_that_commits_and_never_calls_us_runs_once(outlasts_its_time_to_confirm, site, watch):
    Repository(site.root).commit("Base")
    commit = "date +%N > new; git add new; git -c user.name=A -c user.email=a@example.org commit -qm New"
    script = f"cat >/dev/null; {commit}; until test -e ../enough; do sleep 0.1; done"
    site.configure([{"command": ["sh", "-c", script]}], watch=AT_ONCE, launch={"confirm_within": 8})
    enough = site.root.parent / "enough"
    if not outlasts_its_time_to_confirm:
        enough.touch()
    died_long_ago(site)
    watcher = watch(site)
    watcher.wait("confirmed")
    enough.touch()
    assert watcher.wait("ended")["cause"] is None
    watcher.wait("task", task_state="finished")
    watcher.wait("alert", kind="released")
    assert len(watcher.events("launch")) == 1 and lease(site).released
