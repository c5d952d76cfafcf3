"""What some runs changed, as a patch. It is made in a scratch repository, so no config of the project's has a say."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from marvin_watch.snapshots.changes import Reader, Version, imported_file, reading
from marvin_watch.snapshots.store import Step, Store
from marvin_watch.system.git import Git

LARGEST_COMPARED = 2**20  # Of a file whose lines `changed_files` counts.
_SECONDS_TO_DIFF = 120
_HOW = {"A": "added", "D": "deleted", "R": "renamed"}


class ChangedFile(NamedTuple):
    path: str
    how: str  # "added", "deleted", "renamed" or "changed".
    old_path: str
    modes: tuple[str, str]  # Before and after, as git writes them.
    added: int | None  # In lines. None for a file that is binary or too large.
    removed: int | None
    hunks: str  # Its patch, without the header.


def diff(store: Store, steps: Sequence[Step], *, stat: bool) -> bytes:
    return _diff_tree(store, steps, ("--stat=100", "--summary") if stat else ("--patch",))


def changed_files(store: Store, steps: Sequence[Step]) -> list[ChangedFile]:
    output = _diff_tree(store, steps, ("-z", "--raw", "--patch"), f"core.bigFileThreshold={LARGEST_COMPARED}")
    listing, _, patch = output.decode(errors="replace").partition("\0\0")
    # No line of a hunk can begin like a header. A file that became a link has two parts with the same header.
    parts = re.split(r"(?m)^diff --git ", patch)[1:]
    patches = (list(same) for _, same in groupby(parts, key=lambda part: part.partition("\n")[0]))
    files, words = [], iter(listing.split("\0"))
    for own in patches:
        old_mode, new_mode, _, _, status = next(words).removeprefix(":").split()
        old_path = next(words)
        path = next(words) if status.startswith("R") else old_path
        hunks = "".join(part[part.index("\n@@") + 1 :] for part in own if "\n@@" in part)
        is_binary = any("\nBinary files " in part for part in own)
        added, removed = (None, None) if is_binary else (hunks.count("\n+"), hunks.count("\n-"))
        how = _HOW.get(status[0], "changed")
        files.append(ChangedFile(path, how, old_path, (old_mode, new_mode), added, removed, hunks))
    return files


def _diff_tree(store: Store, steps: Sequence[Step], form: Sequence[str], *settings: str) -> bytes:
    with reading(store, steps, _SECONDS_TO_DIFF) as (reader, changes):
        git = Git.careful(reader.new_folder(), reader.deadline)
        git = git.with_variables(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
        git.output("init", "--quiet", "--bare", "--template=")
        stream = _commit(reader, "before", {path: old for path, (old, _) in changes.files.items() if old})
        stream += _commit(reader, "after", {path: new for path, (_, new) in changes.files.items() if new})
        git.output("fast-import", "--quiet", given=stream)
        config = [word for setting in ("core.quotePath=false", *settings) for word in ("-c", setting)]
        return git.output(*config, "diff-tree", "-r", "--find-renames", *form, "before", "after")


def _commit(reader: Reader, branch: str, versions: Mapping[str, Version]) -> bytes:
    """For fast-import."""
    head = f"commit refs/heads/{branch}\ncommitter - <-> 0 +0000\ndata 0\n".encode()
    return head + b"".join(imported_file(*each) for each in reader.contents(versions))
