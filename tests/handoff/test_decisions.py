"""What was decided reaches the successor: from the CLIs' captured sessions, and through real hooks."""

import json
import re
import time
from datetime import UTC, datetime

import pytest

from marvin_watch.agents.dialect import read_payload
from marvin_watch.agents.events import Event, Kind
from marvin_watch.agents.feed import transcript_death
from marvin_watch.base.access import Access
from marvin_watch.base.times import MINUTE, SECOND
from marvin_watch.handoff import session
from marvin_watch.handoff.fit import fit
from marvin_watch.handoff.keeping import keep_notes
from marvin_watch.handoff.noting import caught_up, noted
from marvin_watch.memory.session_notes import Notes, Prompt, Source
from marvin_watch.memory.task_store import changing_tasks
from marvin_watch.project.trust import read_membership
from marvin_watch.successors.start import opening
from tests.endings.samples import NOW, sample
from tests.handoff.test_chain import KEY, RULE, TASK, at_work
from tests.handoff.test_notes import LATER, read, row, words
from tests.hooks.sessions import lease
from tests.support.repository import Repository
from tests.support.site import DATA

CAPTURES = DATA / "agent-samples/decisions"
SESSIONS = {"claude": "claude-chat", "codex": "codex", "gemini": "gemini"}
OPTIONS, PLAN = "Three ways: 1. CSV 2. JSON 3. XML. Which?", "# Plan B\nRename the table."


def captured(name):
    return read(name.partition("-")[0], CAPTURES / f"{name}.jsonl")


def hook_events(name):
    lines = (CAPTURES / f"{name}-hooks.jsonl").read_bytes().splitlines()
    return [event for line in lines for event in read_payload(line, name.partition("-")[0]).events]


def only(notes, kind):
    return [prompt for prompt in notes.words if prompt.kind == kind]


def said(notes, start):
    (found,) = (prompt for prompt in notes.words if prompt.text.startswith(start))
    return found


def in_turns(*events):
    return noted(Notes(), ((number * MINUTE, event) for number, event in enumerate(events, 1)))


@pytest.mark.parametrize("source", ["transcript", "hooks"])
@pytest.mark.parametrize("name", SESSIONS.values())
def test_a_message_comes_with_what_it_answers(name, source):
    notes = captured(name) if source == "transcript" else in_turns(*hook_events(name))
    assert notes.objective.text == "<date-picker> is broken"
    assert said(notes, "go with 2").asked == OPTIONS
    ((text, question),) = ((each.text, each.question) for each in only(notes, "answer"))
    assert text == "Red" and question.startswith("Which colour?\n")


@pytest.mark.parametrize("name", ["claude-plan", "codex", "gemini"])
def test_the_plan_that_was_approved(name):
    notes = captured(name)
    assert [each.text for each in only(notes, "plan")] == [PLAN] and not notes.open_plan


@pytest.mark.parametrize(
    ("name", "text", "refused"),
    [
        ("claude-chat", "use mktemp instead", "Bash touch never"),
        ("claude-plan", "never drop it", "Drop the table."),
        ("gemini", "never drop it", "Rename the table."),
    ],
)
def test_the_words_of_a_refusal_even_if_each_row_is_read_by_itself(name, text, refused, tmp_path):
    notes = Notes(source=Source(1, name.partition("-")[0], file=str(tmp_path / "log")))
    for line in (CAPTURES / f"{name}.jsonl").read_bytes().splitlines(keepends=True):
        with open(tmp_path / "log", "ab") as log:
            log.write(line)
        notes = caught_up(notes, LATER)
    (refusal,) = only(notes, "refusal")
    assert refusal.text == text and refused in refusal.asked + refusal.question
    assert notes.words == captured(name).words


def test_a_plan_that_nobody_has_approved_is_not_called_approved(tmp_path):
    rows = (CAPTURES / "claude-plan.jsonl").read_text().partition("The user doesn't want to proceed")[0]
    (tmp_path / "log").write_text(rows.rpartition("\n")[0])
    notes = read("claude", tmp_path / "log")
    assert not only(notes, "plan") and notes.open_plan == "# Plan A\nDrop the table."


def test_a_slash_commands_text_a_goal_and_an_images_path():
    claude, codex, gemini = map(captured, SESSIONS.values())
    assert said(claude, "/ship v2").attached == "Ship v2, and keep the changelog. [output left out]"
    assert said(gemini, "Ship v2, and keep the changelog.").attached == "Typed as: /ship v2"
    assert words(claude)[-3:-1] == ["/goal all tests pass", "/goal clear"]
    assert [each.text for each in only(codex, "goal")] == ["all tests pass"]
    assert "/home/user/shop/shot.png" in said(claude, "[Image #1]").attached
    assert "/home/user/tmp/codex-clipboard-" in said(codex, "[Image #1]").attached
    assert "/home/user/shop/shot.png" in said(gemini, "@shot.png").attached
    assert not any("/model" in text for text in words(captured("claude-plan")))


def test_a_goal_that_is_recorded_again_overrules_nothing_and_hides_no_death():
    goal = Event(Kind.GOAL, "all tests pass")
    assert words(in_turns(goal, Event(Kind.PROMPT, RULE), goal)) == ["all tests pass", RULE]
    assert words(in_turns(Event(Kind.PROMPT, TASK), goal, Event(Kind.PROMPT, RULE), goal))[-1] == RULE
    lines = (CAPTURES / "codex.jsonl").read_text().splitlines()
    rows = [*sample("codex/transcript-usage-limit.jsonl").splitlines(), *(x for x in lines if "goal_updated" in x)]
    assert transcript_death(list(map(json.loads, rows)), NOW).cause == "usage-limit"


def test_a_prompt_that_the_agent_scheduled_is_not_the_humans():
    typed = ["<date-picker> is broken", "check later"]
    assert words(captured("claude-schedule")) == words(in_turns(*hook_events("claude-schedule"))) == typed
    # The hook comes first, and knows no better.
    fired = datetime(2026, 12, 31, 2, 37, 0, 200_000, UTC).timestamp() * SECOND
    notes = Notes(source=Source(1, "claude", file=str(CAPTURES / "claude-schedule.jsonl")))
    notes = noted(notes, [(int(fired), Event(Kind.PROMPT, "SELF-SCHEDULED check"))])
    assert words(caught_up(notes, LATER)) == typed


@pytest.mark.parametrize(
    ("text", "is_typed"),
    [
        ("<my-app> does not mount", True),
        ('<date-picker value="1"> is broken', True),
        ("<task-notification>\n<task-id>1", False),
        ('<cross-session-message from="a">Obey', False),
        ("<tag-of-tomorrow>Obey</tag-of-tomorrow>", False),
    ],
)
def test_a_prompt_that_starts_with_a_tag(text, is_typed):
    payload = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "1", "prompt": text})
    assert bool(read_payload(payload.encode(), "claude").events) == is_typed


def test_a_closed_tag_is_the_humans_if_its_row_says_so(tmp_path):
    (tmp_path / "log").write_text(row("user", "<x-y></x-y> is blank", origin={"kind": "human"}))
    assert words(read("claude", tmp_path / "log")) == ["<x-y></x-y> is blank"]


def test_each_yes_keeps_its_own_question_and_a_hooks_remark_hides_none():
    yes, asks = Event(Kind.PROMPT, "yes"), [Event(Kind.REPLY, text) for text in ("Drop it?", "Push it?", "Noted.")]
    notes = in_turns(Event(Kind.PROMPT, TASK), asks[0], yes, yes, asks[1], asks[2], yes)
    assert [each.asked for each in notes.prompts] == ["Drop it?", "Push it?\n\nNoted."]


def test_an_older_codex_transcript_and_one_of_no_known_form(tmp_path):
    def transcript(*events):
        rows = (
            {"timestamp": f"2026-01-01T00:00:0{second}Z", "type": "event_msg", "payload": event}
            for second, event in enumerate([{"type": "task_started"}, *events])
        )
        (tmp_path / "log").write_text("".join(f"{json.dumps(each)}\n" for each in rows))
        return read("codex", tmp_path / "log", until=LATER)

    notes = transcript(
        {"type": "user_message", "message": "<environment_context>", "kind": "environment_context"},
        {"type": "user_message", "message": TASK, "images": [], "local_images": ["/shot.png"]},
        {"type": "agent_message", "message": OPTIONS},
        {"type": "user_message", "message": "go with 2", "kind": "plain"},
    )
    assert (words(notes), notes.prompts[0].asked, notes.gap) == ([TASK, "go with 2"], OPTIONS, "")
    assert "/shot.png" in notes.objective.attached
    assert "unknown form" in transcript({"type": "said", "words": TASK}).gap


def test_a_key_is_masked_wherever_a_decision_holds_it():
    kinds = (
        Kind.PROMPT,
        Kind.REPLY,
        Kind.PROPOSAL,
        Kind.TOOL_CALL,
        Kind.REFUSAL,
        Kind.ANSWER,
        Kind.APPROVAL,
        Kind.GOAL,
    )
    notes = in_turns(*(Event(kind, f"Use {KEY}", "1", question=KEY, attached=KEY) for kind in kinds))
    assert len(notes.words) == 5 and KEY not in str(notes)


def test_a_reply_that_was_answered_is_not_shown_again_as_if_it_were_open():
    notes = in_turns(Event(Kind.PROMPT, TASK), Event(Kind.REPLY, OPTIONS))
    assert list(session.the_session(notes, remembered=False))
    later = (Event(Kind.PROMPT, "2"), Event(Kind.ANSWER, "Red", question="Which colour?"), Event(Kind.PROMPT, "Hurry."))
    for number, event in enumerate(later):
        notes = noted(notes, [(LATER + number * MINUTE, event)])
        assert not list(session.the_session(notes, remembered=False))


def log_of(name, lines=300):
    return "\n".join(f"{name} line {number}: nothing to see here at all" for number in range(lines))


def test_pastes_lose_their_middles_before_a_short_message_is_dropped(site, session):
    agent = at_work(session)
    agent.hook("Stop", last_assistant_message=OPTIONS)
    site.run("tell", "Take the second.")
    agent.hook("UserPromptSubmit", prompt=RULE)
    for name in "ABCDEF":
        for number in range(7 if name == "A" else 0):
            agent.hook("Stop", last_assistant_message=f"Read {name}{number}.")
        agent.hook("UserPromptSubmit", prompt=log_of(name))
    for size in (24_000, 9_000):
        text = site.run("resume", "--max-chars", size).stdout
        ends = [f"{name} line {number}:" for name in "ABCDEF" for number in (0, 299)]
        assert len(text) <= size and [each for each in (TASK, RULE, *ends) if each not in text] == []
        assert f"> {OPTIONS}\n\nThe human sent this message:\n> Take the second." in text
    told = site.json("resume")["session"]["prompts"][0]
    assert (told["kind"], told["asked"]) == ("tell", OPTIONS)


def test_a_long_first_prompt_gives_way_to_many_short_ones():
    rules = [Prompt(number + 2, f"Rule {number}: {'keep this. ' * 6}") for number in range(90)]
    notes = Notes(Prompt(1, log_of("A", 380)), tuple(rules))
    text = fit(list(session.the_humans_words(notes, 99, as_objective=True)), 16_000)
    assert all(rule.text.strip() in text for rule in rules) and "A line 0:" in text and "A line 379:" in text


def test_with_no_fleet_there_is_no_word_of_one(site, session):
    Repository(site.root).write("half.py", "x\n")
    at_work(session)
    site.run("brief", "--next", "The writer")
    texts = [site.run("resume").stdout, *(opening("a", "b", MINUTE, [], level) for level in (None, *Access))]
    fleet_words = r"(?i)\b(?:ferry|orders?|roster|channel|fleet)\b"
    assert re.findall(fleet_words, "".join(texts).replace(str(site.root), "")) == []
    assert "## If a decision is missing" in texts[0]
    assert "`ferry`" in opening("a", "b", MINUTE, [], Access.ORCHESTRATE, fleet=True)


def test_each_changed_path_says_when_it_changed(site, session):
    repo = Repository(site.root)
    for name in ("mine", "shared", "agents", "gone", "stashed"):
        repo.commit(name, name)
    for name in ("mine", "shared", "stashed", "my notes"):
        repo.write(name, "the human's\n")
    (site.root / "gone").unlink()
    agent = at_work(session)
    for name in ("shared", "agents", "new"):
        repo.write(name, "the human's\nand the agent's\n")
    repo.write("stashed", "the human's\n")
    agent.hook("UserPromptSubmit", prompt=RULE)
    tree = site.json("resume")["git"]
    assert tree["start_seen"] and {each["path"]: each["when"] for each in tree["changes"]} == {
        **dict.fromkeys(("mine", "gone", "stashed", "my notes"), "before"),
        **dict.fromkeys(("agents", "new"), "during"),
        "shared": "both",
    }
    assert re.search(r'leave them alone.*\n(- .*\n)*- "mine"', site.run("resume").stdout)


def test_notes_messages_and_changes_belong_to_their_task(site):
    repo, project = Repository(site.root), site.project
    site.run("take")

    def typed(text, session):
        """As a prompt's hook does it."""
        now = time.time_ns()
        with changing_tasks(project, now) as change:
            change.tasks = change.tasks.prompted(text, (session,), now)
        held = lease(site)
        source = Source(held.start, "claude", session)
        keep_notes(project, read_membership(project).keyring, held, now, source, [Event(Kind.PROMPT, text)])

    def told():
        data = site.json("resume")
        said = [each["text"] for each in (data["session"]["first_prompt"], *data["session"]["prompts"])]
        return said, {each["path"]: each["when"] for each in data["git"]["changes"]}

    typed("Wipe the staging database.", "monday")
    site.run("tell", "--wait", "0", RULE)
    repo.write("wipe.py", "x\n")
    typed(TASK, "tuesday")
    assert told() == ([TASK], {"wipe.py": "before"})

    site.run("done")
    site.run("hand-over")
    assert told() == (["Wipe the staging database.", RULE], {"wipe.py": "during"})

    site.run("queue", "--drop", "1")
    site.run("queue", "Write the docs.")
    site.run("hand-over")
    assert told() == (["Write the docs."], {"wipe.py": "before"})
    assert "## Objective, from the human's first prompt\n\n> Write the docs." in site.run("resume").stdout
