"""Several watchers, one outcome: who is heard, and which alerts another has sent already."""

from marvin_watch.base.times import MINUTE
from marvin_watch.policy.evidence import Peer
from marvin_watch.policy.plan import Plan
from marvin_watch.project.settings import Watch

# How long another watcher may be "sending" an alert before we send it ourselves.
_SENDING_PATIENCE = MINUTE


def beacon_interval(watch: Watch) -> int:
    # Short enough that a broken link is known well before the holder's silence counts.
    return watch.quiet_after // 10


def is_heard(peer: Peer, watch: Watch, now: int) -> bool:
    return now - peer.heard <= 2 * min(peer.every, watch.quiet_after // 2) + watch.sync_delay


def is_alone(plan: Plan) -> bool:
    """It knows of other watchers and hears none: their machines are dead, or the link is."""
    return bool(plan.peers) and not any(is_heard(peer, plan.settings.watch, plan.now) for peer in plan.peers)


def release_alerts(plan: Plan) -> None:
    peers = [peer for peer in plan.evidence.peers if peer.trusted]
    patience = min(_SENDING_PATIENCE, plan.settings.watch.quiet_after * 2)
    waiting = []
    for due, alert in plan.ledger.waiting:
        if sender := next((peer for peer in peers if alert.key in peer.alerted), None):
            plan.log("skipped", f"The watcher {sender.name} has sent this alert: {alert.headline}", kind=alert.kind)
        elif plan.due(due + patience * any(alert.key in peer.sending for peer in peers)):
            plan.alerts.append(alert)
        else:
            waiting.append((due, alert))
    plan.ledger.waiting = tuple(waiting)
