"""What differs between snapshots. A file that git called unchanged is looked up in the snapshot's HEAD."""

import os
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, starmap
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.snapshots.snapshot import (
    GITLINK,
    File,
    Repository,
    Snapshot,
    folders_above,
    looks_like_a_secret,
    read_file,
)
from marvin_watch.snapshots.store import Step, Store
from marvin_watch.system.git import Git, revisions

HEAD, ON_BRANCH = "HEAD", "on "
_PATHS_NAMED = 200  # Past this, listing a whole commit is quicker than naming paths, and fits any command line.
# How a reflog's entry begins if the branch moved where it was checked out.
_MOVES_OF_HEAD = ("commit", "merge", "pull", "rebase", "reset", "cherry-pick", "revert", "am:")


class Version(NamedTuple):
    """Of one file."""

    entry: str  # "mode id", as git sees it.
    file: File | None  # As it was on disk, if the snapshot read it.
    repository: str


class Ref(NamedTuple):
    repository: str
    name: str  # A branch, or HEAD, whose value is a commit or "on BRANCH".


@dataclass
class Changes:
    """Each with what it was before, and after. None is for what was not there."""

    files: dict[str, tuple[Version | None, Version | None]] = field(default_factory=dict)
    refs: dict[Ref, tuple[str | None, str | None]] = field(default_factory=dict)
    index: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # Before, by repository and name.
    unknown: set[str] = field(default_factory=set)  # They changed, and one of the snapshots does not hold them.
    interrupted: set[str] = field(default_factory=set)  # Someone else changed them between two of the steps.
    # What git ignored is no part of the work, so these are kept apart: files that were deleted, and changed secrets.
    ignored: dict[str, tuple[Version | None, Version | None]] = field(default_factory=dict)

    def then(self, later: "Changes") -> "Changes":
        """As one change."""
        files, refs, interrupted = dict(self.files), dict(self.refs), self.interrupted | later.interrupted
        for path, (before, after) in later.files.items():
            first, last = files.get(path, (before, before))
            if not (is_same(before, last) or is_same(before, first)):
                interrupted.add(path)
            files[path] = (first, after)
        for ref, (old, new) in later.refs.items():
            oldest, latest = refs.get(ref, (old, old))
            if old not in (oldest, latest):
                interrupted.add(ref_in_words(ref))
            refs[ref] = (oldest, new)
        return Changes(
            {path: pair for path, pair in files.items() if not is_same(*pair)},
            {ref: pair for ref, pair in refs.items() if pair[0] != pair[1]},
            later.index | self.index,
            self.unknown | later.unknown,
            interrupted,
            self.ignored | {path: (self.ignored.get(path, pair)[0], pair[1]) for path, pair in later.ignored.items()},
        )


def is_same(one: Version | None, other: Version | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.file == other.file if one.file and other.file else one.entry == other.entry


def refs_of(snapshot: Snapshot) -> dict[Ref, str | None]:
    refs: dict[Ref, str | None] = {}
    for folder, repository in snapshot.repositories.items():
        refs[Ref(folder, HEAD)] = ON_BRANCH + repository.branch if repository.branch else repository.head
        refs |= {Ref(folder, name): id for name, id in repository.branches.items()}
    return refs


def ref_in_words(ref: Ref) -> str:
    name = HEAD if ref.name == HEAD else f"the branch {ref.name}"
    return f"{name} in {ref.repository}" if ref.repository else name


@contextmanager
def reading(store: Store, steps: Sequence[Step], seconds: float) -> Iterator[tuple["Reader", Changes]]:
    """For steps in one tree, with all that they changed. One that has not ended counts up to now."""
    pairs = [(step.before, step.after or step.look()) for step in steps]
    # Beside the store, since the scratch files may hold what it holds.
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=store.file.parent, ignore_cleanup_errors=True) as scratch:
        reader = Reader(store, steps[0].top, [*chain(*pairs)], Path(scratch), time.monotonic() + seconds)
        yield reader, reduce(Changes.then, starmap(reader.changes, pairs))


class Reader:
    """For some snapshots of one tree. It changes nothing there, even to read what git has forgotten."""

    def __init__(self, store: Store, top: Path, snapshots: Sequence[Snapshot], scratch: Path, deadline: float) -> None:
        self.store, self.top, self.snapshots, self.deadline = store, top, snapshots, deadline
        self._scratch = scratch
        self._gits: dict[str, Git] = {}
        self._lost: dict[str, bool] = {}
        self._entries: dict[tuple[str, str], dict[str, str | None]] = {}  # By repository and commit.

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def git(self, folder: str) -> Git:
        """It knows every commit of the snapshots, unless the repository `is_lost`."""
        if folder not in self._gits:
            states, git = self.states_of(folder), Git.careful(self.top / folder, self.deadline)
            if not os.path.lexists(git.folder / ".git"):
                git = self._stand_in(git, states[0])
            if packs := self.missing_packs(git, states):
                # Into a scratch folder, from which git goes on to the repository's own objects.
                own, objects = git.text("rev-parse", "--git-path", "objects").removesuffix("\n"), self.new_folder()
                for name in ("info", "pack"):
                    (objects / name).mkdir()
                (objects / "info/alternates").write_bytes(os.fsencode(git.folder / own))
                git = git.with_variables(GIT_OBJECT_DIRECTORY=str(objects))
                self.unpack(git, packs)
            self._gits[folder] = git
        return self._gits[folder]

    def _stand_in(self, git: Git, state: Repository) -> Git:
        """A scratch repository that borrows whatever objects the real one still has."""
        scratch = git._replace(folder=self.new_folder())
        scratch.output("init", "--quiet", "--template=", f"--object-format={state.hash}")
        objects = os.path.abspath(git.folder / state.git_folder / "objects")
        (scratch.folder / ".git/objects/info/alternates").write_bytes(os.fsencode(objects))
        if shallow := state.own_files.get("shallow"):
            (scratch.folder / ".git/shallow").write_bytes(self.blob(shallow))
        return scratch

    def is_lost(self, folder: str) -> bool:
        """It was deleted, and only its remote has the rest of its history."""
        if folder not in self._lost:
            git, commits = self.git(folder), [each.head for each in self.states_of(folder) if each.head]
            is_there = git.folder == self.top / folder or not commits
            self._lost[folder] = not is_there and git.run("rev-list", "--quiet", "--objects", *commits).code != 0
        return self._lost[folder]

    def states_of(self, folder: str) -> list[Repository]:
        return [each.repositories[folder] for each in self.snapshots if folder in each.repositories]

    def missing_packs(self, git: Git, states: Sequence[Repository]) -> set[str]:
        wanted = revisions(id for state in states for id in state.objects)
        answers = git.text("cat-file", "--batch-check", given=wanted).splitlines()
        missing = {answer.split()[0] for answer in answers if answer.endswith(" missing")}
        return {pack for state in states if state.objects & missing for pack in state.packs}

    def unpack(self, git: Git, packs: set[str]) -> None:
        for pack in packs:
            git.output("index-pack", "--stdin", given=self.blob(pack))

    def blob(self, id: str) -> bytes:
        if (content := self.store.blob(id)) is None:
            raise MarvinError(f"{self.store.file} has lost a part of this snapshot.", "Restore it from a backup.")
        return content

    def changes(self, before: Snapshot, after: Snapshot) -> Changes:
        changes = Changes()
        paths = {*before.files, *after.files, *before.left_out, *after.left_out}
        lost = set(filter(self.is_lost, before.repositories))
        for folder, old in before.repositories.items():
            if folder in lost:
                changes.unknown.add(f"{folder}.git")
                continue
            new = after.repositories.get(folder, Repository(old.hash))
            names = {*old.staged, *new.staged, *self.committed(folder, old.head, new.head)}
            paths |= {folder + name for name in names}
            names |= {path.removeprefix(folder) for path in paths if repository_of(before, path) == folder}
            old_index, new_index = self.index(folder, old, names), self.index(folder, new, names)
            changes.index |= {(folder, name): old_index[name] for name in names if old_index[name] != new_index[name]}
        # What is in a repository that the run made or cloned is not ours to delete.
        made = after.repositories.keys() - before.repositories.keys() - {""}
        olds, news = self.versions(before, paths), self.versions(after, paths)
        for path in paths:
            if path in olds and path in news:
                is_in_new_repository = olds[path] is None and not made.isdisjoint(folders_above(path))
                if is_same(olds[path], news[path]) or is_in_new_repository:
                    continue
                if path not in before.ignored or path in before.uncommitted:
                    changes.files[path] = (olds[path], news[path])
                elif news[path] is None or looks_like_a_secret(path):
                    changes.ignored[path] = (olds[path], news[path])
            elif not path.endswith(".git") and before.left_out.get(path) != after.left_out.get(path):
                changes.unknown.add(path)
        changes.unknown |= made
        old_refs, new_refs = refs_of(before), refs_of(after)
        known = before.repositories.keys() - lost
        for ref in old_refs.keys() | new_refs.keys():
            was, now = old_refs.get(ref), new_refs.get(ref)
            if was != now and ref.repository in known and not self.moved_elsewhere(ref, now):
                changes.refs[ref] = (was, now)
        return changes

    def moved_elsewhere(self, ref: Ref, commit: str | None) -> bool:
        """Whether another worktree took the branch to that commit. It may have left the branch since, or be gone."""
        if any(ref.name in each.elsewhere for each in self.states_of(ref.repository)):
            return True
        if ref.name == HEAD or not commit:
            return False
        moves = (move for id, move in self.reflog(ref.repository, f"refs/heads/{ref.name}") if id == commit)
        return next(moves, "").startswith(_MOVES_OF_HEAD) and not self.was_head(ref.repository, commit)

    def was_head(self, folder: str, commit: str) -> bool:
        """In this worktree."""
        heads = [each.head for each in self.states_of(folder)]
        return commit in heads or commit in dict(self.reflog(folder, HEAD))

    def reflog(self, folder: str, ref: str) -> list[tuple[str, str]]:
        """Each commit with how the ref came to it, the newest first. Empty for a ref that is gone."""
        log = self.git(folder).run("log", "-z", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", ref, "--")
        return [row.partition(" ")[::2] for row in os.fsdecode(log.output).split("\0")[:-1]]

    def committed(self, folder: str, old: str | None, new: str | None) -> list[str]:
        """The names that differ between two commits."""
        if old == new:
            return []
        if old and new:
            words = ("diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", old, new)
        else:
            words = ("ls-tree", "-r", "-z", "--name-only", "--full-tree", old or new or "", "--", ".")
        return self.git(folder).text(*words).split("\0")[:-1]

    def index(self, folder: str, repository: Repository, names: set[str]) -> dict[str, list[str]]:
        entries = self.entries(folder, repository.head, names)
        return {name: repository.staged.get(name, [f"{entries[name]} 0"] if entries[name] else []) for name in names}

    def entries(self, folder: str, commit: str | None, names: set[str]) -> Mapping[str, str | None]:
        """Each name's "mode id" in that commit."""
        known = self._entries.setdefault((folder, commit or ""), {})
        wanted = names - known.keys()
        known |= dict.fromkeys(wanted)
        if commit and wanted:
            named = wanted if len(wanted) <= _PATHS_NAMED else ()
            listing = self.git(folder).text("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", *named)
            for row in listing.split("\0")[:-1]:
                facts, name = row.split("\t", 1)
                mode, _, id = facts.split()
                known[name] = f"{mode} {id}"
        return known

    def versions(self, snapshot: Snapshot, paths: set[str]) -> dict[str, Version | None]:
        """Without the paths of which the snapshot knows nothing."""
        versions: dict[str, Version | None] = {}
        unseen = snapshot.ignored | snapshot.left_out.keys()
        for folder, names in _by_repository(snapshot, paths).items():
            repository = snapshot.repositories.get(folder)
            if repository and self.is_lost(folder):
                repository, names = None, {name for name in names if folder + name in snapshot.files}
            entries = self.entries(folder, repository.head if repository else None, names)
            for name in names:
                path, entry = folder + name, entries[name]
                if entry and entry.startswith(GITLINK):
                    entry = None
                if path in snapshot.left_out or path.startswith(tuple(snapshot.without)):
                    continue
                if file := snapshot.files.get(path):
                    if not entry or path in snapshot.uncommitted:
                        entry = f"{git_mode(file.mode)} {file.id}"
                    versions[path] = Version(entry, file, folder)
                elif path in snapshot.files:
                    versions[path] = None
                elif entry:
                    versions[path] = Version(entry, None, folder)
                elif unseen.isdisjoint((path, *folders_above(path))):
                    versions[path] = None
        return versions

    def contents(self, versions: Mapping[str, Version], *, filters: bool = False) -> Iterator[tuple[str, int, bytes]]:
        """Each path, with its mode and bytes. What git holds comes as git would check it out."""
        in_git: dict[str, dict[str, str]] = {}
        for path, version in versions.items():
            if not version.file:
                in_git.setdefault(version.repository, {})[path.removeprefix(version.repository)] = version.entry
        # All of that first, so that a failure comes before anything is yielded.
        folders = {folder: self._check_out(folder, entries, filters) for folder, entries in in_git.items()}
        for path, version in versions.items():
            if version.file:
                content = self.store.blob(version.file.id)
                if content is None:  # Of a run that is still at work.
                    content = read_file(self.top / path, version.file.mode)
                yield path, version.file.mode, content
            else:
                copy = folders[version.repository] / path.removeprefix(version.repository)
                mode = copy.lstat().st_mode
                yield path, mode, read_file(copy, mode) if stat.S_ISLNK(mode) else copy.read_bytes()

    def _check_out(self, folder: str, entries: dict[str, str], filters: bool) -> Path:
        git = self.git(folder) if filters else self.git(folder).without_filters()
        git = git.with_variables(GIT_INDEX_FILE=str(self.new_folder() / "index"))
        git = git.with_config([("core.splitIndex", "false"), ("core.sparseCheckout", "false")])
        rows = "".join(f"{entry} 0\t{name}\0" for name, entry in entries.items())
        git.output("update-index", "-z", "--index-info", given=os.fsencode(rows))
        copies = self.new_folder()
        git.output("checkout-index", "--all", f"--prefix={copies.as_posix()}/")
        return copies


def repository_of(snapshot: Snapshot, path: str) -> str:
    return next((folder for folder in folders_above(path) if folder in snapshot.repositories), "")


def _by_repository(snapshot: Snapshot, paths: set[str]) -> dict[str, set[str]]:
    names: dict[str, set[str]] = {}
    for path in paths:
        folder = repository_of(snapshot, path)
        names.setdefault(folder, set()).add(path.removeprefix(folder))
    return names


def git_mode(mode: int) -> str:
    if stat.S_ISLNK(mode):
        return "120000"
    return "100755" if mode & stat.S_IXUSR else "100644"


def imported_file(path: str, mode: int, content: bytes) -> bytes:
    """As a part of a commit for `git fast-import`, which takes the bytes as they are."""
    return f"M {git_mode(mode)} inline {quoted(path)}\ndata {len(content)}\n".encode() + content + b"\n"


def quoted(path: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'
