"""One look at a project: the roster, the memory and the fleet, and what they come to."""

from typing import NamedTuple

from marvin_watch.channel.fleet import Entry, Fleet, Progress
from marvin_watch.channel.names import shown
from marvin_watch.memory.arrivals import load_arrivals
from marvin_watch.memory.pages import Memory, read_memory
from marvin_watch.memory.situation import Sighting, Situation, assess
from marvin_watch.memory.terms import load_term
from marvin_watch.project.cache import open_fleet, save_fleet
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import Membership, read_membership


class Survey(NamedTuple):
    project: Project
    now: int
    membership: Membership
    memory: Memory
    fleet: Fleet
    situation: Situation


class Surveyor:
    """Looks again and again, and reads only what changed. Writes nothing."""

    def __init__(self, project: Project, now: int) -> None:
        self.project = project
        self.arrivals = load_arrivals(project.home, now)
        self.fleet = open_fleet(project)
        self._unassessed: dict[str, Entry] = {}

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
        membership = read_membership(project)
        memory = read_memory(project, membership.keyring, now)
        local = load_term(project.home)
        sightings = (
            Sighting(at, kind, actor, entry.landed, about)
            for key, entry in self._unassessed.items()
            for about in [shown(key[6:]) if key.startswith("tasks/") else ""]
            for kind, actor, at in entry.summary.acts
        )
        situation = assess(memory, local, sightings, self.arrivals, project.rules, now)
        self._unassessed = {}
        return Survey(project, now, membership, memory, self.fleet, situation)


def survey_once(project: Project, now: int, progress: Progress | None = None) -> Survey:
    surveyor = Surveyor(project, now)
    surveyor.sweep(now, progress)
    save_fleet(project, surveyor.fleet)
    return surveyor.survey(now)
