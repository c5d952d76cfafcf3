"""The git repository round a project, read from its files: hooks come this way, and cannot afford to start git."""

import os
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from marvin_watch.system import native
from marvin_watch.system.files import make_folder, read_regular, real_path, write_atomic

_STUB = "marvin-watch"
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


def shield(home: Path) -> None:
    """Keep `git clean -x` off this folder, by making it look like a repository, which git spares.

    Git would list such a folder and fail to add it, so the repository has to exclude it. The marker therefore points
    at an empty stub beside that exclusion, and lapses with it. Where nothing can be excluded, as before `git init`,
    the marker is a link to the repository itself: git knows that for its own, and obeys our .gitignore.
    """
    marker = home / ".git"
    with suppress(OSError):  # In a sandbox, say. The watcher does it too.
        if home.is_symlink() or (not marker.is_symlink() and (nested := _git_folder(home)) and nested.name != _STUB):
            return  # The user's own arrangement.
        top = top_of(home.parent) or home.parent
        if (own := _git_folder(top)) and not _is_included_again(home, top):
            common = _pointed_at(own / "commondir") or own
            _exclude(f"{home.name}/", common / "info" / "exclude")
            _make_stub(common / _STUB)
            if _pointed_at(marker) != common / _STUB:
                write_atomic(marker, os.fsencode(f"gitdir: {os.path.relpath(common / _STUB, home)}\n"))
        elif not marker.is_symlink() or real_path(marker) != real_path(own or top / ".git"):
            marker.unlink(missing_ok=True)
            marker.symlink_to(os.path.relpath(own or top / ".git", home), target_is_directory=True)
            native.give_to_folders_owner(marker, home)


def _git_folder(top: Path) -> Path | None:
    marker = top / ".git"
    folder = _pointed_at(marker) or marker
    return real_path(folder) if os.path.exists(folder / "HEAD") else None


def _is_included_again(home: Path, top: Path) -> bool:
    """By a line such as `!*/`, which outranks the repository's list of exclusions."""
    folders = [folder for folder in home.parents if folder.is_relative_to(top)]
    lines = (line.strip() for folder in folders for line in _text(folder / ".gitignore").splitlines())
    return any(line[:1] == "!" and fnmatchcase(home.name, line[1:].rstrip("/").rpartition("/")[2]) for line in lines)


def _exclude(pattern: str, file: Path) -> None:
    if pattern not in _text(file).splitlines():
        if not file.exists():
            write_atomic(file, b"")
        with file.open("ab") as exclusions:
            exclusions.write(f"\n{pattern}\n".encode())


def _make_stub(stub: Path) -> None:
    if not (stub / "HEAD").exists():
        make_folder(stub / "objects")
        make_folder(stub / "refs")
        write_atomic(stub / "HEAD", b"ref: refs/heads/none\n")


def _pointed_at(file: Path) -> Path | None:
    """The path in one of git's one-line files."""
    path = _text(file).removeprefix("gitdir: ").rstrip("\r\n")
    return real_path(file.parent / path) if path and "\0" not in path else None


def _text(file: Path) -> str:
    with suppress(OSError, ValueError):
        return os.fsdecode(read_regular(file, _MOST_BYTES))
    return ""
