"""What a handoff holds besides the channel's records: gathering it, and keeping it as work happens."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from marvin_watch.agents.events import Event
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.shapes import rebuilt
from marvin_watch.channel.signatures import Keyring
from marvin_watch.handoff import noting, sharing
from marvin_watch.handoff.sharing import Shared
from marvin_watch.handoff.worktree import Start, Tree, begin_look, checkout_used, start_of
from marvin_watch.memory import messages
from marvin_watch.memory.ending import How
from marvin_watch.memory.handover import RELEASED, Handover, handover_of, last_done
from marvin_watch.memory.lease import Lease, term_name
from marvin_watch.memory.session_notes import TELL, Notes, Prompt, Source, change_notes, in_order, load_notes
from marvin_watch.memory.survey import Survey
from marvin_watch.memory.terms import load_local_term
from marvin_watch.project import home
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
    looking = begin_look_at(project, lease)
    keyring = survey.membership.keyring
    shared = sharing.read_shared(project, keyring)
    notes = _current(without_finished(load_notes(project.home), project, keyring, lease), lease, shared, survey.now)
    terms = (handover.term, term_name(handover.previous_agent, handover.previous_began))
    trees = [each for each in shared if rules.git and each.term in terms]
    said = messages.said(project, keyring, lease)
    notes = noting.with_told(notes, [each.at for each in said]) if rules.session else Notes(source=notes.source)
    asked = {remark.at: remark.text for remark in notes.told}
    told = (Prompt(each.at, each.text, TELL, asked.get(each.at, "")) for each in said)
    notes = notes._replace(prompts=tuple(in_order((*notes.prompts, *told))))
    return Findings(handover, notes, looking(), trees, _undone(project, lease, notes))


def _undone(project: Project, lease: Lease | None, notes: Notes) -> int:
    from marvin_watch.snapshots.store import Store  # Not for a hook that only takes notes.

    with suppress(MarvinError):
        if project.home is not NOWHERE and (at := Store(project.home.snapshots, project.root).last_undo()) is not None:
            return at if at > max(notes.finished, notes.objective.at if notes.objective else 0) else 0
    return (lease.released_at or 0) if lease and lease.ended(How.UNDONE) else 0  # On another machine.


def begin_look_at(project: Project, lease: Lease | None) -> Callable[[], Tree | None]:
    """At the working tree, as that term's handoff shows it."""
    if project.home is NOWHERE or not project.handoff.git:
        return lambda: None
    notes = load_notes(project.home)
    since = max(handover_of(project.home, lease).work_began, notes.finished) if lease else None
    folder, began = checkout_used(project.root, Path(notes.source.folder)), _task_began(project, lease, notes)
    start = (_saved_start(project, folder, began) or Start(began)) if began else None
    return begin_look(folder, since, [project.channel], start)


def _task_began(project: Project, lease: Lease | None, notes: Notes) -> int:
    if notes.objective:
        return notes.objective.at
    return max(handover_of(project.home, lease).work_began, notes.finished) if lease else 0


def _saved_start(project: Project, folder: Path, began: int) -> Start | None:
    def build(document: dict[str, Any]) -> Start:
        return rebuilt(Start, document, marks=dict(document["marks"]))

    with suppress(MarvinError, OSError):
        start = home.load(project.home.tree_at_start, build, remedy="")
        if start and (start.at, start.folder) == (began, str(folder)):
            return start
    return None


def _note_start(project: Project, lease: Lease, notes: Notes) -> None:
    """Once for each task. The hook of its first prompt gets here before the agent has changed anything."""
    folder, began = checkout_used(project.root, Path(notes.source.folder)), _task_began(project, lease, notes)
    if not _saved_start(project, folder, began):
        start = start_of(folder, began, [project.channel])
        # A slower look, begun at the same time, has seen the agent's first edits.
        if start.is_whole or not _saved_start(project, folder, began):
            home.save(project.home.tree_at_start, start._asdict())


def keep_notes(
    project: Project,
    keyring: Keyring,
    lease: Lease,
    now: int,
    source: Source | None = None,
    events: Sequence[Event] = (),
) -> Notes:
    """Bring the notes up to date. `source` is the holder's session, and `events` are what it has just done."""
    rules = project.handoff
    shared = sharing.read_shared(project, keyring)
    told = [each.at for each in messages.said(project, keyring, lease)]

    def change(notes: Notes) -> Notes:
        notes = noting.with_told(_current(without_finished(notes, project, keyring, lease), lease, shared, now), told)
        if source:
            notes = noting.caught_up(_following(notes, source, handover_of(project.home, lease)), now)
        notes = noting.noted(notes, ((now, event) for event in events))
        # Which session it is serves resuming, and is no word of anyone's.
        return notes if rules.session else Notes(finished=notes.finished, source=notes.source._replace(call=""))

    notes = change_notes(project.home, change)
    if rules.git and notes.source.term_began == lease.start:
        _note_start(project, lease, notes)
    return notes


def share(project: Project, keyring: Keyring, lease: Lease, notes: Notes, now: int) -> None:
    if not project.handoff.share:
        sharing.withdraw(project)
    elif load_local_term(project.home).term == lease.term:  # The work is on this machine.
        tree = begin_look_at(project, lease)()
        sharing.publish(project, keyring, Shared(project.agent, now, lease.term, notes, tree))


def without_finished(notes: Notes, project: Project, keyring: Keyring, lease: Lease | None) -> Notes:
    """`done` itself may run in a sandbox, or on another machine, so the notes learn of it from the lease."""
    finished, by = last_done(handover_of(project.home, lease), lease) if lease else (0, "")
    return notes.after(finished) if keyring.trusts(by) else notes


def _current(notes: Notes, lease: Lease | None, shared: Sequence[Shared], now: int) -> Notes:
    source = notes.source
    if lease and 0 < source.term_began <= lease.start and not source.until:
        # A holder that died may carry on, in a new term. One that let go or was replaced no longer speaks here.
        until = lease.start if lease.start > source.term_began else 0 if lease.death else lease.released_at
        notes = notes._replace(source=source._replace(until=until or 0))
    notes = noting.caught_up(notes, now)
    for other in shared:
        notes = notes.joined(other.notes)
    return notes


def _following(notes: Notes, source: Source, handover: Handover) -> Notes:
    known = notes.source
    same_term = known.term_began == source.term_began
    # What a run prints is read only while no hook has named its transcript.
    if known.term_began > source.term_began or (same_term and source.is_output):
        return notes
    if same_term and (known.session, known.file) == (source.session, source.file):
        return notes._replace(source=known._replace(folder=source.folder or known.folder))
    if (
        not same_term
        and known.session != source.session
        and handover.previous_end == RELEASED
        and not source.supervised
    ):
        notes = notes.begun_afresh()
    if not same_term and known.session != source.session:  # Nobody in this session has seen them.
        notes = notes._replace(remarks=tuple(each for each in notes.remarks if each.is_plan))
    return notes._replace(source=source)
