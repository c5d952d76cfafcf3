"""One look at a project: the roster, the memory and the fleet, and what they come to."""

from typing import NamedTuple

from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.entries import Entry
from marvin_watch.ferryman.fleet import Fleet, Progress
from marvin_watch.ferryman.names import shown
from marvin_watch.ferryman.summaries import Act
from marvin_watch.memory.lease import current_lease
from marvin_watch.memory.pages import Memory, read_memory
from marvin_watch.memory.situation import Sighting, Situation, assess, load_arrivals
from marvin_watch.memory.task_store import has_fleet, load_tasks, page_of_task, tasks_in
from marvin_watch.memory.tasks import Tasks
from marvin_watch.memory.terms import load_local_term
from marvin_watch.project.cache import open_fleet, save_fleet
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import Membership, read_membership

# How long a file event takes. A file's own time is believed no further back: a mount may have its own clock.
_EVENT_DELAY = SECOND // 4


class Survey(NamedTuple):
    project: Project
    now: int
    membership: Membership
    memory: Memory
    fleet: Fleet
    situation: Situation
    tasks: Tasks = Tasks()
    has_fleet: bool = False
    stored_tasks: Tasks = Tasks()  # Before they caught up with the records.


class Surveyor:
    """Looks again and again, and reads only what changed. Writes nothing."""

    def __init__(self, project: Project, now: int) -> None:
        self.project = project
        self.arrivals = load_arrivals(project.home, now)
        self.fleet = open_fleet(project)
        self._unassessed: dict[str, Entry] = {}
        self._surveyed = 0

    def sweep(self, now: int, progress: Progress | None = None) -> None:
        """Look at every file of the fleet."""
        self._unassessed |= self.fleet.sweep(read_membership(self.project).keyring, now, progress)

    def refresh(self, files: set[str], now: int) -> bool:
        """Look at these files of the fleet. False if it takes a sweep."""
        changed = self.fleet.refresh(files, read_membership(self.project).keyring, now)
        self._unassessed |= changed or {}
        return changed is not None

    def survey(self, now: int) -> Survey:
        """Read the memory afresh, and weigh it with the fleet as last seen."""
        project = self.project
        membership, stored = read_membership(project), load_tasks(project.home)
        memory = read_memory(project, membership.keyring, now)
        local = load_local_term(project.home)
        lease = current_lease(memory, project.rules, now)
        answered = min(lease.holding.touched_at, memory.landed[lease.agent, "holding"]) if lease else now
        sightings = _sightings(self._unassessed, answered)
        self.arrivals.unseen_since = max(self._surveyed + 1, now - _EVENT_DELAY)
        situation = assess(memory, local, sightings, self.arrivals, project.rules, now, self.fleet.approvals())
        self.arrivals, self._unassessed, self._surveyed = situation.arrivals or self.arrivals, {}, now
        tasks, in_fleet = tasks_in(project, memory, lease, situation.local, now, stored), has_fleet(project)
        if not in_fleet:
            situation = situation._replace(page=page_of_task(situation.page, tasks))
        return Survey(project, now, membership, memory, self.fleet, situation, tasks, in_fleet, stored)


def _sightings(entries: dict[str, Entry], answered: int) -> list[Sighting]:
    """Every act since `answered`. Of the many before it, only a writer's last of each kind can matter."""
    recent = []
    last: dict[tuple[str, str], tuple[Act, str]] = {}
    for key, entry in entries.items():
        for act in entry.summary.acts:
            if act.at > answered:
                recent.append((act, key))
            elif (stream := act[:2]) not in last or last[stream][0] < act:
                last[stream] = (act, key)
    return [
        Sighting(at, kind, actor, entries[key].landed, shown(key[6:]) if key.startswith("tasks/") else "")
        for (kind, actor, at), key in (*last.values(), *recent)
    ]


def survey_once(project: Project, now: int, progress: Progress | None = None) -> Survey:
    surveyor = Surveyor(project, now)
    surveyor.sweep(now, progress)
    save_fleet(project, surveyor.fleet)
    return surveyor.survey(now)
