"""Several watchers, one outcome: who is heard, and which alerts another has sent already."""

from marvin_watch.base.times import MINUTE
from marvin_watch.policy.evidence import Peer
from marvin_watch.policy.plan import FORGET_PEER_AFTER, Plan
from marvin_watch.project.settings import Watch

# How long another watcher may be "sending" an alert before we send it ourselves.
_SENDING_PATIENCE = MINUTE


def beacon_interval(watch: Watch) -> int:
    # Short enough that a broken link is known well before the holder's silence counts.
    return watch.quiet_after // 10


def is_heard(peer: Peer, watch: Watch, now: int) -> bool:
    return now < _missed_at(peer, watch)


def _missed_at(peer: Peer, watch: Watch) -> int:
    # However slow its beacon, it is missed before a holder that was cut off with it counts as gone.
    return peer.heard + 2 * min(peer.every, watch.quiet_after // 4) + watch.sync_delay


def follow_link(plan: Plan) -> None:
    """A watcher is alone if it knows of others and hears none: their machines are dead, or the link is."""
    policy_state, peers = plan.policy_state, plan.peers
    missed_at = max((_missed_at(peer, plan.settings.watch) for peer in peers), default=0)
    alone = bool(peers) and plan.due(missed_at)
    plan.wake(max(peer.heard for peer in peers) + FORGET_PEER_AFTER if alone else missed_at)
    if policy_state.alone and not alone and not plan.arbiter:
        policy_state.doubted = plan.now  # A beacon can overtake the records that show the holder to be alive.
    policy_state.alone = alone


def release_alerts(plan: Plan) -> None:
    """Send those whose turn has come, and those whose turn a step of the clock has put out of reach."""
    peers = [peer for peer in plan.evidence.peers if peer.trusted]
    patience = min(_SENDING_PATIENCE, plan.settings.watch.quiet_after * 2)
    waiting = []
    for due, alert in plan.policy_state.waiting:
        send_at = due + patience * any(alert.is_among(peer.sending) for peer in peers)
        if sender := next((peer for peer in peers if alert.is_among(peer.alerted)), None):
            plan.log("skipped", f"The watcher {sender.name} has sent this alert: {alert.headline}", kind=alert.kind)
        elif alert.at > plan.now or plan.due(send_at):
            plan.alerts.append(alert)
        else:
            plan.wake(send_at)
            waiting.append((due, alert))
    plan.policy_state.waiting = tuple(waiting)
