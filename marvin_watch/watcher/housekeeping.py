"""The files that the watcher looks after. A failure is logged once; only a busy lock fails the tick, and alerts."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from marvin_watch.alerts.outbox import Outbox
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.times import MINUTE
from marvin_watch.ferryman.signatures import Keyring
from marvin_watch.handoff.keeping import keep_notes, share
from marvin_watch.hooks.witness import agent_under_run, follow_holder, followed_transcript, record_if_ended
from marvin_watch.memory.lease import beat_interval
from marvin_watch.memory.own_records import write_record
from marvin_watch.memory.pages import keep_last_good
from marvin_watch.memory.situation import save_arrivals
from marvin_watch.memory.survey import Survey
from marvin_watch.policy.decide import beacon_interval
from marvin_watch.policy.plan import Plan
from marvin_watch.project.cache import save_fleet
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import pin_new_names
from marvin_watch.state.observer import Observer
from marvin_watch.state.records import VERSION, Beacon
from marvin_watch.system.awake import Wakefulness
from marvin_watch.system.files import LockBusy
from marvin_watch.watcher import travel
from marvin_watch.watcher.actions import output_of

_WITH_NOBODY_LISTENING = 5 * MINUTE

T = TypeVar("T")
_WAKEFULNESS = Wakefulness()  # One for the process, however many engines it has.


# This watcher's own record: it says that we are here, and what we have done already.


class BeaconWriter:
    def __init__(self) -> None:
        self._last: tuple[Beacon, Keyring] | None = None
        self.due_at = 0

    def publish(self, project: Project, keyring: Keyring, plan: Plan, outbox: Outbox) -> None:
        """Write the record if it is due or has news."""
        policy_state, now = plan.policy_state, plan.now
        every = max(beacon_interval(plan.settings.watch), 0 if plan.peers else _WITH_NOBODY_LISTENING)
        before = self._last and self._last[0]
        beacon = Beacon(
            version=VERSION,
            project=project.ferryman_id or "",
            agent=project.agent,
            at=max(now, before.at + 1 if before else 0),
            every_ns=every,
            signed_off=False,
            incidents=tuple(incident.ack_key for incident in policy_state.incidents.values()),
            sending=outbox.sending(),
            alerted=outbox.contents.delivered,
            launched=policy_state.last_taken,
        )
        if not before or before._replace(at=beacon.at) != beacon or not self.due_at - every <= now < self.due_at:
            self._last, self.due_at = (beacon, keyring), now + every
            write_record(beacon, project, keyring)

    def sign_off(self, project: Project) -> None:
        if self._last:
            beacon, keyring = self._last
            write_record(beacon._replace(at=beacon.at + 1, signed_off=True, sending=(), incidents=()), project, keyring)


class Housekeeping:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._failing: dict[str, str] = {}
        self._beacon = BeaconWriter()
        self._noted: object = None
        self._sender = travel.Sender()

    @property
    def due_at(self) -> int:
        return min(filter(None, (self._beacon.due_at, self._sender.due_at)), default=0)

    def after_tick(self, observer: Observer, plan: Plan, outbox: Outbox) -> None:
        survey = observer.survey
        assert survey
        project, keyring = survey.project, survey.membership.keyring
        self.attempt("tell other watchers of this one", lambda: self._beacon.publish(project, keyring, plan, outbox))
        if survey.membership.unpinned:
            self.attempt("pin new keys", lambda: _pin(project))
        self.attempt("keep the last good copies", lambda: keep_last_good(project, survey.memory))
        project.home.keep_copies()
        self.attempt("finish the migration", lambda: _fetch_left_runs(project, plan))
        self.attempt("keep the session notes", lambda: self._keep_notes(survey, plan))
        self.attempt("send the work to other machines", lambda: self._sender.after_tick(survey, plan))
        self.attempt("save arrival times", lambda: save_arrivals(project.home, observer.surveyor.arrivals))
        self.attempt("note the time", project.home.watcher_lock.touch)
        _WAKEFULNESS.want(self, _has_open_work(plan))
        if not plan.actions:
            save_fleet(project, survey.fleet)

    def follow_transcript(self, project: Project, now: int) -> Path | None:
        """Some CLIs fire no hook at a usage limit. Returns the file to watch."""

        def follow() -> Path | None:
            if file := followed_transcript(project):
                record_if_ended(project, now)
            return file

        return self.attempt("follow the agent's transcript", follow)

    def follow_processes(self, project: Project, now: int) -> dict[int, float]:
        """Those whose end is worth a look, each with the seconds between checks that it is no zombie."""
        holders = self.attempt("follow the agent's process", lambda: follow_holder(project, now)) or ()
        return dict.fromkeys(agent_under_run(project), 30.0) | dict.fromkeys(holders, 0.5)

    def let_sleep(self) -> None:
        _WAKEFULNESS.want(self, False)

    def sign_off(self, project: Project) -> None:
        self.attempt("sign off", lambda: self._beacon.sign_off(project))

    def attempt(self, what: str, work: Callable[[], T]) -> T | None:
        try:
            result = work()
        except LockBusy:
            raise  # One wait after another would pass for a disk that hangs.
        except (MarvinError, OSError) as error:
            if self._failing.get(what) != describe(error):
                self._failing[what] = describe(error)
                self._warn(f"Could not {what}: {describe(error)}")
            return None
        self._failing.pop(what, None)
        return result

    def _keep_notes(self, survey: Survey, plan: Plan) -> None:
        """Follow what no hook reports, and share it: at each change of hands, and as often as a holder beats."""
        if not survey.situation.holder:
            return
        project, keyring, lease = survey.project, survey.membership.keyring, survey.situation.holder.lease
        run, source = plan.policy_state.run, None
        if run and run.token == survey.situation.local.token and not lease.released:
            successor = plan.settings.successor_named(run.successor)
            source = output_of(project, run, successor, lease.start) if successor else None
        state = (lease.term, lease.released, source, survey.now // beat_interval(project.rules))
        if state != self._noted:
            self._noted = state
            notes = keep_notes(project, keyring, lease, survey.now, source)
            share(project, keyring, lease, notes, survey.now)


def _has_open_work(plan: Plan) -> bool:
    """A standby has to be awake too, for as long as it may have to take over."""
    policy_state, situation = plan.policy_state, plan.evidence.situation
    if policy_state.run or policy_state.wanted:
        return True
    is_standby = situation.holder and situation.holder.is_live(plan.now) and not situation.local.term
    return bool(plan.evidence.tasks.open or is_standby)


def _fetch_left_runs(project: Project, plan: Plan) -> None:
    owner, run = project.home.owner, plan.policy_state.run
    if owner and owner.left_runs and not (run and run.id in owner.left_runs):
        from marvin_watch.project.migration import fetch_left_runs

        fetch_left_runs(project.home)


def _pin(project: Project) -> None:
    with project.home.lock():
        pin_new_names(project)
