"""The fleet's work, kept current at a cost that follows what changed and not the size of the channel."""

import heapq
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.times import SECOND
from marvin_watch.ferryman import codec, folder
from marvin_watch.ferryman.entries import AREAS, Entry, Listing, Reader
from marvin_watch.ferryman.fleet_records import Master
from marvin_watch.ferryman.folder import Problem
from marvin_watch.ferryman.names import fold, shown
from marvin_watch.ferryman.roster import handins_folder
from marvin_watch.ferryman.signatures import Keyring
from marvin_watch.ferryman.summaries import FINISHED, STALE_AFTER, Approval, Context, Summary, TaskPhase, TaskState
from marvin_watch.system.files import read_regular

Progress = Callable[[int, int], None]

# File times are coarse: a file this young could change again and keep its stamp.
_TOO_YOUNG_TO_STAMP = 2 * SECOND
# A child process starts in about the time that a third of this many tasks take to read.
_WORTH_A_CHILD = 500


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
        self._reader: Reader | None = None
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
        listing = Listing(self.channel, self.handins)
        self._reader = Reader(listing, self._read_context(keyring), _TOO_YOUNG_TO_STAMP)
        # By name, which is roughly how they lie on the disk.
        changed = self._update(sorted(listing.keys() | self.entries.keys()), now, progress)
        self._remembered = {}
        return changed

    def refresh(self, files: set[str], keyring: Keyring, now: int) -> dict[str, Entry] | None:
        """Like `sweep` for these files alone. None if only a sweep will do."""
        if not self._whole or not self._reader or self._reader.context.keyring != keyring:
            return None
        if (keys := self._reader.listing.keys_for(files)) is None:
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
        master = self._reader.context.master if self._reader else None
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
        assert self._reader
        self._whole = False
        unread: list[str] = []
        for looked, key in enumerate(keys):
            if progress and looked % 256 == 0:
                progress(looked - len(unread), len(keys))
            entry = self.entries.get(key) or self._remembered.get(key)
            if not entry or not self._reader.is_current(key, entry, now):
                unread.append(key)
            elif key not in self.entries:
                self._replace(key, None, entry)
        with closing(_read_all(self._reader, unread, now)) as entries:
            for done, (key, entry) in enumerate(zip(unread, entries, strict=True), len(keys) - len(unread)):
                if progress and done % 256 == 0:
                    progress(done, len(keys))
                old = self.entries.get(key)
                self.rereads += entry is not None
                if entry or old:
                    self._replace(key, old, entry and _as_believed(entry, old, now))
        changed, self._unreported, self._whole = self._unreported, {}, True
        return changed

    def _replace(self, key: str, old: Entry | None, new: Entry | None) -> None:
        for entry, sign in ((old, -1), (new, 1)):
            if entry and entry.summary.verified and entry.summary.standing:
                self._tasks += sign
                if entry.summary.standing.phase not in FINISHED:
                    self._unfinished += sign
        self._questions.pop(key, None)
        self._approvals.pop(key, None)
        self._rechecks.pop(key, None)
        if new is None:
            del self.entries[key]
            return
        self.entries[key] = self._unreported[key] = new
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
                    access, _ = codec.load_object(read_regular(entry.path, folder.MAX_RECORD_BYTES))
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


def _read_all(reader: Reader, keys: list[str], now: int) -> Generator[Entry | None, None, None]:
    if len(keys) < 2 * _WORTH_A_CHILD:
        return reader.read_all(keys, now)
    from marvin_watch.ferryman import parallel  # Most channels never need it.

    return parallel.read_all(reader, keys, now, len(keys) // _WORTH_A_CHILD)


def _as_believed(new: Entry, old: Entry | None, now: int) -> Entry:
    read = new.summary.standing
    believed = read and _believed(read, old and old.summary.standing, new.landed, now)
    return new if believed is read else new._replace(summary=new.summary._replace(standing=believed))


def _believed(new: TaskPhase, before: TaskPhase | None, landed: int, now: int) -> TaskPhase:
    if new.since > now:  # A date in the future must not put off staleness.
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
