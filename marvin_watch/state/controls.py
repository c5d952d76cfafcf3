"""`pause`, `unpause` and `ack`: kept here, so that they work without the channel, and published for the others."""

from contextlib import suppress
from typing import Any

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.channel import folder
from marvin_watch.channel.signatures import Keyring
from marvin_watch.policy.evidence import Pause
from marvin_watch.policy.state import PolicyState
from marvin_watch.project import home
from marvin_watch.project.keys import signer_for
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership
from marvin_watch.state import records, store
from marvin_watch.state.records import Beacon, Control

DEFAULT_PAUSE = "8h"
_ACKS_KEPT = 20


def in_force(project: Project, keyring: Keyring | None) -> tuple[Pause, frozenset[str]]:
    """The latest pause and every ack, from this machine and, given a keyring, from trusted names."""
    own = _own(project)
    words = [(own, own.paused_at)]
    if keyring:
        shared = records.read_all(Control, project, keyring)
        words += [word for name, word in shared.items() if keyring.trusts(name)]
    latest, landed = max(words, key=lambda word: word[0].pause_order)
    until = min(latest.paused_at, landed) + latest.pause_for_ns if latest.pause_for_ns else 0
    return Pause(latest.pause_order, until), frozenset(key for control, _ in words for key in control.acked)


def pause(project: Project, agent: str, duration: int, now: int) -> str | None:
    """A duration of zero ends the pause. Returns why other machines will not hear of it, if so."""
    with project.home.lock():
        latest = max(in_force(project, _keyring(project))[0].set_at, _ledger(project).pause.set_at)
        control = _own(project)._replace(pause_order=max(now, latest + 1), paused_at=now, pause_for_ns=duration)
        return _publish(project, control._replace(agent=agent, at=now))


def open_incidents(project: Project) -> list[str]:
    """Those that any watcher has open. Two may know one death by different keys."""
    keys = [incident.ack_key for incident in _ledger(project).incidents.values()]
    if keyring := _keyring(project):
        beacons = records.read_all(Beacon, project, keyring)
        keys += [key for name, (beacon, _) in beacons.items() if keyring.trusts(name) for key in beacon.incidents]
    return list(dict.fromkeys(keys))


def acknowledge(project: Project, agent: str, incidents: list[str], now: int) -> str | None:
    with project.home.lock():
        control = _own(project)
        acked = tuple(dict.fromkeys([*control.acked[-_ACKS_KEPT:], *incidents]))
        return _publish(project, control._replace(agent=agent, at=now, acked=acked))


def _own(project: Project) -> Control:
    blank = Control(records.VERSION, project.ferryman_id or "", project.agent, 0, 0, 0, 0, ())

    def build(saved: dict[str, Any]) -> Control:
        times: dict[str, Any] = {name: int(saved[name]) for name in ("pause_order", "paused_at", "pause_for_ns")}
        return blank._replace(acked=tuple(saved["acked"]), **times)

    # Losing it only brings alerts back.
    with suppress(MarvinError):
        return home.load(project.home.control, build, remedy="") or blank
    return blank


def _publish(project: Project, control: Control) -> str | None:
    local = {name: getattr(control, name) for name in ("pause_order", "paused_at", "pause_for_ns", "acked")}
    home.save(project.home.control, local)
    try:
        signer = signer_for(project, control.agent, read_membership(project).keyring)
        folder.write(project.channel, signer.sign(control))
    except (MarvinError, OSError) as error:
        return describe(error)
    return None


def _keyring(project: Project) -> Keyring | None:
    with suppress(MarvinError, OSError):
        return read_membership(project).keyring
    return None


def _ledger(project: Project) -> PolicyState:
    with suppress(MarvinError):
        if saved := store.load(project.home.database):
            return saved.ledger
    return PolicyState()
