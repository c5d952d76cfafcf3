"""Which files make up each task, message and question, in the channel and in the hand-in folders.

A key names one of them: `tasks/<id>`, `messages/<project>/<id>` or `questions/<id>`.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from marvin_watch.channel.folder import is_record_file
from marvin_watch.channel.names import CONFLICT_COPY, fold, is_safe
from marvin_watch.channel.summaries import TASK_FILES, Source
from marvin_watch.system.files import entries

Found = list[tuple[Source, os.stat_result]]


class Listing:
    def __init__(self, channel: Path, handins: Path) -> None:
        self._handins = str(handins)
        self._roots: list[tuple[str, str | None]] = [(entry.path, fold(entry.name)) for entry in _folders(handins)]
        self._roots.append((str(channel), None))

    def keys(self) -> set[str]:
        keys: set[str] = set()
        for root, _ in self._roots:
            keys.update(f"tasks/{entry.name}" for entry in _folders(f"{root}/tasks"))
            for area in ["questions", *(f"messages/{entry.name}" for entry in _folders(f"{root}/messages"))]:
                keys.update(f"{area}/{_stem(e.name)}" for e in entries(f"{root}/{area}") if is_record_file(e.name))
        return keys

    def files(self, key: str) -> Found:
        found = []
        for root, owner in self._roots:
            for path in _paths(root, key):
                file = f"{root}/{path}"
                try:
                    found.append((Source(path, file, owner), os.lstat(file)))
                except (FileNotFoundError, NotADirectoryError):
                    continue
        return found

    def keys_for(self, changed: set[str]) -> set[str] | None:
        """The keys that changes to these files touch, or None if a folder above them changed."""
        keys = set()
        for file in changed:
            if self._handins in (file, os.path.dirname(file)):
                return None
            root = next((root for root, _ in self._roots if file.startswith(root + os.sep)), None)
            if root is None:
                continue
            match file[len(root) + 1 :].split(os.sep):
                case ["tasks", task, *_] if _is_plain(task) and not os.path.islink(f"{root}/tasks/{task}"):
                    keys.add(f"tasks/{task}")
                case ["messages", project, name] if _is_plain(project) and is_record_file(name):
                    keys.add(f"messages/{project}/{_stem(name)}")
                case ["questions", name] if is_record_file(name):
                    keys.add(f"questions/{_stem(name)}")
                case ["tasks" | "messages" | "questions" | "master.json"] | ["messages", _] | ["access", *_]:
                    return None
        return keys


def _paths(root: str, key: str) -> Iterator[str]:
    if key.startswith("tasks/"):
        # A folder that we may not read hides one task, not the rest.
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for name in sorted(os.listdir(f"{root}/{key}")):
                if name.partition(".")[0] in TASK_FILES and is_record_file(name) and not name.endswith(".acked.json"):
                    yield f"{key}/{name}"
    else:
        yield f"{key}.json"
        if key.startswith("questions/"):
            yield f"{key}.answer.json"


def _folders(parent: str | Path) -> list[os.DirEntry[str]]:
    return [entry for entry in entries(parent) if _is_plain(entry.name) and entry.is_dir(follow_symlinks=False)]


def _is_plain(name: str) -> bool:
    return is_safe(name) and not name.startswith(".") and CONFLICT_COPY not in name


def _stem(name: str) -> str:
    return name.removesuffix(".json").removesuffix(".answer")
