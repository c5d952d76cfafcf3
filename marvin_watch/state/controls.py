"""`pause`, `unpause`, `stop` and `ack`: kept here, to work without the channel, and published for the others."""

from contextlib import suppress
from typing import Any

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.times import parse_duration
from marvin_watch.ferryman.signatures import Keyring
from marvin_watch.memory.own_records import write_record
from marvin_watch.memory.task_store import keep_tasks, read_tasks
from marvin_watch.memory.tasks import Origin, Parked, Tasks, TaskState, Turn
from marvin_watch.policy.evidence import Pause
from marvin_watch.policy.state import PolicyState
from marvin_watch.project import home
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership
from marvin_watch.state import database, records
from marvin_watch.state.records import Beacon, Control, Halt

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


def stopped_at(project: Project, keyring: Keyring) -> int:
    """Which pause the latest trusted `stop` came with."""
    halts = records.read_all(Halt, project, keyring)
    return max((halt.pause_order for name, (halt, _) in halts.items() if keyring.trusts(name)), default=0)


def with_stop(tasks: Tasks, stop: int, pause: Pause, now: int) -> Tasks:
    """`stop` parks the open task and `unpause` takes it up, on whichever machine they are run. The clock does not."""
    if stop != tasks.seen.stop and stop:
        tasks = tasks._replace(seen=tasks.seen._replace(stop=stop))
        if tasks.open and stop == pause.set_at and tasks.open.since <= stop:
            tasks = tasks.with_changed(tasks.open.parked_by(Parked.STOPPED, now))
    task = tasks.current
    if not task or task.state is not TaskState.PARKED or task.parked is not Parked.STOPPED:
        return tasks
    if pause.until or pause.set_at <= stop or not stop:
        return tasks
    # A session of the human's was left alone, and has it still.
    has_more = task.has_steps or task.origin is not Origin.BRIEF
    is_ours = task.turn in (Turn.ON_RUN, Turn.HANDED) and has_more
    return tasks.with_changed(task.handed(now) if is_ours else task.to(TaskState.OPEN, now))


def pause(project: Project, agent: str, duration: int, now: int) -> str | None:
    """A duration of zero ends the pause. Returns why other machines will not hear of it, if so."""
    with project.home.lock():
        before, stops = _latest_pause(project), False
        if duration and now < before.until and (keyring := _keyring(project)):
            stops = stopped_at(project, keyring) == before.set_at  # That stop may not have arrived everywhere yet.
        return _pause(project, agent, before, duration, now, stops=stops)


def stop(project: Project, agent: str, now: int) -> tuple[int, str | None]:
    """Pause, and have every watcher end its successor. Returns the pause's end, and what `pause` does."""
    with project.home.lock():
        before = _latest_pause(project)
        duration = max(parse_duration(DEFAULT_PAUSE), before.until - now)
        unshared = _pause(project, agent, before, duration, now, stops=True)
        with suppress(MarvinError, OSError):  # Or the watcher will, once it can read the channel.
            latest = in_force(project, None)[0]
            keep_tasks(project.home, with_stop(read_tasks(project, now), latest.set_at, latest, now))
        return now + duration, unshared


def end_stop(project: Project, agent: str, now: int) -> int:
    """The human is back, which ends a pause that came from `stop`. Returns when any other pause ends, or 0."""
    with project.home.lock():
        before, keyring = _latest_pause(project), _keyring(project)
        if now >= before.until:
            return 0
        if not keyring or stopped_at(project, keyring) != before.set_at:
            return before.until
        # Unlike `unpause`, this does not take the stopped task up.
        tasks = with_stop(read_tasks(project, now), before.set_at, before, now)
        if tasks.current and tasks.current.parked is Parked.STOPPED:
            tasks = tasks.with_changed(tasks.current._replace(parked=Parked.LEFT))
        keep_tasks(project.home, tasks)
        _pause(project, agent, before, 0, now, stops=False)
        return 0


def _latest_pause(project: Project) -> Pause:
    written, _ = in_force(project, _keyring(project))
    return max(written, saved_policy_state(project).pause, key=lambda pause: pause.set_at)


def _pause(project: Project, agent: str, before: Pause, duration: int, now: int, *, stops: bool) -> str | None:
    order = max(now, before.set_at + 1)
    control = _own(project)._replace(agent=agent, at=now, pause_order=order, paused_at=now, pause_for_ns=duration)
    halt = Halt(records.VERSION, control.project, agent, now, order)
    unshared = _share(project, halt) if stops else None  # First: a launch that a bare pause calls off is a failed one.
    return _publish(project, control) or unshared


def open_incidents(project: Project) -> list[str]:
    """Those that any watcher has open. Two may know one death by different keys."""
    keys = [incident.ack_key for incident in saved_policy_state(project).incidents.values()]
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
    return _share(project, control)


def _share(project: Project, record: Control | Halt) -> str | None:
    try:
        write_record(record, project, read_membership(project).keyring)
    except (MarvinError, OSError) as error:
        return describe(error)
    return None


def _keyring(project: Project) -> Keyring | None:
    with suppress(MarvinError, OSError):
        return read_membership(project).keyring
    return None


def saved_policy_state(project: Project) -> PolicyState:
    with suppress(MarvinError):
        if saved := database.load(project.home.database):
            return saved.policy_state
    return PolicyState()
