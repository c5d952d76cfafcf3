"""What the notes take from the CLIs' captured transcripts, output and hooks, and what they never take."""

import json
import os
import time
import tracemalloc
from datetime import UTC, datetime

import pytest

from marvin_watch.agents.dialect import read_payload
from marvin_watch.handoff.noting import caught_up, noted
from marvin_watch.memory.session_notes import Notes, Prompt, Source
from tests.support.site import DATA

CAPTURES = DATA / "agent-samples/continuity"
TASK, MORE = "Set x to 2, then write notes. Never touch test.sh.", "Go on with the notes."
REPLY, LATER = "x is now 2. Next: the notes.", 2**62


def read(cli, file, **source):
    return caught_up(Notes(source=Source(1, cli, file=str(file), **source)), LATER)


def words(notes):
    return [prompt.text for prompt in (notes.objective, *notes.prompts) if prompt]


def todos(notes):
    return [f"{todo.text}: {todo.status}" for todo in notes.todos]


def row(role, text, **fields):
    content = text if role == "user" else [{"type": "text", "text": text}]
    now = datetime.now(UTC).isoformat()
    return json.dumps({"type": role, "message": {"role": role, "content": content}, "timestamp": now, **fields}) + "\n"


@pytest.mark.parametrize(
    ("cli", "first_item", "reply"),
    [("claude", "completed", "Done"), ("codex", "in_progress", REPLY), ("gemini", "in_progress", REPLY)],
)
def test_a_transcript_of_work_and_then_a_limit(cli, first_item, reply):
    notes = read(cli, CAPTURES / cli / "transcript-work-then-limit.jsonl")
    assert (words(notes), notes.reply, notes.gap) == ([TASK, MORE], reply, "")
    assert todos(notes) == [f"Change x: {first_item}", "Write notes: pending"]


def test_only_what_was_typed_is_the_humans():
    said = [text.partition("\n")[0] for text in words(read("claude", CAPTURES / "claude/transcript-interactive.jsonl"))]
    assert said == ["HEADLESS first", "HANDOFF start", "TYPED by the human", "MIDTURN typed", "PASTED", "one more"]
    assert words(read("claude", CAPTURES / "claude/transcript-sigkill.jsonl")) == ["KILLME prompt"]


@pytest.mark.parametrize(("cli", "name"), [("claude", "compaction"), ("codex", "full-then-compaction")])
def test_a_compaction_gives_its_summary(cli, name):
    notes = read(cli, CAPTURES / cli / f"transcript-{name}.jsonl")
    assert "SUMMARY-TEXT" in notes.summary and "SUMMARY" not in "".join(words(notes))


@pytest.mark.parametrize(
    ("cli", "said", "reply", "items"),
    [("claude", ["hi", TASK, MORE], "Done", 2), ("codex", [TASK, MORE], REPLY, 2), ("gemini", [TASK], REPLY, 0)],
)
def test_hooks_alone_are_enough(cli, said, reply, items):
    payloads = [read_payload(line, cli) for line in (CAPTURES / cli / "hooks.jsonl").read_bytes().splitlines()]
    notes = noted(Notes(), enumerate((event for each in payloads if each for event in each.events), 1))
    assert (words(notes), notes.reply, len(notes.todos)) == (said, reply, items)


def test_a_successors_output_names_its_session(tmp_path):
    notes = read("", CAPTURES / "codex/stream-work.jsonl", is_output=True)
    assert (notes.source.session[:8], notes.reply, len(notes.todos)) == ("01a2b127", REPLY, 2)
    pieces = ("Use sk-ant-", "api03-abcdefgh.\n```\nfile contents\n```")
    lines = (json.dumps({"type": "message", "role": "assistant", "content": piece, "delta": True}) for piece in pieces)
    (tmp_path / "log").write_text("\n".join(lines))
    assert read("gemini", tmp_path / "log", is_output=True).reply == "Use [masked].\n[code left out]"


def test_what_is_not_the_humans_is_not_noted(tmp_path):
    rows = [
        row("user", "Carry on:\n# Marvin: the orchestrator's memory for shop\n\n> an earlier handoff"),
        row("user", "# You are the successor\n\nof another"),
        row("user", "a subagent's task", isSidechain=True),
        row("assistant", "a subagent's reply", isSidechain=True),
        row("user", "a peer's message", origin={"kind": "peer"}),
        row("user", "Your claude.ai usage limit has reset. Continue."),
    ]
    (tmp_path / "log").write_text("".join(rows))
    notes = read("claude", tmp_path / "log")
    assert (words(notes), notes.reply) == (["Carry on:"], "")
    prompt = "<hook_context>ours</hook_context>\nRead @a\n--- Content from referenced files ---\nits contents"
    payload = json.dumps({"hook_event_name": "BeforeAgent", "session_id": "1", "prompt": prompt})
    assert [event.text for event in read_payload(payload.encode(), "gemini").events] == ["Read @a"]


def test_words_are_kept_once_and_in_order_and_the_oldest_go_first():
    def after(*texts):
        notes = Notes()
        for at, text in enumerate(texts, 1):
            notes = notes.with_prompts([Prompt(at, text)])
        return words(notes)

    assert after("tabs", "tabs", "spaces", "spaces") == ["tabs", "spaces"]
    assert after("tabs", "spaces", "tabs") == ["tabs", "spaces", "tabs"]
    kept = after("first", *(f"{number} {'x' * 1000}" for number in range(200)))
    assert kept[0] == "first" and kept[-1].startswith("199 ") and 100 < len(kept) < 200


def test_a_line_that_is_half_written_is_read_when_it_is_whole(tmp_path):
    whole = row("user", "one") + row("user", "two")
    (tmp_path / "log").write_text(whole[:-20])
    notes = read("claude", tmp_path / "log")
    (tmp_path / "log").write_text(whole)
    notes = caught_up(notes, time.time_ns())
    assert (words(notes), notes.gap) == (["one", "two"], "")


@pytest.mark.parametrize("kind", ["noise", "unknown", "fifo", "folder", "gone"])
def test_a_transcript_that_cannot_be_used_costs_one_line(tmp_path, kind):
    file = tmp_path / "log"
    {
        "noise": lambda: file.write_bytes(bytes(range(256)) * 100),
        "unknown": lambda: file.write_text('{"kind": "said", "words": "hello"}\n'),
        "fifo": lambda: os.mkfifo(file),
        "folder": file.mkdir,
        "gone": lambda: None,
    }[kind]()
    notes = caught_up(Notes(Prompt(1, "kept"), source=Source(1, "claude", file=str(file), until=LATER)), LATER)
    assert words(notes) == ["kept"] and notes.gap.startswith("The session's transcript ")


def test_a_huge_transcript_gives_its_two_ends_in_little_memory(tmp_path):
    with open(tmp_path / "log", "w") as file:
        file.write(row("user", "first"))
        file.seek(500 * 2**20)
        file.write("\n" + row("user", "last"))
    tracemalloc.start()
    notes = read("claude", tmp_path / "log")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert words(notes) == ["first", "last"] and "too long" in notes.gap and peak < 10 * 2**20
