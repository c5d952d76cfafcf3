"""Which files make up each task, message and question, in the channel and in the hand-in folders.

A key names one of them: `tasks/<id>`, `messages/<project>/<id>` or `questions/<id>`.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from marvin_watch.channel.folder import children, is_record_file
from marvin_watch.channel.names import CONFLICT_COPY, fold, is_safe
from marvin_watch.channel.summaries import TASK_FILES, Source

AREAS = ("tasks", "messages", "questions")

Found = list[tuple[Source, os.stat_result]]

# What a peer can bring about for one path. Any other error means that the disk cannot be read.
_PATH_FAULTS = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG)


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
