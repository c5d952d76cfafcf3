"""Which files make up each task, message and question; reading them, and telling when to read them again."""

import errno
import marshal
import os
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from marvin_watch.ferryman import summaries
from marvin_watch.ferryman.folder import children, is_record_file
from marvin_watch.ferryman.names import CONFLICT_COPY, fold, is_safe
from marvin_watch.ferryman.summaries import TASK_FILES, Context, Source, Summary
from marvin_watch.system import native

AREAS = ("tasks", "messages", "questions")

Found = list[tuple[Source, os.stat_result]]

# What a peer can bring about for one path. Any other error means that the disk cannot be read.
_PATH_FAULTS = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG)

# Raise it whenever the same files would come to another summary.
RULES = 3
# Keys that are read together.
BATCH = 32
# What is read ahead is in memory all at once, and any peer can plant many files or large ones.
_MOST_AHEAD, _LARGEST_AHEAD = 256, 16 * 2**10

_SUMMARISERS = {
    "tasks": summaries.summarise_task,
    "messages": summaries.summarise_message,
    "questions": summaries.summarise_question,
}
_PLAIN_MARSHAL = 2  # Quicker than repr, and the last version that gives equal values equal bytes.


# Which files make up each task, message and question, in the channel and in the hand-in folders.
#
# A key names one of them: `tasks/<id>`, `messages/<project>/<id>` or `questions/<id>`.


class Listing:
    """The folders above the records are looked at once, so a change to one of them calls for a new listing."""

    def __init__(self, channel: Path, handins: Path) -> None:
        self._channel, self._handins = str(channel), str(handins)
        self._owners: dict[str, str | None] = {self._channel: None}
        with _one_path:
            self._owners |= dict(sorted((entry.path, fold(entry.name)) for entry in _folders(self._handins)))
        # `tasks`, `questions` and `messages/<project>`, each with the roots that have it. The channel comes first.
        self._roots: dict[str, list[str]] = {}
        for root in self._owners:
            with _one_path:
                for area in ("tasks", "questions"):
                    if os.path.isdir(f"{root}/{area}") and not os.path.islink(f"{root}/{area}"):
                        self._roots.setdefault(area, []).append(root)
                for entry in _folders(f"{root}/messages"):
                    self._roots.setdefault(f"messages/{entry.name}", []).append(root)

    def keys(self) -> set[str]:
        keys: set[str] = set()
        for area, roots in self._roots.items():
            for root in roots:
                # To see no tasks because we may not look would make a busy fleet seem idle.
                if (root, area) == (self._channel, "tasks"):
                    keys.update(_keys_in(root, area))
                else:
                    with _one_path:
                        keys.update(_keys_in(root, area))
        return keys

    def files(self, key: str) -> Found:
        found = []
        for root in self._roots.get(key.rpartition("/")[0], ()):
            for path in _paths(root, key):
                file = f"{root}/{path}"
                try:
                    found.append((Source(path, file, self._owners[root]), os.lstat(file)))
                except OSError as error:  # As `_one_path`, which is too slow for every file.
                    if error.errno not in _PATH_FAULTS:
                        raise
        return found

    def keys_for(self, changed: set[str]) -> set[str] | None:
        """The keys that changes to these files touch, or None if a folder above them changed."""
        keys = set()
        for file in changed:
            root = next((root for root in reversed(self._owners) if _is_within(file, root)), None)
            if root in (None, self._channel) and _is_within(file, self._handins):
                return None
            if root is None:
                continue
            match file[len(root) + 1 :].split(os.sep):
                case ["" | "tasks" | "messages" | "questions" | "master.json"] | ["messages", _] | ["access", *_]:
                    return None
                case ["tasks", task, *_] if _is_plain(task):
                    key = f"tasks/{task}"
                case ["messages", project, name, *_] if _is_plain(project) and is_record_file(name):
                    key = f"messages/{project}/{_stem(name)}"
                case ["questions", name, *_] if is_record_file(name):
                    key = f"questions/{_stem(name)}"
                case _:
                    continue
            if root not in self._roots.get(key.rpartition("/")[0], ()):
                return None
            keys.add(key)
        return keys


class _OnePath:
    """A path that cannot be read hides itself, not the rest. A class, as it is entered for every task."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return isinstance(error, OSError) and error.errno in _PATH_FAULTS


_one_path = _OnePath()


def _keys_in(root: str, area: str) -> list[str]:
    if area == "tasks":
        return [f"tasks/{entry.name}" for entry in _folders(f"{root}/tasks")]
    return [f"{area}/{_stem(entry.name)}" for entry in children(f"{root}/{area}") if is_record_file(entry.name)]


def _paths(root: str, key: str) -> list[str]:
    if key.startswith("messages/"):
        return [f"{key}.json"]
    if key.startswith("questions/"):
        return [f"{key}.json", f"{key}.answer.json"]
    with _one_path:
        if not os.path.islink(task := f"{root}/{key}"):
            return [f"{key}/{name}" for name in sorted(os.listdir(task)) if _decides_state(name)]
    return []


@lru_cache(maxsize=1024)
def _decides_state(name: str) -> bool:
    return name.partition(".")[0] in TASK_FILES and is_record_file(name) and not name.endswith(".acked.json")


def _folders(parent: str) -> Iterator[os.DirEntry[str]]:
    """One at a time and in no order: Python would keep the memory that a list of every task takes."""
    if not os.path.islink(parent):
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(parent) as found:
            yield from (entry for entry in found if _is_plain(entry.name) and entry.is_dir(follow_symlinks=False))


def _is_within(file: str, directory: str) -> bool:
    return (file + os.sep).startswith(directory + os.sep)


def _is_plain(name: str) -> bool:
    return is_safe(name) and not name.startswith(".") and CONFLICT_COPY not in name


def _stem(name: str) -> str:
    return name.removesuffix(".json").removesuffix(".answer")


# Reading one task, message or question from the disk, and telling later whether it has to be read again.


class Entry(NamedTuple):
    stamp: str  # Of the files and of the keys that they were judged with.
    landed: int  # When the newest of its files reached this disk.
    summary: Summary


class Reader:
    """It knows nothing of earlier reads, so a copy in another process reads the same."""

    def __init__(self, listing: Listing, context: Context, too_young_to_stamp: int) -> None:
        self.listing, self.context, self._too_young = listing, context, too_young_to_stamp
        self._stamps_of_signers: dict[tuple[str, ...], bytes] = {}

    def read_all(self, keys: list[str], now: int) -> Generator[Entry | None, None, None]:
        """The entry of each key, or None if it has no files."""
        for start in range(0, len(keys), BATCH):
            yield from self._read_batch(keys[start : start + BATCH], now)

    def is_current(self, key: str, entry: Entry, now: int) -> bool:
        recheck_at = entry.summary.recheck_at
        if not entry.stamp or (recheck_at is not None and recheck_at <= now):
            return False
        return entry.stamp == self._stamp(self.listing.files(key), entry.summary.signers)

    def _read_batch(self, keys: list[str], now: int) -> Generator[Entry | None, None, None]:
        listed = [(key.partition("/")[0], self.listing.files(key)) for key in keys]
        listed_at = time.time_ns()  # By the real clock: `now` may be minutes old in a long sweep.
        of_tasks = [each for area, found in listed if area == "tasks" for each in found]
        small = [source for source, status in of_tasks[:_MOST_AHEAD] if status.st_size <= _LARGEST_AHEAD]
        ahead = summaries.read_ahead(small, self.context.keyring)
        for area, found in listed:
            if not found:
                yield None
                continue
            summary = _SUMMARISERS[area]([ahead.get(source.file, source) for source, _ in found], self.context, now)
            landed = max([native.landed_at(status) for _, status in found])
            settled = abs(listed_at - landed) > self._too_young
            yield Entry(self._stamp(found, summary.signers) if settled else "", landed, summary)

    def _stamp(self, found: Found, signers: tuple[str, ...]) -> str:
        # Only the keys of its own signers, so that a new member does not outdate every entry.
        if (judged_with := self._stamps_of_signers.get(signers)) is None:
            keyring, project, master, handing_in = self.context
            keys = [(keyring.keys.get(name), keyring.trusts(name)) for name in signers]
            judged_with = self._stamps_of_signers[signers] = repr((keys, project, master, sorted(handing_in))).encode()
        files = [(source.file, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for source, s in found]
        return blake2b(marshal.dumps(files, _PLAIN_MARSHAL) + judged_with, digest_size=12).hexdigest()
