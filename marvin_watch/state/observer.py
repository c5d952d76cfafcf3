"""Gathering the evidence from the disk. It writes nothing, so `status` shares it with the watcher."""

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.channel.fleet import Progress
from marvin_watch.channel.signatures import Keyring
from marvin_watch.hooks.waiting import holders_screen
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.survey import Survey, Surveyor
from marvin_watch.policy.evidence import Evidence, Pause, Peer
from marvin_watch.project.locate import Project
from marvin_watch.state import controls, records, wakes
from marvin_watch.state.holder_cli import holder_title
from marvin_watch.state.noted_task import noted_task
from marvin_watch.state.records import Beacon

_PROBLEMS_WEIGHED = 50


class Observer:
    def __init__(self, project: Project, now: int) -> None:
        self.surveyor = Surveyor(project, now)
        self.survey: Survey | None = None  # None while blind.
        self._unswept: str | None = "The shared folder has not been read yet."
        self._beacons: dict[str, Beacon] = {}
        self._acked: frozenset[str] = frozenset()
        self._title = ("", "")  # A term, and its CLI's title.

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
            evidence = self._with_sight(now)
        except (MarvinError, OSError) as error:
            pause, acked = self._controls(None)
            evidence = Evidence(project.agent, blind=" ".join(describe(error).split()), pause=pause, acked=acked)
        return evidence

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
        task_noted, mid_turn = noted_task(survey)
        evidence = Evidence(
            me=project.agent,
            situation=survey.situation,
            workload=survey.fleet.workload(holder.lease.agent if holder else None),
            problems=tuple(map(str, problems[:_PROBLEMS_WEIGHED])),
            peers=self._peers(keyring, now),
            pause=pause,
            acked=acked,
            stopped_at=controls.stopped_at(project, keyring) if now < pause.until else 0,
            task_noted=task_noted,
            mid_turn=mid_turn,
            screen=holders_screen(project, holder.lease if holder else None, now),
            woken=wakes.woken(project.home),
            at_work=wakes.at_work(project.home),
            holder_title=self._title_of(holder.lease) if holder else "",
        )
        self.survey = survey
        return evidence

    def _title_of(self, lease: Lease) -> str:
        if self._title[0] != lease.term or not self._title[1]:
            self._title = (lease.term, holder_title(self.surveyor.project.home, lease))
        return self._title[1]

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
