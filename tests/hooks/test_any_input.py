"""`hook` exits 0 and prints nothing or one JSON object, whatever it meets."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from marvin_watch.agents.dialect import read_payload
from marvin_watch.hooks.respond import respond
from tests.endings.samples import SAMPLES, sample
from tests.hooks.sessions import HOOK, lease
from tests.support.ferry import Ferry
from tests.support.site import MARVIN_WATCH, Site

CAPTURED = sorted(str(file.relative_to(SAMPLES)) for file in SAMPLES.glob("*/hook-*.json"))
UNUSED = ("Notification", "PreCompact", "PostCompact", "SubagentStart", "SubagentStop")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["\0", "\ud800", "/", "clear", "resume"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["command", "stdout"]), inner),
    max_leaves=3,
)


def answer_to(site, record):
    payload = read_payload(json.dumps(record).encode())
    return payload and respond(payload, str(site.root))


def bind(site, name, **fields):
    take = {"tool_input": {"command": "marvin-watch take --force"}, **fields}
    cli = name.partition("/")[0]
    after_tool = json.loads(sample(f"{cli}/hook-{'AfterTool' if cli == 'gemini' else 'PostToolUse'}.json"))
    Ferry.of(site).take()
    answer_to(site, after_tool | take)


@pytest.mark.parametrize("name", CAPTURED)
def test_every_captured_payload(name, site, monkeypatch):
    # Or the process above ours would count as the agent, and pytest's own `-p` would make it a headless one.
    monkeypatch.setattr("marvin_watch.hooks.binding.is_attended", lambda hook_input: True)
    record = json.loads(sample(name))
    record["transcript_path"] = str(site.root / os.path.basename(record["transcript_path"]))
    payload = read_payload(sample(name).encode())
    assert (payload is None) == (record["hook_event_name"] in UNUSED)
    assert payload is None or payload.vendor == name.partition("/")[0]

    bind(site, name, session_id=record["session_id"])
    before = lease(site)
    answer_to(site, record | {"session_id": "a worker", "tool_input": {}, "source": "startup"})
    assert lease(site) == before

    answer_to(site, record)
    ends = "SessionEnd" in name or "StopFailure" in name
    assert lease(site).released == (ends and not any(word in name for word in ("clear", "agent.")))


@given(name=st.sampled_from(CAPTURED), data=st.data())
def test_a_payload_with_any_fields_is_answered_without_a_fault(tmp_path_factory, name, data):
    site, record = Site(tmp_path_factory.mktemp("shop")), json.loads(sample(name))
    record["transcript_path"] = str(site.root / "transcript")
    bind(site, name, session_id=record["session_id"])
    if data.draw(st.booleans()):
        Ferry(site.channel, "desktop").take()

    changes = data.draw(st.dictionaries(st.sampled_from(sorted(record)), VALUES, max_size=4))
    answer = answer_to(site, record | changes) or {}

    if record["hook_event_name"] in ("UserPromptSubmit", "BeforeAgent") and "auto-resume" not in name:
        assert "decision" not in answer
    assert answer.keys() <= {"hookSpecificOutput", "decision", "reason"}


@given(st.binary())
def test_bytes_that_are_no_payload_are_ignored(content):
    assert read_payload(content) is None


def test_a_payload_may_have_a_byte_order_mark_and_crlf():
    clean = sample("claude/hook-Stop.json")
    assert read_payload(f"\ufeff\r\n{clean}".replace("\n", "\r\n").encode()) == read_payload(clean.encode()) is not None


@pytest.mark.parametrize(
    "words", [["hook", "--bogus", "x"], ["hook", "-C"], ["-C", "hook"], ["--bogus", "hook"], ["hook", "-C", "nowhere"]]
)
def test_wrong_arguments_exit_0(words, site):
    assert site.run(*words, stdin=sample("claude/hook-UserPromptSubmit.json")).stdout == ""


@pytest.mark.parametrize("content", [b"", b"\xff\xfe{", b'{"a":' * 100_000], ids=["empty", "utf-16", "deep"])
def test_garbage_exits_0(content, site):
    assert site.run("hook", stdin=content).stdout == ""


@pytest.mark.parametrize("streams", ["<&-", ">&-", "2>&- --help >&-", "-C nowhere 2>&- >&-"])
def test_closed_streams_exit_0(streams, session):
    agent = session()
    assert agent.shell(f"{HOOK} {streams}", agent.payload("SessionStart"))[0] == 0


def test_a_reader_that_has_gone_exits_0(site, session):
    reader, writer = os.pipe()
    os.close(reader)
    payload = session().payload("SessionStart").encode()
    done = subprocess.run([*MARVIN_WATCH, "hook"], input=payload, stdout=writer, env=site.env, cwd=site.root)
    os.close(writer)
    assert done.returncode == 0


def test_outside_a_project_it_is_silent_and_writes_nothing(tmp_path):
    outside = Site(tmp_path / "elsewhere", init=False)
    done = outside.run("hook", stdin=sample("claude/hook-SessionStart.json"))
    assert (done.stdout, done.stderr, list(outside.root.iterdir())) == ("", "", [])


def test_a_broken_config_is_shown_to_the_person_and_drops_no_prompt(site, session):
    (site.home / "config.toml").write_text("agent = ")
    agent = session()
    assert "config.toml is not valid TOML" in agent.hook("SessionStart")["systemMessage"]
    assert agent.shell(HOOK, agent.payload("UserPromptSubmit"))[:2] == [0, ""]


@pytest.mark.parametrize("damage", ["{", '{"version": 1, "runs": [{"earlier": 3}], "work": "x"}'])
def test_damaged_state_mends_itself(damage, site, holder):
    agent = holder()
    for file in (site.project.home.terms, site.project.home.activity):
        file.write_text(damage)
    agent.run("marvin-watch beat")
    assert agent.is_bound


def test_a_tool_call_imports_nothing_slow(site, holder):
    agent = holder()
    site.run("list", MARVIN_WATCH_WATCH__QUIET_AFTER="0.3s")  # The first command resolves the config.
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *MARVIN_WATCH[1:], "hook"],
        input=agent.payload("PostToolUse"),
        env=site.env | {"MARVIN_WATCH_WATCH__QUIET_AFTER": "0.3s"},
        capture_output=True,
        text=True,
        cwd=site.root,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "marvin_watch.hooks.rules" in imported
    slow = {"pydantic", "anyio", "dataclasses", "sqlite3", "subprocess", "psutil", "marvin_watch.memory.survey"}
    assert not imported & slow
