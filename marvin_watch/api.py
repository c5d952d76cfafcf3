"""The one door for callers: Python orchestrators, and our own command line. See docs/api.md.

Heartbeats come this way, so whatever they do not need is imported by the method that does.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from marvin_watch.base.errors import MarvinError, UsageError, describe
from marvin_watch.base.secrets import masked
from marvin_watch.base.times import SECOND, parse_duration
from marvin_watch.ferryman.marvin_records import SECTIONS
from marvin_watch.memory import notes
from marvin_watch.memory.ending import Ending, Facts, How, ending_of
from marvin_watch.memory.handover import handover_of, note_forced
from marvin_watch.memory.lease import term_tag
from marvin_watch.memory.own_records import messages_changed
from marvin_watch.memory.terms import new_token, own_token
from marvin_watch.memory.writer import MAX_NOTE_CHARS, PageSavedAside, Writer, keep_unsaved, writing
from marvin_watch.project.config import agent_name, positive_duration
from marvin_watch.project.home import FORMAT_VERSION, Home
from marvin_watch.project.locate import Project, all_roots, bare_channel, home_at, open_project, project_root

if TYPE_CHECKING:
    from marvin_watch.ferryman.fleet import Progress
    from marvin_watch.memory.survey import Survey
    from marvin_watch.report.history import Timeline
    from marvin_watch.report.status import Reporter
    from marvin_watch.report.status import Status as Look
    from marvin_watch.results import HandedOver, History, Log, Queue, Report, Status
    from marvin_watch.setup.doctor.rehearsal import Rehearsal
    from marvin_watch.steering.stop import Stopped
    from marvin_watch.steering.tell import Said, Told
    from marvin_watch.steering.undo import Changed, Undo
    from marvin_watch.successors.logs import Entry, LogPage
    from marvin_watch.watcher.background import Watching

Duration = timedelta | float | str  # A number is seconds, and text is as in the config: "1h30m".
T = TypeVar("T")


class Held(NamedTuple):
    """After a write that held the lease."""

    agent: str
    term: str
    message: str
    warnings: tuple[str, ...] = ()
    excused_for: timedelta = timedelta()


class Released(NamedTuple):
    agent: str
    released: bool  # False if there was nothing of ours to release.


class Paused(NamedTuple):
    paused_until: datetime | None
    unshared: str | None  # Why other machines will not hear of it.


class Acknowledged(NamedTuple):
    incidents: int
    unshared: str | None


class Marvin:
    """A project's memory and lease. Each call reads the config and the channel afresh."""

    def __init__(self, find: Callable[[], Project], home: Home | None = None, agent: str | None = None) -> None:
        self._find, self._home, self._agent = find, home, agent
        self._token, self._term, self._messages_changed = own_token(), "", 0
        self._reporter: Reporter | None = None

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None = None, agent: str | None = None) -> Self:
        """The project at or above `folder`, found as the command line finds it."""
        root = project_root(os.fspath(folder) if folder else None)
        return cls(lambda: open_project(root), home_at(root), agent and _checked("agent", agent_name, agent))

    @classmethod
    def all(cls) -> list[Self]:
        """Each of the user's projects, and each of their worktrees that has a lease."""
        return [cls.open(root) for root in all_roots()]

    @classmethod
    def open_channel(cls, folder: str | os.PathLike[str]) -> Self:
        """A channel with no project, to read only."""
        project = bare_channel(os.fspath(folder))
        return cls(lambda: project)

    @classmethod
    def init(
        cls,
        folder: str | os.PathLike[str] | None = None,
        agent: str | None = None,
        channel: str | os.PathLike[str] | None = None,
        *,
        notify: Sequence[str] = (),
        successors: Sequence[str] = (),
        access: str | None = None,
        pass_env: Sequence[str] = (),
        hooks: bool = False,
        service: bool = False,
        watch: bool = False,
        check: Sequence[str] = (),
    ) -> tuple[str, ...]:
        """Asks nothing and sends nothing. Returns what it did, in sentences."""
        from marvin_watch.setup.init import Plan, root_for
        from marvin_watch.setup.wishes import Wishes
        from marvin_watch.system.files import real_path

        _refuse_text(notify=notify, successors=successors, pass_env=pass_env, check=check)
        plan = Plan(
            root_for(os.fspath(folder) if folder else None),
            agent and _checked("agent", agent_name, agent),
            real_path(os.fspath(channel)) if channel else None,
            Wishes(tuple(notify), tuple(successors), access, tuple(pass_env), hooks, service, tuple(check), watch),
        )
        return (*plan.carry_out(), *plan.install_service())

    @staticmethod
    def init_user(
        *,
        notify: Sequence[str] = (),
        successors: Sequence[str] = (),
        access: str | None = None,
        pass_env: Sequence[str] = (),
        hooks: bool = False,
    ) -> tuple[str, ...]:
        """As `init`, for the defaults of all the user's projects."""
        from marvin_watch.setup.init import UserPlan
        from marvin_watch.setup.wishes import Wishes

        _refuse_text(notify=notify, successors=successors, pass_env=pass_env)
        return UserPlan(Wishes(tuple(notify), tuple(successors), access, tuple(pass_env), hooks)).carry_out()

    def start_watcher(self) -> "Watching":
        """One that outlives this process, if none runs. From now on `run` and the hooks keep one there."""
        from marvin_watch.setup.installation import want_watcher
        from marvin_watch.watcher.background import start_watcher

        project = self._signing()[0]
        watching = start_watcher(project)
        want_watcher(project.home.main)
        return watching

    def stop_watcher(self) -> bool:
        """For good. False if none was running."""
        from marvin_watch.setup.installation import is_installed
        from marvin_watch.watcher.background import stop_watcher

        project = self._signing()[0]
        if is_installed(project.home.main):
            raise MarvinError("The watcher is a service, and would come back.", "Run `marvin-watch service uninstall`.")
        return stop_watcher(project)

    def take(self, note: str = "", force: bool = False) -> Held:
        note = _checked("note", _note, note)
        if notes.is_reserved(note):
            raise UsageError("That note starts like one that marvin-watch writes itself. Word it another way.")
        with self._writing() as writer:
            writer.take(note, force=force)
            if force and writer.lease and not (writer.lease.released or writer.holds):
                note_forced(writer.project.home)
        return self._held(writer, " `marvin-watch resume` prints the handoff." if writer.leading else "")

    def beat(self, busy_for: Duration | None = None) -> Held:
        wanted = _nanoseconds("busy_for", busy_for or 0)
        with self._writing() as writer:
            excuse = min(wanted, writer.project.rules.stale_after)
            writer.beat(excuse)
        return self._held(writer)._replace(excused_for=timedelta(seconds=excuse / SECOND))

    def brief(self, append: bool = False, **sections: str) -> Held:
        if not sections or not sections.keys() <= set(SECTIONS):
            raise UsageError(f"Give one or more of these sections, and no other: {', '.join(SECTIONS)}.")
        with self._beating_if_refused():
            changes = {name: _checked(name, _text, text) for name, text in sections.items()}
        try:
            with self._writing() as writer:
                writer.brief(changes, append=append)
        except PageSavedAside:
            raise
        except MarvinError as error:
            raise type(error)(f"{error}{self._keep(changes)}") from None
        except OSError as error:
            raise MarvinError(f"{describe(error)}. Mend that and try again.{self._keep(changes)}") from None
        return self._held(writer)

    def release(self, note: str = "") -> Released:
        ending = notes.asked_of_release(_checked("note", _note, note))
        with self._writing() as writer:
            # Whoever has put the holder out, and only lets go, does not expect another at once.
            if not self._token and not ending.death and handover_of(writer.project.home, writer.lease).forced:
                ending = Ending(How.BY_HAND, ending.text)
            return Released(writer.agent, writer.release(ending))

    def done(self, summary: str = "", failing: bool = False, say: Callable[[str], None] = lambda _: None) -> Released:
        """Runs the check first, unless it is `failing`. `say` is told how the check is going."""
        from marvin_watch.successors import check

        summary, (project, agent) = _checked("summary", _note, summary), self._signing()
        if not failing:
            check.finish(project, agent, self._token, summary, say)
        elif summary.strip():
            check.give_up(project, agent, self._token, summary)
        else:
            raise UsageError("To give up, say why in the summary: the human is sent it.")
        return Released(agent, True)

    @contextmanager
    def holding(self, note: str = "", force: bool = False) -> Iterator[Held]:
        """A term that is this object's alone, as under `run`. An exception that ends it is recorded as a death."""
        if not self._token:
            with self._writing() as writer:  # What this object took before it had a token is its own to take over.
                force = force or (writer.holds and writer.term == self._term)
        before, self._token = self._token, self._token or new_token()
        try:
            held = self.take(note, force)
        except BaseException:
            self._token = before
            raise
        ending = Ending()
        try:
            yield held
        except BaseException as error:
            if not isinstance(error, KeyboardInterrupt) and not (isinstance(error, SystemExit) and not error.code):
                ending = ending_of(Facts(exit_code=1))
            raise
        finally:
            with self._writing() as writer:
                if writer.holds:
                    writer.release(ending)

    def environment(self) -> dict[str, str]:
        """The variables that make a child's `marvin-watch` commands count as this object's own."""
        from marvin_watch.successors.environment import run_variables

        return run_variables(*self._signing(), self._token or "", os.environ.get("PATH", os.defpath))

    def handoff(self, max_chars: int = 24_000, as_successor: bool = False) -> str:
        return self._handoff(max_chars, as_successor=as_successor)

    def status(self) -> "Status":
        from marvin_watch.results import Status

        return Status.model_validate(self._look().as_json())

    def history(self, since: Duration | datetime = "24h") -> "History":
        from marvin_watch.results import History

        name, past = self._timeline(since)
        return History.model_validate(past.as_json(name))

    def report(self, since: Duration | datetime = "24h") -> "Report":
        from marvin_watch.results import Report

        return Report.model_validate(self._report(since))

    def logs(self, run: str | None = None, last: int | None = None) -> "Log":
        from marvin_watch.results import Log
        from marvin_watch.successors.logs import ENTRIES_SHOWN, open_log

        most = ENTRIES_SHOWN if last is None else _checked("last", _count, last)
        name, log = open_log(self._find().home, _run_name(run))
        return Log(run=name, file=log.file, running=log.running, entries=tuple(log.read(most)))

    def log_page(
        self, run: str | None = None, most: int = 500, start: int | None = None, before: int | None = None
    ) -> "LogPage":
        from marvin_watch.successors.logs import open_log

        most = _checked("most", _count, most)
        return open_log(self._find().home, _run_name(run))[1].page(most, start, before)

    def follow_logs(self, run: str | None = None) -> "Iterator[Entry]":
        from marvin_watch.successors.logs import open_log

        return open_log(self._find().home, _run_name(run))[1].follow()

    def pause(self, duration: Duration = "8h") -> Paused:
        from marvin_watch.state import controls

        length, now = _nanoseconds("duration", duration), time.time_ns()
        unshared = controls.pause(*self._signing(), length, now)
        return Paused(datetime.fromtimestamp((now + length) / SECOND, UTC) if length else None, unshared)

    def unpause(self) -> Paused:
        return self.pause(0)

    def stop(self) -> "Stopped":
        """Returns once this machine's successor has ended."""
        from marvin_watch.steering import stop

        return stop.stop(*self._signing())

    def take_back(self, command: Sequence[str] = (), force: bool = False) -> int:
        """Runs on this process's terminal, from its main thread. Returns the command's exit code."""
        from marvin_watch.steering.stop import take_back

        _refuse_text(command=command)
        return take_back(*self._signing(), command, force=force)

    def diff(self, run: str | None = None, stat: bool = False) -> str:
        """A patch. Bytes that are not UTF-8 come as they do in a file's name, so that none is lost."""
        from marvin_watch.steering import undo

        patch = undo.diff(self._signing()[0], _run_name(run), stat=stat)
        return patch.decode(errors="surrogateescape")

    def changes(self, *runs: str) -> "Changed":
        """The same as `diff`, file by file."""
        from marvin_watch.steering import undo

        return undo.changed(self._signing()[0], [_checked("run", _text, run) for run in runs])

    def undo(self, run: str | None = None, confirm: "Callable[[Undo], bool]" = lambda undo: True) -> "Undo":
        """`confirm` is first shown what would change."""
        from marvin_watch.steering import undo

        return undo.undo(*self._signing(), _run_name(run), confirm)

    def tell(self, text: str, wait: Duration = 0) -> "Told":
        from marvin_watch.steering import tell

        text, patience = _checked("text", _text, text), _nanoseconds("wait", wait)
        told = tell.tell(*self._as_the_human("tell"), text, patience)
        self._revive_watcher()
        return told

    def told(self) -> "list[Said]":
        from marvin_watch.steering import tell

        return tell.said(self._find())

    def queue(self, text: str | None = None, drop: int | None = None) -> "Queue":
        """Adds a task or drops one, if asked to. Returns all of them."""
        from marvin_watch.report.morning import task_as_json
        from marvin_watch.results import Queue
        from marvin_watch.steering import queue

        if text is not None and drop is not None:
            raise UsageError("Either add a task or drop one, not both at once.")
        added = None
        if text is not None:
            added = queue.add(self._as_the_human("queue")[0], _checked("text", _text, text))
            self._revive_watcher()
        if drop is not None:
            queue.drop(self._as_the_human("queue")[0], drop)
            self._revive_watcher()
        look = self._look()
        tasks = [task_as_json(task) for task in look.evidence.tasks.all]
        return Queue.model_validate({"tasks": tasks, "waits_for": look.queue_waits_for, "added": added})

    def hand_over(self) -> "HandedOver":
        from marvin_watch.report.morning import task_as_json
        from marvin_watch.results import HandedOver
        from marvin_watch.steering import queue

        task = queue.hand_over(*self._as_the_human("hand-over"))
        self._revive_watcher()
        return HandedOver.model_validate({"task": task_as_json(task), "message": self._look().next_step})

    def listen(self) -> str:
        """For the holder: what the human has said that no holder has heard, ready for a prompt."""
        from marvin_watch.hooks.news import deliver_without_hooks

        return deliver_without_hooks(self._signing()[0], self._term)

    def wake(self, name: str | None = None) -> tuple[str, ...]:
        """The successors whose rest this ended."""
        from marvin_watch.state import budget_store

        home, status = self._signing()[0].home, self._look()
        before = status.successors()
        names = [successor.name for successor in before]
        if name is not None and name not in names:
            raise UsageError(f"No successor is named {name!r}. The config has: {', '.join(names) or 'none'}.")
        budget_store.wake(status.plan(), home, [name] if name else names)
        resting = {successor.name for successor in self.status().successors if successor.resting_until}
        return tuple(each.name for each in before if each.resting_until and each.name not in resting)

    def rehearse(self, name: str | None = None) -> "tuple[Rehearsal, ...]":
        """Starts that successor, or each, on a scratch repository. This spends a little."""
        from marvin_watch.setup.doctor.rehearsal import rehearse

        return tuple(rehearse(self._signing()[0], name))

    def ack(self) -> Acknowledged:
        from marvin_watch.state import controls

        project, agent = self._signing()
        incidents = controls.open_incidents(project)
        unshared = controls.acknowledge(project, agent, incidents, time.time_ns()) if incidents else None
        return Acknowledged(len(incidents), unshared)

    # The command line also calls these, to show progress and to draw.

    def _survey(self, progress: "Progress | None" = None) -> "Survey":
        from marvin_watch.memory.survey import survey_once

        return survey_once(self._find(), time.time_ns(), progress)

    def _handoff(self, max_chars: int, progress: "Progress | None" = None, as_successor: bool = False) -> str:
        from marvin_watch.handoff.fit import FEWEST_CHARS
        from marvin_watch.handoff.markdown import handoff

        if not isinstance(max_chars, int) or max_chars < FEWEST_CHARS:
            raise UsageError(f"The handoff's size must be a whole number, {FEWEST_CHARS} or more.")
        survey = self._survey(progress)
        holds = bool(self._token) and self._token == survey.situation.local.token
        return handoff(survey, max_chars, for_holder=holds, as_successor=as_successor)

    def _timeline(self, since: Duration | datetime) -> "tuple[str, Timeline]":
        from marvin_watch.report.history import timeline
        from marvin_watch.report.status import watched_until
        from marvin_watch.state import database

        if isinstance(since, datetime):
            since = time.time() - since.timestamp()
        span, project = _nanoseconds("since", since, positive_duration), self._find()
        events, now = database.history(project.home.database, time.time_ns() - span), time.time_ns()
        return project.name, timeline(events, now - span, now, watched_until(project, now))

    def _report(self, since: Duration | datetime) -> dict[str, Any]:
        from marvin_watch.report.morning import report

        # The status first: a run that ends between the two is then in the history.
        return report(self._look(), self._timeline(since)[1])

    def _look(self) -> "Look":
        from marvin_watch.report.status import Broken, Reporter

        self._reporter = self._reporter or Reporter("", self._find)
        if isinstance(look := self._reporter.look(), Broken):
            raise MarvinError(look.reason)
        return look

    def _revive_watcher(self) -> None:
        """After the human has given it work: with no agent open, no hook would start a watcher that is missing."""
        from marvin_watch.project.presence import needs_watcher

        if needs_watcher(self._signing()[0].home.main):
            self.start_watcher()

    def _has_messages(self) -> bool:
        """Whether `tell` had ever been used, at the last write."""
        return self._messages_changed > 0

    def _signing(self) -> tuple[Project, str]:
        if not self._home:
            raise UsageError(
                "A shared folder with no project can only be read. To write, open a project with `Marvin.open`."
            )
        project = self._find()
        return project, self._agent or project.agent

    def _as_the_human(self, command: str) -> tuple[Project, str]:
        from marvin_watch.memory.callers import sign_of_an_agent
        from marvin_watch.setup.installation import retire_older_watcher

        project, agent = self._signing()
        if sign := sign_of_an_agent() or (self._token and "it is the agent in charge"):
            raise MarvinError(
                f"`{command}` speaks as the human, and this is taken for an agent: {sign}.\n",
                "A person runs it in a terminal of their own. An agent writes `marvin-watch brief --append --decided`.",
            )
        return retire_older_watcher(project), agent

    def _writing(self) -> AbstractContextManager[Writer]:
        return writing(*self._signing(), self._token)

    @contextmanager
    def _beating_if_refused(self) -> Iterator[None]:
        """A holder whose text is no good is alive all the same."""
        try:
            yield
        except MarvinError:
            with suppress(MarvinError, OSError), self._writing() as writer:
                if writer.holds:
                    writer.beat()
            raise

    def _held(self, writer: Writer, remark: str = "") -> Held:
        self._term, self._messages_changed = writer.term, messages_changed(writer.project)
        warnings = filter(None, (writer.project.config_warning, *writer.warnings, writer.request_to_condense))
        return Held(writer.agent, term_tag(writer.term), writer.standing + remark, tuple(warnings))

    def _keep(self, changes: dict[str, str]) -> str:
        """An agent that is about to end cannot say its text twice."""
        with suppress(OSError):
            if self._home:
                content = json.dumps({"version": FORMAT_VERSION, **changes}, indent=2, ensure_ascii=False).encode()
                return f" Your text is kept in {keep_unsaved(self._home, content)}."
        return ""


def _checked(name: str, read: Callable[[object], T], value: object) -> T:
    try:
        return read(value)
    except ValueError as error:
        raise UsageError(f"{name}: {error}.") from None


def _nanoseconds(name: str, duration: Duration, read: Callable[[object], int] = parse_duration) -> int:
    return _checked(name, read, duration.total_seconds() if isinstance(duration, timedelta) else duration)


def _refuse_text(**lists: Sequence[str]) -> None:
    for name, value in lists.items():
        if isinstance(value, str):
            raise UsageError(f"{name}: give a list, not one text.")


def _run_name(run: str | None) -> str | None:
    return _checked("run", _text, run) if run else None


def _count(number: object) -> int:
    if not isinstance(number, int) or number < 1:
        raise ValueError("a whole number, 1 or more")
    return number


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise ValueError(f"must be text, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeError:
        raise ValueError("not valid UTF-8 text; convert it first, for example with iconv") from None
    return text


def _note(note: object) -> str:
    if len(text := _text(note)) > MAX_NOTE_CHARS:
        raise ValueError(f"a note has at most {MAX_NOTE_CHARS:,} characters; longer text belongs in the brief")
    return masked(text)  # It goes into the shared channel.
