"""Under `run`, an agent with no hooks, whose transcript is followed."""

import json
import sys
import time
from datetime import UTC, datetime

import pytest

from marvin_watch.base.death import Cause
from marvin_watch.handoff.keeping import keep_notes
from marvin_watch.memory.ending import Ending, How
from marvin_watch.memory.session_notes import Source
from marvin_watch.memory.task_store import changing_tasks, read_tasks
from marvin_watch.memory.terms import Agent, Term
from marvin_watch.memory.writer import writing
from marvin_watch.project.trust import read_membership
from marvin_watch.successors import follower
from tests.hooks.sessions import lease
from tests.support.site import PATIENCE, wait_for
from tests.support.terminal import running

GEMINI = """\
#!{python}
import json, pathlib, sys, time
session = sys.argv[1].removeprefix("--session-id=")
chats = pathlib.Path.home() / ".gemini/tmp/shop/chats"
chats.mkdir(parents=True)
rows = [dict(sessionId=session), dict(id="1", type="user", content="Go"), dict(id="2", type="error", content={error!r})]
(chats / f"session-1-{{session[:8]}}.jsonl").write_text("".join(json.dumps(row) + "\\n" for row in rows))
while not pathlib.Path("quit").exists():
    time.sleep(0.05)
"""


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("You have exhausted your capacity on this model. Your quota will reset after 14400s.", Cause.USAGE_LIMIT),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", Cause.CONTEXT),
    ],
)
def test_an_error_that_will_last_is_a_death_at_once(site, tmp_path, error, cause):
    program = tmp_path / "gemini"
    program.write_text(GEMINI.format(python=sys.executable, error=f"[API Error: {error}]"))
    program.chmod(0o755)
    with running(site, "run", "--", program) as screen:
        try:
            wait_for((site.channel / "marvin/holding.alpha.json").exists)
            death = wait_for(lambda: lease(site).death)
            assert (death.cause, death.vendor, screen.process.poll()) == (cause, "gemini", None)
        finally:
            (site.root / "quit").touch()
        assert screen.process.wait(PATIENCE) == 0
    assert lease(site).death == death


class Followed:
    """A session of Gemini CLI's under `run`."""

    def __init__(self, site, session):
        self.site, self.session, self.file = site, session, site.root.parent / f"{session}.jsonl"
        with self.writing() as writer:
            writer.take(force=True)
        term = Term(writer.term, site.agent, writer.began, Agent("gemini", attended=True), session)
        source = Source(term.began, "gemini", session, pattern=str(self.file))
        self.follower = follower.Follower(site.project, term, ["gemini"], source)
        self.file.write_text(json.dumps({"sessionId": session}) + "\n")

    def writing(self):
        return writing(self.site.project, self.site.agent, self.session)

    def records(self, kind, text):
        written = time.time_ns()
        wait_for(lambda: time.time_ns() > written + 2 * 10**6)  # Its dates are whole milliseconds.
        row = {"id": text, "type": kind, "content": text, "timestamp": datetime.now(UTC).isoformat()}
        with open(self.file, "a") as file:
            print(json.dumps(row), file=file)
        written = time.time_ns()
        wait_for(lambda: time.time_ns() > written + 2 * 10**6)


@pytest.fixture
def followed(site, monkeypatch):
    monkeypatch.setattr(follower, "_SECONDS_BETWEEN_LOOKS", 3600)  # So the test says when it looks.
    return lambda session: Followed(site, session)


def as_the_watcher_does(site):
    keep_notes(site.project, read_membership(site.project).keyring, lease(site), time.time_ns())


def words(site):
    notes = site.json("resume")["session"]
    return [prompt["text"] for prompt in (notes["first_prompt"], *notes["prompts"])]


@pytest.mark.parametrize("watcher_reads_first", [False, True])
def test_a_session_that_ends_before_the_first_look_has_its_own_task_and_words(watcher_reads_first, site, followed):
    for session, prompt in (("first", "Port the exporter."), ("second", "Write a reader.")):
        agent = followed(session)
        with agent.follower.following():
            agent.records("user", prompt)
            if watcher_reads_first:
                as_the_watcher_does(site)
        assert words(site) == [prompt] == [read_tasks(site.project, time.time_ns()).current.text]

    with changing_tasks(site.project, now := time.time_ns()) as change:
        change.tasks = change.tasks.with_current(change.tasks.by_id(1).handed(now), now)
    assert words(site) == ["Port the exporter."]


def test_a_prompt_after_done_is_followed_as_a_new_task(site, followed):
    agent = followed("only")
    with agent.follower.following():
        agent.records("user", "Port the exporter.")
        agent.follower.look()
        with agent.writing() as writer:
            writer.finish(Ending(How.DONE))
        as_the_watcher_does(site)
        agent.records("user", "Write a reader.")
        agent.follower.look()
        as_the_watcher_does(site)
        agent.records("user", "In Rust.")
    assert not lease(site).released and words(site) == ["Write a reader.", "In Rust."]
