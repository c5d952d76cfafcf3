"""A project's linked worktrees. Each has a lease of its own, unless the project is shared, and needs no `init`.

A worktree goes by the main checkout's config, keys and watcher. What a command must write from inside a sandbox lies in
the worktree's own `.marvin-watch/`, and the rest of its term in the project's state folder.
"""

import os
from binascii import crc32
from contextlib import suppress
from pathlib import Path

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import DAY
from marvin_watch.project.home import HOME, MAIN, Found, Home, load, save
from marvin_watch.project.repository import Linked, linked_at, linked_to, main_checkout, top_of
from marvin_watch.system.files import entries, make_folder, remove_file, write_atomic

_KEPT_AFTER_REMOVAL = 30 * DAY  # As long as a snapshot, which may be the only copy of what was in it.
_SESSIONS_KEPT = 200


class Worktree(Home):
    def __init__(self, main: Home, root: Path, linked: Linked) -> None:
        super().__init__(root / HOME, worktree=linked.id)
        self._main, self._linked = main, linked

    @property
    def main(self) -> Home:
        return self._main

    @property
    def top(self) -> Path:
        return self._linked.top

    @property
    def is_there(self) -> bool:
        return linked_at(self._linked.top) == self._linked and self.root.is_dir()

    @property
    def is_in_use(self) -> bool:
        return self.exists() or self.term_inbox.is_dir()

    def create(self) -> None:
        if not self.gitignore.exists():
            make_folder(self.folder, 0o700, parents=False)
            write_atomic(self.gitignore, b"*\n")
            self._restore()
        make_folder(self.inbox, parents=False)
        make_folder(self.channel, parents=False)
        if self.owner and not self.term_inbox.is_dir():
            with suppress(OSError):  # In a sandbox. The watcher then finds it by itself, a little later.
                make_folder(self.term_inbox)
                self.new_worktree.touch()

    def mend(self) -> None:
        self.create()

    def _found(self) -> Found:
        return self._main._found()


def counterpart(root: Path, folder: Path) -> Path | None:
    """The project's folder, as it is in the working tree that `folder` is in. None in a tree of another repository."""
    top, own = top_of(folder), top_of(root)
    if not top or not own or (main_checkout(top) or top) != (main_checkout(own) or own):
        return None
    there = top / root.relative_to(own)
    return there if there.is_dir() else None


def worktrees_in_use(main: Home) -> list[Worktree]:
    """Those in which a hook or a command of ours has run. One with a set-up of its own is another project."""
    top = top_of(main.root)
    if not top or not main.owner:
        return []
    found = (Worktree(main, linked.top / main.root.relative_to(top), linked) for linked in linked_to(top))
    return [each for each in found if each.root.is_dir() and each.is_in_use and not Home(each.folder).link.exists()]


def delete_forgotten(main: Home, now: int) -> None:
    """The state of worktrees that were removed long ago."""
    import shutil

    top = top_of(main.root)
    present = {MAIN, *(linked.id for linked in linked_to(top))} if top else {MAIN}
    for entry in entries(main.worktrees):
        with suppress(OSError):
            if entry.name not in present and now - entry.stat().st_mtime_ns > _KEPT_AFTER_REMOVAL:
                shutil.rmtree(entry.path)


def note_beginning(where: Home, session: str, root: Path) -> None:
    """A session belongs to the worktree in which it began, wherever its working folder wanders."""
    with suppress(OSError):
        if where.owner and beginning_of(where, session) != root:
            save(_session_file(where, session), {"session": session, "root": str(root)})
            if len(files := entries(where.sessions)) > 2 * _SESSIONS_KEPT:
                for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)[:-_SESSIONS_KEPT]:
                    remove_file(Path(file))


def beginning_of(where: Home, session: str) -> Path | None:
    """None too if that worktree is gone."""
    with suppress(MarvinError, OSError):
        noted = load(_session_file(where, session), lambda saved: (saved["session"], Path(saved["root"])), remedy="")
        if noted and noted[0] == session and os.path.isdir(noted[1]):
            return noted[1]
    return None


def _session_file(where: Home, session: str) -> Path:
    return where.sessions / f"{crc32(ascii(session).encode()):08x}.json"
