"""`share = true`: the work itself goes through the channel, as a bundle and a signed record with its digest."""

import json
import re
import shlex
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.secrets import masked
from marvin_watch.base.shapes import rebuilt
from marvin_watch.base.text import one_line
from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.ferryman import folder
from marvin_watch.ferryman.codec import compact
from marvin_watch.ferryman.names import fold, shown
from marvin_watch.ferryman.timestamps import Instant
from marvin_watch.handoff.fit import as_data
from marvin_watch.handoff.keeping import without_finished
from marvin_watch.handoff.worktree import checkout_used
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.own_records import FOLDER, is_diverted, read_records, write_if_changed
from marvin_watch.memory.session_notes import load_notes
from marvin_watch.memory.survey import Survey
from marvin_watch.memory.terms import load_terms
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.state import Alert, Kind
from marvin_watch.policy.verdict import summary_of
from marvin_watch.project.locate import Project
from marvin_watch.project.repository import top_of
from marvin_watch.snapshots import bundle
from marvin_watch.snapshots.snapshot import Snapshot
from marvin_watch.snapshots.work import listed
from marvin_watch.successors.work import not_the_work
from marvin_watch.system import native
from marvin_watch.system.files import make_folder, read_regular, remove_file, write_atomic
from marvin_watch.system.threads import meanwhile

_VERSION, _PREFIX = 1, "work."
_WITHDRAWN = "withdrawn"
_LOOK_EVERY = 30 * SECOND  # Syncthing holds back a file that changes more often.


class Parcel(NamedTuple):
    """One bundle in the channel."""

    digest: str
    size: int
    at: int
    branch: str
    changes: int
    left: str  # In words, the files that stayed behind.


class _Record(NamedTuple):
    version: int
    project: str
    agent: str
    at: Instant
    term: str
    began: Instant  # The term's.
    ended: bool
    parcels: str  # JSON: the latest, and the one before it for when the latest is still on its way.
    problem: str  # Why the latest work did not travel.
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-work", *self[:-2]])

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"{FOLDER}/{_PREFIX}{self.agent}.json"


class Arrival(NamedTuple):
    folder: Path | None = None  # The project's, in the new worktree.
    words: str = ""  # For the handoff.


class Sender:
    """Git may be slow, so it packs in a thread, and the next tick hears how that went."""

    def __init__(self) -> None:
        self.due_at = 0  # Zero while only a change of hands calls for it.
        self._sent: object = None
        self._sending: Future[None] | None = None
        self._packed: tuple[Path, Snapshot] | None = None

    def after_tick(self, survey: Survey, plan: Plan) -> None:
        """Raises what the last sending raised, until one succeeds."""
        if self._sending and not self._sending.done():
            self.due_at = survey.now + SECOND
            return
        last = self._sending
        project, holder, run = survey.project, survey.situation.holder, plan.policy_state.run
        if not (project.is_shared and project.handoff.share and project.handoff.git):
            self.due_at, last = 0, None
            if self._sent != _WITHDRAWN:
                self._sent = _WITHDRAWN
                withdraw(project)
        elif not holder or not survey.situation.local.term:  # The work is not on this machine.
            self.due_at = 0
        else:
            self._send_if_due(survey, (holder.lease.term, holder.lease.released, run is None))
        if last:
            last.result()

    def _send_if_due(self, survey: Survey, stage: tuple[str, bool, bool]) -> None:
        term, ended, _ = stage
        if self._sent is None and ended and (record := _own(survey)) and (record.term, record.ended) == (term, True):
            self._sent = stage  # What the human has done in the tree since then is no part of that term.
        if stage != self._sent or (not ended and survey.now >= self.due_at):
            self._sent, self._sending = stage, meanwhile(lambda: self._send(survey))
            self.due_at = survey.now + min(_LOOK_EVERY, survey.project.rules.quiet_after // 4)
        elif ended:
            self.due_at = 0

    def _send(self, survey: Survey) -> None:
        project, holder, before = survey.project, survey.situation.holder, _own(survey)
        top = holder and top_of(_folder_of(project, holder.lease))
        if not holder or not top or top == Path.home().resolve():
            return
        parcels, problem = _parcels(before) if before else [], ""
        try:
            snapshot = bundle.look(top, not_the_work(project, top))
            if (top, snapshot) != self._packed or not parcels:
                parcels = [_write(project, bundle.pack(top, snapshot), survey.now), *parcels[:1]]
                self._packed = (top, snapshot)
        except MarvinError as error:
            problem = one_line(masked(describe(error)), 400)
            if not before or before.term != holder.lease.term:
                parcels = []  # They may be another task's.
        record = _Record(
            _VERSION,
            project.ferryman_id or "",
            project.agent,
            survey.now,
            term=holder.lease.term,
            began=holder.lease.start,
            ended=holder.lease.released,
            parcels=json.dumps([parcel._asdict() for parcel in parcels]),
            problem=problem,
        )
        write_if_changed(record, before, project, survey.membership.keyring)
        _remove_own_files(project, but={_file(project, project.agent, parcel) for parcel in parcels}, suffix=".bundle")
        if problem:
            raise MarvinError(problem)


def receive(survey: Survey) -> Arrival:
    """For a successor that is about to start: the work that another machine did last, in a worktree of its own."""
    project, holder = survey.project, survey.situation.holder
    if not project.is_shared:
        return Arrival()
    notes = without_finished(load_notes(project.home), project, survey.membership.keyring, holder and holder.lease)
    since = max([notes.finished, *(term.began for term in load_terms(project.home))])
    refusals = list(_refusals(survey, since))
    records = [record for record in _others(survey) if record.began > since]
    arrival = _receive(survey, max(records, key=lambda record: record.began)) if records else Arrival()
    return arrival._replace(words="\n".join(filter(None, [arrival.words, *refusals])))


def news_of_result(survey: Survey) -> Alert | None:
    """Once another machine is through with the work that we sent."""
    project, holder = survey.project, survey.situation.holder
    if not project.handoff.share or not holder or holder.released is None or survey.situation.local.term:
        return None
    if summary_of(holder) is None and survey.now < holder.released + project.rules.quiet_after:
        return None  # Another successor may follow.
    record = next((each for each in _others(survey) if each.term == holder.lease.term and each.ended), None)
    if not record or not (own := _own(survey)) or own.began >= record.began:
        return None
    name, parcels, key = shown(record.agent), _parcels(record), f"{Kind.TRAVELLED}:{record.term}"
    reason = f"{name} carried on the work from {project.agent}, whose working tree is as it was."
    if record.problem or not parcels:
        then = f"Fetch it from there, because {one_line(record.problem, 400)}."
        return Alert(Kind.TRAVELLED, key, survey.now, f"the work on {name} did not come back", reason, then)
    try:
        _verified(project, record.agent, parcels[0])
    except MarvinError:
        return None  # It is still on its way.
    file = shlex.quote(str(_file(project, record.agent, parcels[0])))
    then = f"For its commits, run `git fetch {file} {bundle.REF} && git branch from-{name} FETCH_HEAD^`."
    if parcels[0].changes:
        then += " What it left uncommitted is then the commit FETCH_HEAD."
    return Alert(Kind.TRAVELLED, key, survey.now, f"the work has come back from {name}", reason, then)


def withdraw(project: Project) -> None:
    _remove_own_files(project, but=set(), suffix="")


def _folder_of(project: Project, lease: Lease) -> Path:
    """Where that term's agent works. Its notes follow it into a worktree, but `done` clears them."""
    source, term = load_notes(project.home).source, load_terms(project.home).of_lease(lease)
    followed = source.folder if source.term_began == lease.start else ""
    return checkout_used(project.root, Path(followed or (term.agent.folder if term else "")))


def _receive(survey: Survey, record: _Record) -> Arrival:
    project, name, top = survey.project, shown(record.agent), top_of(survey.project.root)
    lines = [f"The latest work on {name} did not travel: {as_data(record.problem, 400)}."] if record.problem else []
    for parcel in _parcels(record):
        sent = f"The work that {name} sent {format_duration(max(survey.now - parcel.at, 0))} ago"
        try:
            if not top:
                raise MarvinError("this project is in no git repository")
            there, branch = bundle.unpack(top, _verified(project, record.agent, parcel), parcel.branch, name)
        except (MarvinError, OSError) as error:
            lines.append(f"{sent} was not used: {as_data(describe(error), 300)}.")
            continue
        lines.append(
            f"{sent} is in your working folder, a new worktree on the branch {as_data(branch)}: its unpushed commits, "
            "and its uncommitted changes, which may be half done. Carry on there. Files that git ignores are not there."
        )
        if not record.ended:
            lines.append(f"It was sent while {name} was still at work, so its very last changes may be missing.")
        if parcel.left:
            lines.append(f"These stayed behind, as secrets, too large or in a submodule: {as_data(parcel.left, 500)}.")
        return Arrival(there / project.root.relative_to(top), "\n".join(lines))
    return Arrival(None, "\n".join([*lines, f"So what {name} has not pushed is not here."]))


def _verified(project: Project, agent: str, parcel: Parcel) -> bytes:
    """`git bundle verify` passes a bundle that is cut short."""
    if parcel.size > bundle.LARGEST_BUNDLE:
        raise MarvinError(f"it is larger than {bundle.LARGEST_BUNDLE // 10**6} MB")
    try:
        content = read_regular(_file(project, agent, parcel), parcel.size)
    except FileNotFoundError:
        raise MarvinError("it has not arrived") from None
    except (OSError, ValueError):
        raise MarvinError("it is not the file that was signed") from None
    if len(content) < parcel.size:
        raise MarvinError("it is cut short")
    if sha256(content).hexdigest() != parcel.digest:
        raise MarvinError("it is not the file that was signed")
    return content


def _refusals(survey: Survey, since: int) -> Iterator[str]:
    """Of the records that came after `since`, and do not count. Nothing that they say is shown."""
    keyring, signed = survey.membership.keyring, _records(survey)
    with suppress(OSError):
        for entry in folder.children(survey.project.channel / FOLDER)[:200]:
            found = re.fullmatch(rf"{re.escape(_PREFIX)}([\w-]+)\.json", entry.name)
            name = fold(found[1]) if found else fold(survey.project.agent)
            if name == fold(survey.project.agent) or native.landed_at(entry.stat()) <= since:
                continue
            if name not in signed:
                yield f"Work that was sent in the name of {shown(name)} was not used: it has no valid signature."
            elif not keyring.trusts(name):
                yield f"Work that {shown(name)} sent was not used: that name is not trusted here."


def _records(survey: Survey) -> dict[str, _Record]:
    with suppress(OSError):
        found = read_records(_Record, _PREFIX, survey.project, survey.membership.keyring)
        return {name: record for name, (record, _) in found.items() if record.version == _VERSION}
    return {}


def _own(survey: Survey) -> _Record | None:
    return _records(survey).get(fold(survey.project.agent))


def _others(survey: Survey) -> list[_Record]:
    keyring, me = survey.membership.keyring, fold(survey.project.agent)
    return [record for name, record in _records(survey).items() if name != me and keyring.trusts(name)]


def _parcels(record: _Record) -> list[Parcel]:
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        parcels = [rebuilt(Parcel, each) for each in json.loads(record.parcels)[:2]]
        return [parcel for parcel in parcels if re.fullmatch("[0-9a-f]{64}", parcel.digest)]
    return []


def _write(project: Project, packed: bundle.Packed, now: int) -> Parcel:
    left = masked(listed(packed.left))
    parcel = Parcel(sha256(packed.content).hexdigest(), len(packed.content), now, packed.branch, packed.changes, left)
    folder.require(project.channel)
    if is_diverted(project):
        raise MarvinError(f"{project.channel / FOLDER} is a link or a file")
    make_folder(project.channel / FOLDER)
    write_atomic(_file(project, project.agent, parcel), packed.content)
    return parcel


def _remove_own_files(project: Project, but: set[Path], suffix: str) -> None:
    own = re.compile(rf"{re.escape(_PREFIX + project.agent)}\.(json|[0-9a-f]{{16}}\.bundle)")
    if not is_diverted(project):
        for entry in folder.children(project.channel / FOLDER):
            if own.fullmatch(entry.name) and entry.name.endswith(suffix) and Path(entry.path) not in but:
                remove_file(Path(entry.path))


def _file(project: Project, agent: str, parcel: Parcel) -> Path:
    return project.channel / FOLDER / f"{_PREFIX}{agent}.{parcel.digest[:16]}.bundle"
