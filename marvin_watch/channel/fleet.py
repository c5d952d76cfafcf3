"""The fleet's work, kept current at a cost that follows what changed and not the size of the channel."""

import heapq
import marshal
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.times import SECOND
from marvin_watch.channel import folder, strict_json, summaries
from marvin_watch.channel.discovery import handins_folder
from marvin_watch.channel.folder import Problem
from marvin_watch.channel.listing import AREAS, Found, Listing
from marvin_watch.channel.names import fold, shown
from marvin_watch.channel.records.fleet import Master
from marvin_watch.channel.signatures import Keyring
from marvin_watch.channel.summaries import Context, Summary
from marvin_watch.channel.tasks import FINISHED, STALE_AFTER, Approval, TaskPhase, TaskState
from marvin_watch.system.files import read_regular

Progress = Callable[[int, int], None]

_SUMMARISERS = {
    "tasks": summaries.summarise_task,
    "messages": summaries.summarise_message,
    "questions": summaries.summarise_question,
}
# File times are coarse: a file this young could change again and keep its stamp.
_TOO_YOUNG_TO_STAMP = 2 * SECOND
_PLAIN_MARSHAL = 2  # Quicker than repr, and the last version that gives equal values equal bytes.


class Entry(NamedTuple):
    stamp: str  # Of the files and of the keys that they were judged with.
    landed: int  # When the newest of its files reached this disk.
    summary: Summary


class Workload(NamedTuple):
    """The little that a verdict needs to know of all the tasks."""

    tasks: int = 0
    unfinished: int = 0
    attention: tuple[int, str] | None = None  # From when a task needs the orchestrator, and why.


class Fleet:
    def __init__(self, channel: Path, project: str | None, remembered: dict[str, Entry] | None = None) -> None:
        self.channel, self.handins = channel, handins_folder(channel)
        self.project = project
        self.entries: dict[str, Entry] = {}
        self.rereads = 0
        self._remembered = remembered or {}
        self._context: Context | None = None
        self._listing: Listing | None = None
        self._stamps_of_signers: dict[tuple[str, ...], bytes] = {}
        self._tasks = self._unfinished = 0
        self._attention: list[tuple[int, str]] = []
        self._questions: dict[str, Summary] = {}
        self._approvals: dict[str, TaskPhase] = {}
        self._rechecks: dict[str, int] = {}
        self._unreported: dict[str, Entry] = {}  # Outlasts a look that fails half way.
        self._whole = False

    def sweep(self, keyring: Keyring, now: int, progress: Progress | None = None) -> dict[str, Entry]:
        """Look at every file, read those that changed, and return the entries that are new to this object."""
        self._whole = False
        self._listing = Listing(self.channel, self.handins)
        self._context = self._read_context(keyring)
        self._stamps_of_signers.clear()
        # By name, which is roughly how they lie on the disk.
        changed = self._update(sorted(self._listing.keys() | self.entries.keys()), now, progress)
        self._remembered = {}
        return changed

    def refresh(self, files: set[str], keyring: Keyring, now: int) -> dict[str, Entry] | None:
        """Like `sweep` for these files alone. None if only a sweep will do."""
        if not self._whole or not self._listing or not self._context or self._context.keyring != keyring:
            return None
        if (keys := self._listing.keys_for(files)) is None:
            return None
        return self._update(keys | {key for key, due in self._rechecks.items() if due <= now}, now, None)

    def of(self, area: str) -> Iterator[tuple[str, Summary]]:
        """The `tasks` or the `messages`, each with its id."""
        for key, entry in self.entries.items():
            if entry.summary.exists and key.startswith(area):
                yield key.rpartition("/")[2], entry.summary

    def open_questions(self) -> list[Summary]:
        """The oldest first; those whose text is withheld come last."""
        return sorted(self._questions.values(), key=lambda question: (question.text is None, question.created_at))

    def problems(self) -> list[Problem]:
        """Every record that does not count, and why."""
        folders = folder.not_folders(*(self.channel / area for area in AREAS), self.handins)
        return folders + sorted(problem for entry in self.entries.values() for problem in entry.summary.problems)

    def approvals(self) -> list[Approval]:
        """The oldest first."""
        master = self._context.master if self._context else None
        found = (
            Approval(task.since, shown(key.rpartition("/")[2]), task.revision, _unless_author(master, task))
            for key, task in self._approvals.items()
        )
        return sorted(found, key=lambda each: (each.since, each.task))

    def workload(self, holder: str | None = None) -> Workload:
        """A result that needs approval is work only for a `holder` who can give it."""
        needs = [(each.since, f"{each.task} awaits review") for each in self.approvals() if each.is_for(holder)]
        return Workload(self._tasks, self._unfinished, min(filter(None, (self._first_need(), *needs)), default=None))

    def _first_need(self) -> tuple[int, str] | None:
        # The heap keeps outdated items until they surface.
        while self._attention:
            at, key = self._attention[0]
            entry = self.entries.get(key)
            if entry and (standing := entry.summary.standing) and _needs_attention_at(entry.summary) == at:
                why = "has gone stale" if standing.phase == TaskState.CLAIMED else "awaits review"
                return at, f"{key.rpartition('/')[2][:64]} {why}"
            heapq.heappop(self._attention)
        return None

    def _update(self, keys: Collection[str], now: int, progress: Progress | None) -> dict[str, Entry]:
        assert self._listing and self._context
        self._whole = False
        for done, key in enumerate(keys):
            if progress and done % 256 == 0:
                progress(done, len(keys))
            old, found = self.entries.get(key), self._listing.files(key)
            entry = old or self._remembered.get(key)
            if not found:
                entry = None
            elif not entry or not self._is_current(entry, found, now):
                entry = self._read(key, found, old, now)
            if entry is not old:
                self._replace(key, old, entry)
                if entry:
                    self._unreported[key] = entry
        changed, self._unreported, self._whole = self._unreported, {}, True
        return changed

    def _is_current(self, entry: Entry, found: Found, now: int) -> bool:
        recheck_at = entry.summary.recheck_at
        return entry.stamp == self._stamp(found, entry.summary.signers) and (recheck_at is None or now < recheck_at)

    def _read(self, key: str, found: Found, old: Entry | None, now: int) -> Entry:
        assert self._context
        self.rereads += 1
        summary = _SUMMARISERS[key.partition("/")[0]]([source for source, _ in found], self._context, now)
        landed = max(status.st_ctime_ns for _, status in found)
        if summary.standing:
            summary = summary._replace(standing=_believed(summary.standing, old and old.summary.standing, landed, now))
        # By the real clock: `now` may be minutes old in a long sweep.
        settled = abs(time.time_ns() - landed) > _TOO_YOUNG_TO_STAMP
        return Entry(self._stamp(found, summary.signers) if settled else "", landed, summary)

    def _stamp(self, found: Found, signers: tuple[str, ...]) -> str:
        # Only the keys of its own signers, so that a new member does not outdate every entry.
        if (judged_with := self._stamps_of_signers.get(signers)) is None:
            assert self._context
            keyring, project, master, handing_in = self._context
            keys = [(keyring.keys.get(name), keyring.trusts(name)) for name in signers]
            judged_with = self._stamps_of_signers[signers] = repr((keys, project, master, sorted(handing_in))).encode()
        files = [(source.file, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for source, s in found]
        return blake2b(marshal.dumps(files, _PLAIN_MARSHAL) + judged_with, digest_size=12).hexdigest()

    def _replace(self, key: str, old: Entry | None, new: Entry | None) -> None:
        for entry, sign in ((old, -1), (new, 1)):
            if entry and entry.summary.verified and entry.summary.standing:
                self._tasks += sign
                self._unfinished += sign * (entry.summary.standing.phase not in FINISHED)
        self._questions.pop(key, None)
        self._approvals.pop(key, None)
        self._rechecks.pop(key, None)
        if new is None:
            del self.entries[key]
            return
        self.entries[key] = new
        if key.startswith("questions/") and new.summary.exists:
            self._questions[key] = new.summary
        if new.summary.verified and new.summary.standing and new.summary.standing.needs_master:
            self._approvals[key] = new.summary.standing
        if new.summary.recheck_at is not None:
            self._rechecks[key] = new.summary.recheck_at
        if (at := _needs_attention_at(new.summary)) is not None:
            heapq.heappush(self._attention, (at, key))
        if len(self._attention) > 2 * len(self.entries) + 64:
            needs = ((_needs_attention_at(entry.summary), key) for key, entry in self.entries.items())
            self._attention = sorted((at, key) for at, key in needs if at is not None)

    def _read_context(self, keyring: Keyring) -> Context:
        master = read_master(self.channel, keyring, self.project)
        handing_in = set()
        if not self.handins.is_relative_to(self.channel):
            for entry in folder.children(self.channel / "access"):
                with suppress(OSError, ValueError):
                    access, _ = strict_json.load_object(read_regular(entry.path, folder.MAX_RECORD_BYTES))
                    if folder.is_record_file(entry.name) and access.get("level") == "worker":
                        handing_in.add(fold(entry.name.removesuffix(".json")))
        return Context(keyring, self.project, master and fold(master.master), frozenset(handing_in))


def read_master(channel: Path, keyring: Keyring, project: str | None = None) -> Master | None:
    """After a transfer the outgoing master has signed it. Ferryman takes any member's word, we a trusted one's."""
    with suppress(FileNotFoundError):
        master = folder.load(Master, channel / "master.json", "master.json", keyring, delegable=True).record
        if master and keyring.trusts(master.signed_by or ""):
            return None if project and fold(project) != fold(master.project_id) else master
    return None


def _unless_author(master: str | None, task: TaskPhase) -> str | None:
    return None if master and task.by and fold(task.by) == fold(shown(master)) else master


def _believed(new: TaskPhase, before: TaskPhase | None, landed: int, now: int) -> TaskPhase:
    if new.since > now:  # A future date buys no time.
        return new._replace(since=min(new.since, landed))
    # The heartbeat is absent for a moment while Syncthing replaces it.
    if before and new.phase == before.phase == TaskState.CLAIMED and new.holder == before.holder:
        return before if new.since < before.since <= now else new
    return new


def _needs_attention_at(task: Summary) -> int | None:
    if task.verified and task.standing:
        if task.standing.phase == TaskState.AWAITING_REVIEW and not task.standing.needs_master:
            return task.standing.since
        if task.standing.phase == TaskState.CLAIMED:
            return task.standing.since + STALE_AFTER
    return None
