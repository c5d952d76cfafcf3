"""The git repository round a project, read from its files: hooks come this way, and cannot afford to start git."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from marvin_watch.system.files import entries, read_regular, real_path

_MOST_BYTES = 2**20


class Linked(NamedTuple):
    """A linked worktree."""

    top: Path
    main: Path  # The top of the main checkout.
    id: str  # It outlasts `git worktree move`, and a later worktree of the same name has another.


def main_checkout(folder: Path) -> Path | None:
    linked = linked_at(folder)
    return linked.main if linked else None


def linked_at(folder: Path) -> Linked | None:
    """If `folder` is the top of one."""
    if not (own := _pointed_at(folder / ".git")) or not (common := _pointed_at(own / "commondir")):
        return None
    # Anyone can write a file called .git, so the repository has to name this worktree in return.
    if _pointed_at(own / "gitdir") != real_path(folder / ".git") or common.name != ".git":
        return None
    with suppress(OSError):
        made = os.stat(own / "commondir").st_mtime_ns  # Git writes that file once.
        return Linked(folder, common.parent, f"{own.name[:40]}-{made // 1000:x}")
    return None


def linked_to(main: Path) -> list[Linked]:
    markers = (_pointed_at(Path(entry.path, "gitdir")) for entry in entries(main / ".git" / "worktrees"))
    found = (linked_at(marker.parent) for marker in markers if marker)
    return sorted(linked for linked in found if linked and linked.main == main)


def top_of(folder: Path) -> Path | None:
    """The top of the working tree that `folder` is in. An empty .git, as a killed sandbox leaves, marks none."""
    return next(filter(_git_folder, (folder, *folder.parents)), None)


def exclude_file(folder: Path) -> Path | None:
    """The list of what git ignores in this clone alone."""
    if not (top := top_of(folder)) or not (own := _git_folder(top)):
        return None
    return (_pointed_at(own / "commondir") or own) / "info" / "exclude"


def is_tracked(path: Path) -> bool:
    """Whether git has it, or something in it. This does start git, but only if the index may name our folder."""
    if not (top := top_of(path.parent)) or not (folder := _git_folder(top)):
        return False
    with suppress(OSError):
        if b"marvin-watch/" in (folder / "index").read_bytes():
            import subprocess

            listing = ["git", "-c", "core.fsmonitor=false", "-C", str(top), "ls-files", "--", str(path)]
            return bool(subprocess.run(listing, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout)
    return False


def _git_folder(top: Path) -> Path | None:
    marker = top / ".git"
    folder = _pointed_at(marker) or marker
    return real_path(folder) if os.path.exists(folder / "HEAD") else None


def _pointed_at(file: Path) -> Path | None:
    """The path in one of git's one-line files."""
    try:
        path = os.fsdecode(read_regular(file, _MOST_BYTES)).removeprefix("gitdir: ").rstrip("\r\n")
    except (OSError, ValueError):
        return None
    return real_path(file.parent / path) if path and "\0" not in path else None
