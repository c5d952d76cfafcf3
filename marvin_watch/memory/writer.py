"""Taking, keeping and letting go of Marvin, and writing the brief."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from marvin_watch.base.errors import STOP, MarvinError, Refused
from marvin_watch.base.secrets import masked
from marvin_watch.base.times import format_duration
from marvin_watch.ferryman import folder
from marvin_watch.ferryman.marvin_records import Brief, Holding
from marvin_watch.memory import notes
from marvin_watch.memory.callers import load_caller, own_caller, save_caller
from marvin_watch.memory.ending import Ending, How
from marvin_watch.memory.handover import record_handover
from marvin_watch.memory.lease import (
    current_lease,
    first_page,
    leading_page,
    next_stamp,
    page_of_term,
    term_name,
    term_tag,
)
from marvin_watch.memory.notes import Note
from marvin_watch.memory.pages import read_memory
from marvin_watch.memory.task_store import has_fleet, keep_tasks, tasks_in
from marvin_watch.memory.tasks import Steps, Tasks
from marvin_watch.memory.terms import (
    LocalTerm,
    is_supervised,
    load_local_term,
    load_terms,
    needed_permit,
    save_local_term,
    save_terms,
)
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import pin_new_names, signer_for
from marvin_watch.system.files import read_regular, write_atomic

MAX_PAGE_CHARS = 100_000
LONG_PAGE_CHARS = 50_000  # From here on its writer is asked to condense it.
MAX_NOTE_CHARS = 1_000


@contextmanager
def writing(
    project: Project, agent: str, token: str | None, clock: Callable[[], int] | None = None
) -> Iterator["Writer"]:
    """The memory, locked against this machine's other writers, for one write."""
    with project.home.lock():
        yield Writer(project, agent, token, clock() if clock else time.time_ns(), by_command=True)


class Writer:
    def __init__(self, project: Project, agent: str, token: str | None, now: int, by_command: bool = False) -> None:
        """`by_command`: our caller may be any session. A hook knows by itself whether it speaks for the holder."""
        self.project, self.agent, self.token, self.now = project, agent, token, now
        keyring = pin_new_names(project).keyring
        self.memory = read_memory(project, keyring._replace(trusted=keyring.trusted | {agent}), now)
        self.signer = signer_for(project, agent, keyring)
        self.lease = current_lease(self.memory, project.rules, now)
        self.local = load_local_term(project.home).of(self.lease)
        self.leading = leading_page(self.memory, self.lease, now, self.local.began_from)
        self.term = self.lease.term if self.lease else ""
        self.began = self.lease.start if self.lease else 0
        self.warnings: list[str] = []
        self._sections = self.leading.brief.sections() if self.leading and self.leading.brief else {}
        self._by_command = by_command
        self._checks_caller = by_command and not token
        self._known = load_caller(project.home, self.term) if self._checks_caller else None
        self._caller = own_caller(self._known) if self._checks_caller else None
        self._other = self._known if self._known and self._known.keeps_out(self._caller) else None

    @property
    def owns_term(self) -> bool:
        """The latest term is this very run's, released or not."""
        ours = self.lease is not None and self.lease.agent == self.agent and self.local.token == self.token
        return ours and not self._other

    @property
    def holds(self) -> bool:
        return self.owns_term and self.lease is not None and not self.lease.released

    @cached_property
    def tasks(self) -> Tasks:
        """As they were before this write."""
        return tasks_in(self.project, self.memory, self.lease, self.local, self.now)

    @property
    def standing(self) -> str:
        """After a write that held the lease. Hooks know by these words which run took it."""
        return f"You hold Marvin as {self.agent}, which puts you in charge of this project (id {term_tag(self.term)})."

    @property
    def request_to_condense(self) -> str | None:
        if (size := _size(self._sections)) <= LONG_PAGE_CHARS:
            return None
        return f"The brief is {size:,} characters, of {MAX_PAGE_CHARS:,} at most. {_how_to_condense(self._sections)}"

    def take(self, text: str = "", *, force: bool = False, command: str = "take") -> None:
        force = force or self._has_given_way()
        if not force and (holder := self._live_holder()):
            remedy = f"Wait until it steps down or goes quiet, or replace it with `marvin-watch {command} --force`."
            raise Refused(f"{holder}\n{remedy}")
        self._hold(Note(text), command=command, force=force)

    def take_for_run(self, confirm_within: int = 0) -> None:
        """Begin a term for a run that is about to start. This write is not the run's own."""
        note = Note(excuse=confirm_within, starting=confirm_within > 0)
        stamp: int | None = next_stamp(self.memory, self.agent, self.now, new_term=True)
        if stamp and self.project.arbiter:
            from marvin_watch.memory.claiming import use_bid

            stamp = use_bid(self.project, self.agent, stamp, self.token or "")
        if stamp:
            self._write_term(note, stamp, new_term=True, confirms=False)

    def beat(self, busy_for: int = 0) -> None:
        self._refuse_old_token()
        if holder := self._live_holder():
            raise Refused(f"{holder} {STOP}")
        self._hold(Note(excuse=busy_for))

    def beat_for(self, note: Note) -> None:
        """The watcher's beat for a holder here. It never waits for an arbiter, where the watcher speaks by itself."""
        if self.holds and not self._is_superseded():
            self._write_term(note, next_stamp(self.memory, self.agent, self.now, new_term=False), new_term=False)

    def renew(self) -> None:
        """Have the arbiter confirm a term whose permit has run out."""
        if self.holds:
            self._arbitrated(next_stamp(self.memory, self.agent, self.now, new_term=False))

    def brief(self, changes: dict[str, str], *, append: bool = False) -> None:
        self._refuse_old_token()
        own = self.memory.verified(self.agent)
        if holder := self._live_holder():
            if self.lease and self.lease.agent == self.agent:
                raise Refused(f"{holder} {STOP}")
            sections = _edited(own.sections() if own else {}, changes, append)
            self._write_page(sections, next_stamp(self.memory, self.agent, self.now, new_term=False))
            saved = "Your brief was saved, but you are not in charge."
            raise PageSavedAside("\n".join([f"{holder} {STOP}", saved, *self.warnings]))
        before = self._page_to_edit() | self._steps_of_task()
        if self.holds and self.lease and self.lease.starting and not append:
            changes = self._keeping_the_plan(changes, before.get("next", "").strip())
        stamp = self._hold(Note())  # First: text that is refused is a heartbeat all the same.
        self._write_page(_edited(before, changes, append), stamp)
        _record_edit(self.project.home, changes, append=append)

    def refuse_to_finish_for_another(self) -> None:
        """A run may finish after its own release, and anyone while the lease is free."""
        if not self.owns_term:
            self._refuse_old_token()
        if holder := self._live_holder():
            raise Refused(f"{holder} Only it can finish the work; `marvin-watch take --force` replaces it.")

    def finish(self, ending: Ending) -> None:
        """Let go. Work that is done has no next step."""
        self.refuse_to_finish_for_another()
        stamp = self._hold(Note())
        if self.leading and ending.how is How.DONE:
            self._write_page(self._page_to_edit() | {"next": ""}, stamp)
        # A new writer, which reads what was just written.
        Writer(self.project, self.agent, self.token, stamp + 1).release(ending)

    def release(self, ending: Ending) -> bool:
        """False if there was nothing of ours to release."""
        if not self.owns_term or not self.lease:
            if holder := self._live_holder():
                raise Refused(f"{holder} Only it can step down; `marvin-watch take --force` replaces it.")
            if not self.lease or self.lease.agent != self.agent or self.lease.released or self.token:
                return False
        dated = next_stamp(self.memory, self.agent, self.now, new_term=False) - notes.BACKDATE
        if dated == self.lease.start:  # Equal dates mark a first take.
            dated += 1
        self._write_holding(Holding(self.agent, self.lease.start, dated, notes.spell(ending)))
        if self.local.term:
            save_local_term(self.project.home, self.local._replace(released=True))
        return True

    def _has_given_way(self) -> bool:
        """A chat of the human's that rests with no steps left holds the lease only until someone wants it."""
        if self.holds or not self.lease or self.lease.released:
            return False
        terms, task = load_terms(self.project.home), self.tasks.open
        holder = terms.bound
        if not holder or holder.id != self.term or not holder.agent.attended or holder.agent.runner.pid:
            return False
        if task and (task.has_steps or not task.is_at_rest):
            return False
        with suppress(OSError):  # It was not replaced, and its next prompt may take the lease again.
            save_terms(self.project.home, terms.with_changed(holder, holder._replace(hooked=False)))
        return True

    def _page_to_edit(self) -> dict[str, str]:
        own = page_of_term(self.memory, self.lease) if self.holds and self.lease else None
        return own.sections() if own else first_page(self.memory, self.leading)

    def _steps_of_task(self) -> dict[str, str]:
        """A new task starts with none of what the brief says of the last."""
        brief, task = self.leading and self.leading.brief, self.tasks.current
        if not brief or brief.updated_at != self.tasks.seen.brief or has_fleet(self.project):
            return {}
        steps = task.steps if task and task.goes_on_in(self.term if self.holds else "") else Steps()
        own = brief.sections()
        return {name: text for name, text in steps._asdict().items() if text != own[name]}

    def _keeping_the_plan(self, changes: dict[str, str], plan: str) -> dict[str, str]:
        """A successor's first word says what it will do first, which is not all that is left to do."""
        if not (first := changes.get("next", "").strip()) or plan in first:
            return changes
        self.warnings.append("The last agent's plan was kept below yours. Your next `--next` replaces both.")
        return changes | {"next": f"{first}\n\nThe plan before that:\n{plan}"}

    def _refuse_old_token(self) -> None:
        if self.token and (self.token != self.local.token or (self.lease and self.lease.released)):
            since = self._live_holder() or "If you are meant to carry on, run `marvin-watch take` first."
            raise Refused(f"This run is no longer in charge. {STOP} {since}")

    def _live_holder(self) -> str | None:
        """Says who else holds Marvin, if anyone does."""
        if not self.lease or self.lease.released or self.holds:
            return None
        # The holder never comes this way, so its writes neither import nor scan the fleet.
        from marvin_watch.memory.survey import Surveyor

        surveyor = Surveyor(self.project, self.now)
        holder = surveyor.survey(self.now).situation.holder
        if holder and not holder.is_live(self.now):
            surveyor.sweep(self.now)
            holder = surveyor.survey(self.now).situation.holder
        if not holder or not holder.is_live(self.now):
            return None
        who = f"Another run of {self.agent}" if holder.lease.agent == self.agent else holder.lease.agent
        if self._other and holder.lease.agent == self.agent:
            who = f"Another session of {self.agent} ({self._other})"
        ago = format_duration(self.now - holder.heard)
        return f"{who} is in charge of this project. It was heard {ago} ago."

    def _hold(self, note: Note, *, command: str = "", force: bool = False) -> int:
        stamp = next_stamp(self.memory, self.agent, self.now, new_term=not self.holds)
        begins_at = self._arbitrated(stamp, command, force)
        return self._write_term(note, begins_at or stamp, new_term=bool(begins_at) or not self.holds)

    def _arbitrated(self, stamp: int, command: str = "", force: bool = False) -> int | None:
        """The start of the new term, if an arbiter has granted one. Raises Refused."""
        permit = needed_permit(self.project)
        if permit is None or (self.holds and self.now < permit.ends_for(self.term)):
            return None
        from marvin_watch.memory.claiming import Request, win

        request = Request(
            self.agent, self.lease, self.holds, stamp, command, force, bool(self.token) and is_supervised()
        )
        claim = win(self.project, request, self.signer, self.token or "", by_command=self._by_command)
        return None if self.holds and claim.term == self.term else claim.written

    def _is_superseded(self) -> bool:
        if not self.project.arbiter:
            return False
        from marvin_watch.arbiter.claims import load_known

        return load_known(self.project.home).is_anothers

    def _write_term(self, note: Note, stamp: int, *, new_term: bool, confirms: bool = True) -> int:
        start = self.lease.start if self.lease and not new_term else stamp
        holding = Holding(self.agent, start, stamp, notes.spell(note))
        self.term, self.began = term_name(self.agent, start), start
        if not new_term:
            local = self.local._replace(confirmed=True) if self.token else self.local
        else:
            began_from = self.leading.agent if self.leading else None
            local = LocalTerm(self.term, began_from, self.token, confirms)
            with suppress(OSError):  # In a sandbox. This term's holding replaces the one that said how the last ended.
                keep_tasks(self.project.home, self.tasks)
            record_handover(self.project.home, self.lease, self.term, stamp, to_successor=not confirms)
        # The token first: a term must never be seen without it.
        if local != self.local:
            save_local_term(self.project.home, local)
        self._note_caller(new_term)
        self._write_holding(holding)
        return stamp

    def _note_caller(self, new_term: bool) -> None:
        # A hook that takes the lease again runs under the agent too.
        caller = own_caller(None) if new_term and not (self._checks_caller or self.token) else self._caller
        if caller and (new_term or caller != self._known):
            save_caller(self.project.home, self.term, caller)

    def _write_holding(self, holding: Holding) -> None:
        folder.write(self.project.channel, self.signer.sign(holding))

    def _write_page(self, given: dict[str, str], stamp: int) -> None:
        sections = {name: masked(text) for name, text in given.items()}
        if sections != given:
            self.warnings.append("What looked like a key was masked. Say where a secret is kept, and not what it is.")
        deadline = sections.get("deadline", "")
        text: dict[str, Any] = {
            "objective": "",
            **sections,
            "deadline": deadline if deadline.strip() else None,
        }
        brief = Brief(self.agent, updated_at=stamp, **text)
        self._set_aside_spoiled(brief.path())
        self._sections = sections
        folder.write(self.project.channel, self.signer.sign(brief))

    def _set_aside_spoiled(self, path: str) -> None:
        for problem in self.memory.problems:
            if problem.path == path:
                kept = ""
                with suppress(FileNotFoundError, ValueError):
                    content = read_regular(self.project.channel / path, folder.MAX_RECORD_BYTES)
                    kept = f" The file as it stood is kept in {keep_unsaved(self.project.home, content)}."
                self.warnings.append(f"{problem}. Only verified text was signed again.{kept}")


class PageSavedAside(Refused):
    """The lease was refused, but the text is in the channel."""


def keep_unsaved(where: Home, content: bytes) -> Path:
    where.create()
    file = where.unsaved / f"brief.{time.time_ns()}.json"
    write_atomic(file, content)
    return file


def _edited(sections: dict[str, str], changes: dict[str, str], append: bool) -> dict[str, str]:
    edited = dict(sections)
    for name, text in changes.items():
        before = sections.get(name, "").rstrip("\n") if append else ""
        edited[name] = f"{before}\n{text}" if before and text else before or text
    if (size := _size(edited)) > max(MAX_PAGE_CHARS, _size(sections)):
        raise MarvinError(
            f"The brief would be {size:,} characters; the limit is {MAX_PAGE_CHARS:,}. It was left as it was.\n",
            _how_to_condense(edited),
        )
    return edited


def _size(sections: dict[str, str]) -> int:
    return sum(map(len, sections.values()))


def _how_to_condense(sections: dict[str, str]) -> str:
    name = max(sections, key=lambda name: len(sections[name]))
    return (
        f"Condense it now: `marvin-watch brief` shows it, and `marvin-watch brief --{name.replace('_', '-')} TEXT` "
        f"replaces its longest section ({len(sections[name]):,} characters). Put detail in a file, and name the file."
    )


def appended_sections(where: Home) -> set[str]:
    """Those that have grown by `--append` on this machine. Ferryman's page has no field that could say."""
    with suppress(MarvinError, OSError):  # It only says where to cut.
        return home.load(where.appended, lambda document: set(map(str, document["sections"])), remedy="") or set()
    return set()


def _record_edit(where: Home, sections: Iterable[str], *, append: bool) -> None:
    before = appended_sections(where)
    after = before.union(sections) if append else before.difference(sections)
    if after != before:
        with suppress(OSError):
            home.save(where.appended, {"sections": sorted(after)})
