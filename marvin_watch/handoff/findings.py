"""What a handoff holds besides the channel's records."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.handoff import keeping
from marvin_watch.handoff.shared import Shared, read_shared
from marvin_watch.handoff.worktree import Tree
from marvin_watch.memory import messages
from marvin_watch.memory.ending import How
from marvin_watch.memory.handover import Handover, handover_of
from marvin_watch.memory.lease import Lease, term_name
from marvin_watch.memory.session_notes import (
    Notes,
    Source,
    load_notes,
)
from marvin_watch.memory.survey import Survey
from marvin_watch.memory.tasks import Tasks
from marvin_watch.project.home import NOWHERE
from marvin_watch.project.locate import Project


class Findings(NamedTuple):
    handover: Handover = Handover()
    notes: Notes = Notes()
    tree: Tree | None = None
    shared: Sequence[Shared] = ()  # The working trees of other machines on which the work was last done.
    undone: int = 0  # When the human took runs of this task back.

    @property
    def last_session(self) -> Source | None:
        """The session of the holder before this term, if that ran here and is known."""
        source = self.notes.source
        return source if source.session and source.term_began == self.handover.previous_began else None


def gather(survey: Survey) -> Findings:
    """Writes nothing. Git works while the transcript is read."""
    project, lease = survey.project, survey.situation.holder and survey.situation.holder.lease
    rules, handover = project.handoff, handover_of(project.home, lease)
    tasks, keyring = tasks_of(survey), survey.membership.keyring
    looking = keeping.begin_look_at(project, lease, tasks)
    shared = read_shared(project, keyring)
    notes, _ = keeping.up_to_date(load_notes(project.home), project, keyring, lease, tasks, shared, survey.now)
    terms = (handover.term, term_name(handover.previous_agent, handover.previous_began))
    trees = [each for each in shared if rules.git and each.term in terms]
    said = keeping.messages_of(notes.task, tasks, messages.said(project, keyring, lease))
    if not rules.session:
        notes = Notes(keeping.given_objective(tasks.current), source=notes.source)
    return Findings(handover, keeping.with_messages(notes, said), looking(), trees, _undone(project, lease, notes))


def tasks_of(survey: Survey) -> Tasks:
    """In a fleet the notes follow the lease alone."""
    return Tasks() if survey.has_fleet else survey.tasks


def _undone(project: Project, lease: Lease | None, notes: Notes) -> int:
    from marvin_watch.snapshots.store import Store  # Not for a hook that only takes notes.

    with suppress(MarvinError):
        if project.home is not NOWHERE and (at := Store(project.home.snapshots, project.root).last_undo()) is not None:
            return at if at > max(notes.finished, notes.objective.at if notes.objective else 0) else 0
    return (lease.released_at or 0) if lease and lease.ended(How.UNDONE) else 0  # On another machine.
