"""Under `run`, what hooks would do for a CLI that has none: its transcript gives its turns, its notes and its limit."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from marvin_watch import agents
from marvin_watch.agents.dialect import dialect_of
from marvin_watch.agents.events import Event, Kind
from marvin_watch.agents.feed import Feed, death_at_the_end
from marvin_watch.base.death import LASTING, Cause, Death
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND
from marvin_watch.handoff.keeping import keep_notes
from marvin_watch.handoff.noting import transcript_of
from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.hooks.witness import error_at_the_end, with_transcript
from marvin_watch.memory.ending import Facts, ending_of
from marvin_watch.memory.lease import beat_interval
from marvin_watch.memory.notes import Note
from marvin_watch.memory.session_notes import Notes, Source, load_notes
from marvin_watch.memory.task_store import keep_tasks
from marvin_watch.memory.tasks import open_among, question_in, title_of
from marvin_watch.memory.terms import (
    Term,
    load_terms,
    note_start,
)
from marvin_watch.memory.writer import writing
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership

_SECONDS_BETWEEN_LOOKS = 0.5


class Follower:
    def __init__(self, project: Project, term: Term, command: list[str], source: Source) -> None:
        self._project, self._command, self._source = project, command, source
        self._term = term._replace(agent=term.agent._replace(session=source.session))
        self._feed: Feed | None = None

    @contextmanager
    def following(self) -> Iterator[None]:
        """A CLI stays on the screen at a limit, so its exit would come too late."""
        over = threading.Event()

        def follow() -> None:
            while not over.wait(_SECONDS_BETWEEN_LOOKS):
                self.look()

        self._keep_notes()  # They name the session, so its words are found even if we are killed with it.
        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            self.look()  # A short session can begin and end between two looks.

    def look(self) -> None:
        """In a hook's order: a prompt opens its task before notes are taken, and those say what a turn has left."""
        with suppress(MarvinError, OSError):
            bound = load_terms(self._project.home).bound
            if bound and bound.token == self._term.token:
                return  # The watcher sees a hooked session's limit, in a way that lets it take the lease again.
            events = self._new_events()
            if events is not None and self._note_prompts(events):
                self._note_turn([event for _, event in events], self._keep_notes())

    def _new_events(self) -> list[tuple[int, Event]] | None:
        """Those of this term, with their dates. None if the transcript has not grown."""
        term = self._term
        if not self._feed:
            if not (file := transcript_of(self._source)):
                return None
            self._feed, self._source = Feed(file, agents.named(term.agent.cli)), self._source._replace(file=file)
            self._term = term._replace(agent=term.agent._replace(transcript=file))
        feed = self._feed
        events = [
            (line.at, event) for line in feed.read() if line.at >= term.began for event in feed.events_in(line) or ()
        ]
        return events if feed.has_news else None

    def _note_prompts(self, events: list[tuple[int, Event]]) -> bool:
        """Whether the session holds the lease. A prompt takes one that was released before it."""
        project, agent = self._project, self._term.agent
        typed = [(at, event.text) for at, event in events if event.kind is Kind.PROMPT]
        with writing(project, self._term.signer, self._term.token) as writer:
            tasks, lease = writer.tasks, writer.lease
            if typed and agent.attended and lease and lease.released and typed[-1][0] > lease.written_at:
                writer.take()
                self._term = self._term._replace(id=writer.term, began=writer.began)
                note_start(project.home, self._term)
                tasks = tasks._replace(seen=tasks.seen._replace(term=writer.term))
            elif not writer.holds:
                return False
            elif events and lease and writer.now - lease.written_at > beat_interval(project.rules):
                writer.beat_for(Note(excuse=lease.note.excuse))
            for at, text in typed:
                tasks = tasks.prompted(title_of(text), (agent.session,), min(max(at, self._term.began), writer.now))
            if typed and (task := tasks.current):
                begins_planning = task.spoke == task.began and dialect_of(agent.cli).begins_planning(self._command)
                task = task._replace(attended=agent.attended, planning=task.planning or begins_planning)
                tasks = tasks.with_changed(task)
            keep_tasks(project.home, tasks)
        return True

    def _keep_notes(self) -> Notes:
        project, now = self._project, time.time_ns()
        with suppress(MarvinError, OSError):  # The agent can work without notes.
            if (view := read_lease_view(project, now)) and view.local.token == self._term.token:
                source = self._source._replace(term_began=view.lease.start)
                return keep_notes(project, read_membership(project).keyring, view.lease, now, source)
        return load_notes(project.home)

    def _note_turn(self, events: list[Event], notes: Notes) -> None:
        term, agent = self._term, self._term.agent
        error = error_at_the_end(agent, term.began - SECOND) if agent.attended else ""
        death = death_at_the_end(agent.cli, agent.transcript, time.time_ns(), since=term.began - SECOND)
        with writing(self._project, term.signer, term.token) as writer:
            if not writer.holds:
                return
            tasks, task = writer.tasks, writer.tasks.current
            if events and task and task.session == agent.session:
                task = task.working(writer.now)._replace(error=error)
                if events[-1].kind is Kind.REPLY and events[-1].text.strip():
                    todos, question = open_among(todo.status for todo in notes.todos), question_in(events[-1].text)
                    task = task.turn_ended(writer.now, question=question, todos=todos, background=False)
                tasks = tasks.with_changed(task)
            keep_tasks(self._project.home, with_transcript(tasks, term))
            if error or (death and death.cause in LASTING):
                writer.release(ending_of(Facts(agent.spends, death or Death(Cause.CRASHED))))
