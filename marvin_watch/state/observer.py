"""Gathering the evidence from the disk. It writes nothing, so `status` shares it with the watcher."""

from contextlib import suppress

from marvin_watch import agents
from marvin_watch.base.death import Account, account_in
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.ferryman.fleet import Progress
from marvin_watch.ferryman.signatures import Keyring
from marvin_watch.hooks.lease_view import load_activity
from marvin_watch.hooks.witness import holders_screen, human_is_here, with_transcript
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.messages import with_messages
from marvin_watch.memory.session_notes import load_notes
from marvin_watch.memory.survey import Survey, Surveyor
from marvin_watch.memory.task_store import page_of_task
from marvin_watch.memory.tasks import Origin, Tasks, TaskState, title_of
from marvin_watch.memory.terms import Term, Terms, load_terms
from marvin_watch.policy.evidence import Evidence, Pause, Peer, Screen
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.state import controls, records
from marvin_watch.state.records import Beacon

_PROBLEMS_WEIGHED = 50


class Observer:
    def __init__(self, project: Project, now: int) -> None:
        self.surveyor = Surveyor(project, now)
        self.survey: Survey | None = None  # None while blind.
        self._unswept: str | None = "The shared folder has not been read yet."
        self._beacons: dict[str, Beacon] = {}
        self._acked: frozenset[str] = frozenset()

    def sweep(self, now: int, progress: Progress | None = None) -> None:
        try:
            self.surveyor.sweep(now, progress)
            self._unswept = None
        except (MarvinError, OSError) as error:
            self._unswept = describe(error)

    def refresh(self, files: set[str], now: int) -> bool:
        """False if it takes a sweep."""
        try:
            return not self._unswept and self.surveyor.refresh(files, now)
        except (MarvinError, OSError):
            return False

    def evidence(self, now: int) -> Evidence:
        project, self.survey = self.surveyor.project, None
        try:
            return self._with_sight(now)
        except (MarvinError, OSError) as error:
            pause, acked = self._controls(None)
            return Evidence(project.agent, blind=" ".join(describe(error).split()), pause=pause, acked=acked)

    def _with_sight(self, now: int) -> Evidence:
        project, survey = self.surveyor.project, self.surveyor.survey(now)
        if self._unswept:
            raise MarvinError(self._unswept)
        if survey.memory.vanished:
            raise MarvinError(
                f"The records in {project.channel / 'marvin'} have vanished. Restore the folder or, to start afresh, "
                f"delete {project.home.last_good}."
            )
        keyring = survey.membership.keyring
        pause, acked = self._controls(keyring)
        problems = (*survey.membership.problems(), *survey.memory.problems)
        holder = survey.situation.holder
        terms = load_terms(project.home)
        term, stop = terms.of_lease(holder.lease) if holder else None, controls.stopped_at(project, keyring)
        screen = holders_screen(project, terms.bound, holder.lease if holder else None, now)
        tasks = _tasks_now(survey, term, stop, pause, screen)
        is_queue_next = tasks.in_state(TaskState.QUEUED) and not tasks.in_the_way()
        if not survey.has_fleet:
            page = page_of_task(survey.situation.page, tasks)
            survey = survey._replace(situation=survey.situation._replace(page=page))
        survey = survey._replace(tasks=tasks)
        evidence = Evidence(
            me=project.agent,
            situation=survey.situation,
            workload=survey.fleet.workload(holder.lease.agent if holder else None),
            problems=tuple(map(str, filter(None, (tasks.fault, *problems[:_PROBLEMS_WEIGHED])))),
            peers=self._peers(keyring, now),
            pause=pause,
            acked=acked,
            tasks=tasks,
            has_fleet=survey.has_fleet,
            stopped_at=stop if now < pause.until else 0,
            attended=term is not None and term.agent.attended,
            human_is_here=bool(is_queue_next) and human_is_here(project, terms),
            screen=screen,
            at_work=_at_work(project.home, terms.bound),
            holder_title=_title_of(holder.lease, terms) if holder else "",
        )
        self.survey = survey
        return evidence

    def _controls(self, keyring: Keyring | None) -> tuple[Pause, frozenset[str]]:
        pause, acked = controls.in_force(self.surveyor.project, keyring)
        # An ack is never taken back, but its record is absent while Syncthing replaces it. The policy keeps a pause.
        self._acked |= acked
        return pause, self._acked

    def _peers(self, keyring: Keyring, now: int) -> tuple[Peer, ...]:
        project, arrivals = self.surveyor.project, self.surveyor.arrivals
        # A record that is absent for a moment, or an old one put back, leaves what we knew.
        for name, (beacon, landed) in records.read_all(Beacon, project, keyring).items():
            known = self._beacons.get(name)
            if name != project.agent and not (known and beacon.at < known.at <= now):
                self._beacons[name] = beacon
                arrivals.note(name, "beacon", beacon.at, landed, now)
        return tuple(
            Peer(
                name=name,
                trusted=keyring.trusts(name),
                heard=arrivals.marks[name, "beacon"].at,
                every=beacon.every_ns,
                signed_off=beacon.signed_off,
                incidents=beacon.incidents,
                sending=beacon.sending,
                alerted=beacon.alerted,
                launched=beacon.launched,
            )
            for name, beacon in sorted(self._beacons.items())
        )


def _tasks_now(survey: Survey, term: Term | None, stop: int, pause: Pause, screen: Screen | None) -> Tasks:
    """With all that bears on them besides the lease and the brief."""
    project, holder, now = survey.project, survey.situation.holder, survey.now
    tasks = controls.with_stop(with_transcript(survey.tasks, term), stop, pause, now)
    lease, lives = holder.lease if holder else None, screen is not None and screen.lives
    tasks = with_messages(tasks, project, survey.membership.keyring, lease, now, session_lives=lives)
    task = tasks.current
    if task and not task.text and (first := load_notes(project.home).objective) and first.at >= task.began:
        # It was given before we followed its session, or on another machine.
        tasks = tasks.with_changed(task._replace(text=title_of(first.text), origin=Origin.PROMPT, spoke=first.at))
    return tasks


def _at_work(where: Home, bound: Term | None) -> tuple[Account, int] | None:
    """The account of the last session to hold Marvin here, and when its model last called a tool."""
    with suppress(OSError):
        if bound and (account := account_in(bound.agent.account)):
            return account, load_activity(where).worked_at
    return None


def _title_of(lease: Lease, terms: Terms) -> str:
    """Of the holder's CLI. Of another machine's, only a death says which it was."""
    term = terms.of_lease(lease)
    name = (term and term.agent.cli) or (lease.death and lease.death.vendor)
    with suppress(MarvinError):
        if name and (cli := agents.find(name)):
            return cli.title
    return ""
