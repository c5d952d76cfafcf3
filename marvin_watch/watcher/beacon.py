"""This watcher's own record: it says that we are here, and what we have done already."""

from marvin_watch.alerts.outbox import Outbox
from marvin_watch.base.times import MINUTE
from marvin_watch.channel.signatures import Keyring
from marvin_watch.memory.own_records import write_record
from marvin_watch.policy.peers import beacon_interval
from marvin_watch.policy.plan import Plan
from marvin_watch.project.locate import Project
from marvin_watch.state.records import VERSION, Beacon

_WITH_NOBODY_LISTENING = 5 * MINUTE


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
            launched=policy_state.last_run[0] if policy_state.last_run else "",
        )
        if not before or before._replace(at=beacon.at) != beacon or not self.due_at - every <= now < self.due_at:
            self._last, self.due_at = (beacon, keyring), now + every
            write_record(beacon, project, keyring)

    def sign_off(self, project: Project) -> None:
        if self._last:
            beacon, keyring = self._last
            write_record(beacon._replace(at=beacon.at + 1, signed_off=True, sending=(), incidents=()), project, keyring)
