"""A working tree as a git bundle, for another machine: its unpushed commits, and one more with what is uncommitted.

It is packed in a scratch repository that borrows the objects, so the user's gains neither a ref nor an object.
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.secrets import holds_key
from marvin_watch.snapshots.changes import imported_file, quoted, repository_of
from marvin_watch.snapshots.snapshot import SECONDS_TO_TAKE, Snapshot, looks_like_a_secret, read_file, take
from marvin_watch.snapshots.work import holding_keys, listed
from marvin_watch.system.git import Git, GitFailed, revisions

LARGEST_BUNDLE = 50 * 10**6
REF = "work"
_ROOM_FOR_FILES = LARGEST_BUNDLE // 2
_ENCRYPTING_FILTERS = re.compile("crypt|sops|secret")
_TO_FETCH = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_TERMINAL_PROMPT": "0"}


class Packed(NamedTuple):
    content: bytes
    branch: str  # Empty if HEAD is detached.
    changes: int  # Uncommitted files that are in it.
    left: list[str]  # Those that are not.


def look(top: Path, without: Sequence[str]) -> Snapshot:
    """Two looks at a tree that has not changed are equal. Raises MarvinError."""
    snapshot = take(top, without, room=_ROOM_FOR_FILES)
    snapshot.at, snapshot.ignored = 0, set()
    return snapshot


def pack(top: Path, snapshot: Snapshot) -> Packed:
    """Raises MarvinError with the reason why nothing can travel."""
    repository = snapshot.repositories.get("")
    if not repository or not repository.head:
        raise MarvinError("the repository has no commit yet")
    own = Git.careful(top, time.monotonic() + 2 * SECONDS_TO_TAKE)
    pushed = set(repository.remotes.values())
    _check_commits(own, revisions([repository.head], pushed))
    changes = dict(_changes(own, snapshot))
    with tempfile.TemporaryDirectory() as scratch:
        git, git_folder = Git.careful(Path(scratch), own.deadline), (top / repository.git_folder).resolve()
        git.output("init", "--quiet", "--bare", "--template=", f"--object-format={repository.hash}")
        git = git.with_variables(GIT_DIR=scratch)
        Path(scratch, "objects/info/alternates").write_bytes(os.fsencode(git_folder / "objects") + b"\n")
        with suppress(FileNotFoundError):
            shutil.copyfile(git_folder / "shallow", Path(scratch, "shallow"))
        git.output("fast-import", "--quiet", given=_commit(repository.head, changes))
        content = git.output("bundle", "create", "--quiet", "-", REF, "--stdin", given=revisions([], pushed))
    if len(content) > LARGEST_BUNDLE:
        raise MarvinError(f"it is larger than {LARGEST_BUNDLE // 10**6} MB")
    return Packed(content, repository.branch or "", len(changes), sorted(snapshot.uncommitted - changes.keys()))


def unpack(top: Path, content: bytes, branch: str, sender: str) -> tuple[Path, str]:
    """Into a new worktree beside `top`. Returns that and its branch. Raises MarvinError or OSError."""
    git = Git.careful(top, time.monotonic() + 2 * SECONDS_TO_TAKE).without_filters()
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "work.bundle")).write_bytes(content)
        if git.run("bundle", "verify", "--quiet", str(file)).code:
            _fetch(git)
            if git.run("bundle", "verify", "--quiet", str(file)).code:
                raise MarvinError("it builds on commits that this repository lacks, and `git fetch` did not bring them")
        tip = git.text("bundle", "unbundle", str(file)).partition(" ")[0]
    beside = (top.parent / name for name in _numbered(f"{top.name}-from-{sender}"))
    folder = next(path for path in beside if not os.path.lexists(path))
    branch = _free_branch(git, branch, f"{tip}^", sender)
    git.output("worktree", "add", "--quiet", "-B", branch, "--", str(folder), f"{tip}^")
    git = git._replace(folder=folder)
    git.output("read-tree", "--reset", "-u", tip)
    git.output("reset", "--quiet")
    return folder, branch


def _check_commits(git: Git, unpushed: bytes) -> None:
    """A commit cannot travel without one of its files."""
    if int(git.text("rev-list", "--objects", "--disk-usage", "--stdin", given=unpushed)) > LARGEST_BUNDLE:
        raise MarvinError(f"its unpushed commits are larger than {LARGEST_BUNDLE // 10**6} MB")
    objects = git.output("rev-list", "--objects", "--stdin", given=unpushed)
    rows = git.text("cat-file", "--batch-check=%(objecttype) %(objectname) %(rest)", given=objects)
    paths = dict(re.findall(r"(?m)^blob (\w+) (.*)$", rows))
    keys = holding_keys(git, set(paths))
    if secrets := {path for id, path in paths.items() if id in keys or looks_like_a_secret(path)}:
        raise MarvinError(f"an unpushed commit holds what looks like a secret: {listed(secrets)}")


def _changes(git: Git, snapshot: Snapshot) -> Iterator[tuple[str, tuple[int, bytes] | None]]:
    """Each uncommitted file that may travel, with its mode and content. None for one that is deleted."""
    paths = sorted(path for path in snapshot.uncommitted & snapshot.files.keys() if not repository_of(snapshot, path))
    filters = git.text("check-attr", "-z", "--stdin", "filter", given=os.fsencode("\0".join(paths))).split("\0")[2::3]
    for path, filter_name in zip(paths, filters, strict=True):
        file = snapshot.files[path]
        if file is None:
            yield path, None
        elif not looks_like_a_secret(path) and not _ENCRYPTING_FILTERS.search(filter_name):
            with suppress(OSError, ValueError):  # It has just gone, which the next look shows.
                content = read_file(git.folder / path, file.mode)
                if not holds_key(content.decode(errors="replace")):
                    yield path, (file.mode, content)


def _commit(parent: str, changes: dict[str, tuple[int, bytes] | None]) -> bytes:
    """For `git fast-import`."""
    message = "What was uncommitted\n"
    committer = f"committer marvin-watch <marvin-watch@localhost> {int(time.time())} +0000"
    parts = [f"commit refs/heads/{REF}\n{committer}\ndata {len(message)}\n{message}from {parent}\n".encode()]
    parts += [f"D {quoted(path)}\n".encode() for path, change in changes.items() if change is None]
    parts += [imported_file(path, *change) for path, change in changes.items() if change]
    return b"".join(parts)


def _fetch(git: Git) -> None:
    """A standby's clone is usually behind. This is the only step that reaches a remote."""
    git = git.with_variables(**_TO_FETCH)._replace(deadline=time.monotonic() + SECONDS_TO_TAKE)
    with suppress(GitFailed):
        git.output("fetch", "--all", "--quiet", "--no-recurse-submodules", "--no-auto-gc")


def _free_branch(git: Git, wanted: str, head: str, sender: str) -> str:
    """The branch of that name, unless it is checked out here or has commits of its own."""
    if not wanted or wanted.startswith("-") or git.run("check-ref-format", f"refs/heads/{wanted}").code:
        wanted = REF
    rows = git.text("for-each-ref", "--format=%(refname:lstrip=2)%00%(worktreepath)%00", "refs/heads").split("\0\n")
    checked_out = dict(row.split("\0") for row in rows if row)
    if wanted not in checked_out:
        return wanted
    if not checked_out[wanted] and not git.run("merge-base", "--is-ancestor", f"refs/heads/{wanted}", head).code:
        return wanted
    return next(name for name in _numbered(f"{wanted}-from-{sender}") if name not in checked_out)


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))
