"""The git repository round a project, read from its files: hooks come this way, and cannot afford to start git."""

import os
from contextlib import suppress
from pathlib import Path

from marvin_watch.system.files import read_regular, real_path

_MOST_BYTES = 2**20


def main_checkout(folder: Path) -> Path | None:
    """If `folder` is the top of a linked worktree."""
    if not (own := _pointed_at(folder / ".git")) or not (common := _pointed_at(own / "commondir")):
        return None
    # Anyone can write a file called .git, so the repository has to name this worktree in return.
    is_known = _pointed_at(own / "gitdir") == real_path(folder / ".git")
    return common.parent if is_known and common.name == ".git" else None


def top_of(folder: Path) -> Path | None:
    """The top of the working tree that `folder` is in. An empty .git, as a killed sandbox leaves, marks none."""
    return next(filter(_git_folder, (folder, *folder.parents)), None)


def _git_folder(top: Path) -> Path | None:
    marker = top / ".git"
    folder = _pointed_at(marker) or marker
    return real_path(folder) if os.path.exists(folder / "HEAD") else None


def _pointed_at(file: Path) -> Path | None:
    """The path in one of git's one-line files."""
    path = _text(file).removeprefix("gitdir: ").rstrip("\r\n")
    return real_path(file.parent / path) if path and "\0" not in path else None


def _text(file: Path) -> str:
    with suppress(OSError, ValueError):
        return os.fsdecode(read_regular(file, _MOST_BYTES))
    return ""
