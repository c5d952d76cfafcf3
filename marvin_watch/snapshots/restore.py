"""Putting back what some steps changed, and nothing else.

Each write is atomic, and a path or a branch that is back already is no conflict. So a restore that was cut short is
finished by doing it again.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import one_line
from marvin_watch.snapshots.changes import (
    HEAD,
    ON_BRANCH,
    Changes,
    Reader,
    Ref,
    Version,
    git_mode,
    is_same,
    reading,
    ref_in_words,
    refs_of,
    repository_of,
)
from marvin_watch.snapshots.snapshot import INTENT_TO_ADD, Repository, Snapshot, folders_above, read_file
from marvin_watch.snapshots.store import Step, Store
from marvin_watch.snapshots.work import listed
from marvin_watch.system.files import replace_file
from marvin_watch.system.git import Git

KEPT_REFS = "refs/marvin-watch"
_SECONDS_TO_RESTORE = 600
_DRAFT = ".marvin-watch-undo.tmp"


@dataclass
class Restore:
    """What is to be done to the tree as it is `now`."""

    reader: Reader
    first: Snapshot
    now: Snapshot
    paths: set[str]  # All that the steps changed, whether or not it is back already.
    files: dict[str, Version | None] = field(default_factory=dict)  # None is for a file to delete.
    refs: dict[Ref, str | None] = field(default_factory=dict)
    index: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    stashes: list[tuple[str, str, str]] = field(default_factory=list)  # The repository, the commit and its message.
    to_quit: dict[str, str] = field(default_factory=dict)  # The operation that a step left open, by repository.
    conflicts: set[str] = field(default_factory=set)
    remarks: list[str] = field(default_factory=list)

    @property
    def repositories(self) -> list[str]:
        """The outer ones first."""
        return [folder for folder in sorted(self.first.repositories) if not self.reader.is_lost(folder)]


@contextmanager
def planned(store: Store, steps: Sequence[Step]) -> Iterator[Restore]:
    """For steps in one tree. It changes nothing."""
    with reading(store, steps, _SECONDS_TO_RESTORE) as (reader, changes):
        first, last = reader.snapshots[0], reader.snapshots[-1]
        paths = {*changes.files, *changes.ignored}
        restore = Restore(reader, first, steps[0].look(paths), paths)
        restore.conflicts |= changes.interrupted
        _plan_files(restore, changes)
        _plan_refs(restore, changes)
        for folder in restore.repositories:
            _plan_repository(restore, changes, folder, last)
        if changes.unknown:
            restore.remarks.append(f"No snapshot holds these, so they stay as they are: {listed(changes.unknown)}.")
        yield restore


def _plan_files(restore: Restore, changes: Changes) -> None:
    reader, doubtful = restore.reader, {}
    now = reader.versions(restore.now, restore.paths)
    for path, (before, after) in changes.files.items():
        if path not in now:  # It has become too large or unreadable, so it could not be had back.
            restore.conflicts.add(path)
        elif is_same(now[path], before):
            continue
        elif is_same(now[path], after):
            restore.files[path] = before
        elif before and now[path]:
            doubtful[path] = before
        else:
            restore.conflicts.add(path)
    # Line ends or a filter can make a file that is back differ from git's copy of it.
    for path, mode, content in reader.contents(doubtful, filters=True):
        file = restore.now.files.get(path)
        if not file or git_mode(file.mode) != git_mode(mode) or read_file(reader.top / path, mode) != content:
            restore.conflicts.add(path)
    for path, (before, after) in changes.ignored.items():
        # One that has been made anew since is as good, or better.
        is_as_left = path in now and is_same(now[path], after) and not any(_in_the_way(reader.top, path))
        if is_as_left and not is_same(before, after) and path not in changes.files:
            restore.files[path] = before
    deleted = {path for path, version in restore.files.items() if version is None}
    for path in restore.files.keys() - deleted:
        restore.conflicts |= set(_in_the_way(reader.top, path)) - deleted


def _in_the_way(top: Path, path: str) -> Iterator[str]:
    """A file or link where a folder of the path has to be, or the files in a folder that stands in its place."""
    for folder in reversed([each.rstrip("/") for each in folders_above(path) if each]):
        if os.path.islink(top / folder) or os.path.isfile(top / folder):
            yield folder
            return
    if not os.path.islink(top / path):
        for parent, folders, files in os.walk(top / path):
            links = [name for name in folders if os.path.islink(Path(parent, name))]
            yield from (Path(parent, name).relative_to(top).as_posix() for name in (*files, *links))


def _plan_refs(restore: Restore, changes: Changes) -> None:
    now = refs_of(restore.now)
    for ref, (before, after) in changes.refs.items():
        repository = restore.now.repositories.get(ref.repository)
        if repository and ref.name in repository.elsewhere:
            restore.remarks.append(f"Another worktree has {one_line(ref_in_words(ref))}, so it stays as it is.")
        elif now.get(ref) == before:
            continue
        elif now.get(ref) == after or (after is None and ref.name == HEAD):
            restore.refs[ref] = before
        else:
            restore.conflicts.add(ref_in_words(ref))


def _plan_repository(restore: Restore, changes: Changes, folder: str, last: Snapshot) -> None:
    reader, first = restore.reader, restore.first.repositories[folder]
    ended, now = (each.repositories.get(folder, Repository(first.hash)) for each in (last, restore.now))
    where = f" in {one_line(folder)}" if folder else ""
    names = {path.removeprefix(folder) for path in changes.files if repository_of(restore.first, path) == folder}
    index = reader.index(folder, first, names)
    index |= {name: entries for (each, name), entries in changes.index.items() if each == folder}
    current = reader.index(folder, now, set(index))
    restore.index |= {(folder, name): entries for name, entries in index.items() if entries != current[name]}
    if now.head and now.head not in first.commits | ended.commits:
        committed = index.keys() & reader.committed(folder, ended.head, now.head)
        restore.conflicts |= {folder + name for name in committed}
    dropped = [id for id in first.stashes if id not in ended.stashes and id not in now.stashes]
    restore.stashes += [(folder, id, first.stashes[id]) for id in reversed(dropped)]
    if now.operation and now.operation != ended.operation:
        restore.conflicts.add(f"the {now.operation} that is open{where}")
    elif now.operation and now.operation != first.operation:
        restore.to_quit[folder] = now.operation
    if first.operation and first.operation != now.operation:
        restore.remarks.append(
            f"The {first.operation} that was open{where} is not opened again, but its files are back."
        )
    if ended.remotes != first.remotes:
        restore.remarks.append(f"What was fetched or pushed{where} is not taken back.")


def refuse_if_locked(restore: Restore) -> None:
    """Before anything is written, as a killed run often leaves this behind. It may also be a living git's."""
    for folder in restore.now.repositories.keys() & restore.first.repositories.keys():
        git = Git.careful(restore.reader.top / folder, restore.reader.deadline)
        lock = git.folder / git.text("rev-parse", "--git-path", "index.lock").removesuffix("\n")
        if lock.exists():
            raise MarvinError(f"{lock} exists, so nothing was changed.", "If no git is running, delete that file.")


def carry_out(restore: Restore, name: str) -> None:
    """Every commit that leaves a branch stays reachable, under `name` in KEPT_REFS."""
    top = restore.reader.top
    gits = {folder: _whole_again(restore, folder) for folder in restore.repositories}
    now = refs_of(restore.now)
    for ref in restore.refs:
        if (commit := now.get(ref)) and not commit.startswith(ON_BRANCH):
            gits[ref.repository].output("update-ref", f"{KEPT_REFS}/{name}/{ref.name}", commit)
    wanted = {path: version for path, version in restore.files.items() if version}
    for path in restore.files.keys() - wanted.keys():
        _delete(top, path)
    # These go back first, since their line ends and filters decide what git gives back, even for themselves.
    attributes = {path: version for path, version in wanted.items() if path.endswith(".gitattributes")}
    for versions in (attributes, wanted):
        for path, mode, content in restore.reader.contents(versions, filters=True):
            _write(top / path, _mode_for(wanted[path], mode, restore.now, path), content)
    for folder, operation in restore.to_quit.items():
        _quit(gits[folder], operation)
    # Deletions first, since the branch a/b is in the way of the branch a.
    for ref, value in sorted(restore.refs.items(), key=lambda item: item[1] is not None):
        _set_ref(gits[ref.repository], ref.name, value)
    for folder, git in gits.items():
        _set_index(git, {name: entries for (each, name), entries in restore.index.items() if each == folder})
    for folder, commit, message in restore.stashes:
        gits[folder].output("stash", "store", "--quiet", f"--message={message}", commit)


def _whole_again(restore: Restore, folder: str) -> Git:
    """The repository, made anew if it was deleted, and with the commits that git has forgotten."""
    reader, first = restore.reader, restore.first.repositories[folder]
    git, marker = Git.careful(reader.top / folder, reader.deadline), reader.top / folder / ".git"
    if not os.path.lexists(marker):
        own = {name: reader.blob(id) for name, id in first.own_files.items()}
        pointer = own.pop(".git", b"")
        git.folder.mkdir(parents=True, exist_ok=True)
        if pointer and (git.folder / os.fsdecode(pointer.removeprefix(b"gitdir: ").strip())).is_dir():
            _write(marker, 0o644, pointer)
        else:
            git.output("init", "--quiet", f"--object-format={first.hash}")
            for name, content in ({} if pointer else own).items():
                _write(marker / name, 0o644, content)
    reader.unpack(git, reader.missing_packs(git, [first]))
    return git


def _mode_for(version: Version, mode: int, now: Snapshot, path: str) -> int:
    """Git keeps only whether a file may be run, so a file that it gives back keeps its other permissions."""
    present = now.files.get(path)
    return present.mode if not version.file and present and git_mode(present.mode) == git_mode(mode) else mode


def _write(file: Path, mode: int, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(_DRAFT)
    draft.unlink(missing_ok=True)
    try:
        if stat.S_ISLNK(mode):
            draft.symlink_to(os.fsdecode(content))
        else:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as written:
                written.write(content)
            draft.chmod(stat.S_IMODE(mode))
        if not file.is_symlink():
            for empty, _, _ in os.walk(file, topdown=False):
                os.rmdir(empty)
        replace_file(draft, file)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(file)) from None


def _delete(top: Path, path: str) -> None:
    (top / path).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in filter(None, folders_above(path)):
            (top / folder).rmdir()


def _quit(git: Git, operation: str) -> None:
    """Forget it, and leave the files and the branches to us."""
    if operation == "bisect":
        git.output("bisect", "reset", HEAD)
    elif git.run(operation, "--quit").code:
        git.output("am", "--quit")  # It keeps its state where a rebase does.


def _set_ref(git: Git, name: str, value: str | None) -> None:
    ref = name if name == HEAD else f"refs/heads/{name}"
    if value is None:
        git.output("update-ref", "-d", ref)
    elif value.startswith(ON_BRANCH):
        git.output("symbolic-ref", "-m", "marvin-watch undo", ref, f"refs/heads/{value.removeprefix(ON_BRANCH)}")
    else:
        git.output("update-ref", "--no-deref", "-m", "marvin-watch undo", ref, value)


def _set_index(git: Git, index: dict[str, list[str]]) -> None:
    if not index:
        return
    intended = [name for name, entries in index.items() if entries == [INTENT_TO_ADD]]
    nothing = "0" * len(git.text("hash-object", "--stdin").strip())
    rows = [f"0 {nothing}\t{name}\0" for name in index]
    rows += [f"{entry}\t{name}\0" for name, entries in index.items() for entry in entries if entry != INTENT_TO_ADD]
    git.output("update-index", "-z", "--index-info", given=os.fsencode("".join(rows)))
    if intended:
        adding = ("add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
        git.output("--literal-pathspecs", *adding, given=os.fsencode("\0".join(intended)))
    git.run("update-index", "-q", "--refresh")
