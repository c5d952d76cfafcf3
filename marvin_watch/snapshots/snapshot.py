"""Taking a snapshot: HEAD, the branches, and the raw bytes of every file that git could not give back.

It only asks git questions, so the index and the stash stay as they are, and nothing that the config names is run.
"""

import hashlib
import os
import re
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.system.files import read_regular
from marvin_watch.system.git import Git, GitFailed, GitHung, open_operation, revisions
from marvin_watch.system.threads import meanwhile

SECONDS_TO_TAKE = 20
LARGEST_FILE, MOST_BYTES, MOST_FILES, LARGEST_HISTORY = 100 * 10**6, 500 * 10**6, 20_000, 200 * 10**6
LARGEST_IGNORED, MOST_IGNORED = 5 * 10**6, 50
INTENT_TO_ADD = "intent to add"
GITLINK = "160000"
_LONGEST_CHAIN = 20  # Of packs that each hold only what is new.
_STATUS = (
    *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=all", "--ignored=matching"),
    "--ignore-submodules=dirty",  # Inside a submodule, git would follow that one's config.
)
# In `ls-files -v --stage`: a submodule, or a file that `git status` has been told not to look at.
_UNUSUAL_ENTRY = re.compile(rb"\0(?!H 1[02])(\S) (\d+) (\w+) \d\t([^\0]*)")
_SECRET_NAMES = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.tfstate"),
    *("credentials", "credentials.json", "secrets.json", "secrets.y*ml", "secrets.toml", "service-account*.json"),
)
_HARMLESS_NAMES = ("*example*", "*sample*", "*template*", "*.dist")

Keep = Callable[[str, bytes], None]  # Stores some bytes under their id.


class File(NamedTuple):
    mode: int  # As `lstat` gives it.
    id: str  # What git would call its raw bytes.


class LeftOut(NamedTuple):
    why: str
    stamp: str = ""  # It changes with the file.


@dataclass
class Repository:
    hash: str
    git_folder: str = ".git"  # From its own top. A submodule's outlives the submodule.
    branch: str | None = None  # None if HEAD is detached.
    head: str | None = None  # None before the first commit.
    operation: str | None = None  # A merge or the like that is not finished.
    branches: dict[str, str] = field(default_factory=dict)
    elsewhere: list[str] = field(default_factory=list)  # Branches that other worktrees have checked out.
    remotes: dict[str, str] = field(default_factory=dict)
    stashes: dict[str, str] = field(default_factory=dict)  # Their messages, the newest first.
    staged: dict[str, list[str]] = field(default_factory=dict)  # Where the index is not HEAD: "mode id stage".
    packs: list[str] = field(default_factory=list)  # They hold what `objects` need, but for what a remote has.
    own_files: dict[str, str] = field(default_factory=dict)  # What it takes to make the repository anew.

    @property
    def commits(self) -> set[str]:
        return set(filter(None, (self.head, *self.branches.values(), *self.stashes)))

    @property
    def objects(self) -> set[str]:
        entries = (entry.split() for each in self.staged.values() for entry in each if entry != INTENT_TO_ADD)
        return self.commits | {id for mode, id, _ in entries if mode != GITLINK}


@dataclass
class Snapshot:
    """Paths are from the top of the outermost working tree."""

    at: int
    without: list[str]  # Folders that are not the user's work.
    repositories: dict[str, Repository] = field(default_factory=dict)  # By folder: "", "vendor/lib/".
    files: dict[str, File | None] = field(default_factory=dict)  # None for what is not there.
    uncommitted: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)  # A folder ends in "/".
    left_out: dict[str, LeftOut] = field(default_factory=dict)
    to_finish: set[str] = field(default_factory=set)  # Uncommitted, and the handoff calls it the work in progress.

    def blobs(self) -> set[str]:
        kept = {file.id for file in self.files.values() if file}
        return kept.union(*([*each.packs, *each.own_files.values()] for each in self.repositories.values()))


class SnapshotFailed(MarvinError):
    def __init__(self, why: str, *, uncommitted: bool) -> None:
        """`uncommitted`: there is such work, or there may be."""
        super().__init__(why)
        self.uncommitted = uncommitted


def take(
    top: Path,
    without: Iterable[str],
    also: Iterable[str] = (),
    keep: Keep | None = None,
    earlier: Snapshot | None = None,
    room: int = MOST_BYTES,
    *,
    ignored_too: bool = False,
) -> Snapshot:
    """Raises SnapshotFailed. `also` are read whatever git says of them. The packs of `earlier` are used again."""
    taker = _Taker(top, Snapshot(time.time_ns(), list(without)), keep, earlier)
    try:
        taker.list_repositories()
        taker.read_files(set(also), room)
        if ignored_too:
            taker.read_ignored_files()
    except (MarvinError, OSError) as error:
        unknown = "" not in taker.snapshot.repositories or isinstance(error, GitHung)
        raise SnapshotFailed(describe(error), uncommitted=unknown or bool(taker.snapshot.uncommitted)) from None
    return taker.snapshot


def blob_id(content: bytes, hash: str) -> str:
    digest = hashlib.new(hash, b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def looks_like_a_secret(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return matches(name, _SECRET_NAMES) and not matches(name, _HARMLESS_NAMES)


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def read_file(path: Path, mode: int) -> bytes:
    """A link's content is where it leads."""
    return os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else read_regular(path, LARGEST_FILE)


def folders_above(path: str) -> Iterator[str]:
    """For "a/b/c": "a/b/", "a/" and ""."""
    while path:
        path = path[: path.rfind("/", 0, -1) + 1]
        yield path


class _Taker:
    def __init__(self, top: Path, snapshot: Snapshot, keep: Keep | None, earlier: Snapshot | None) -> None:
        self.top, self.snapshot, self._keep = top, snapshot, keep
        self._earlier = earlier.repositories if earlier else {}
        self._deadline = time.monotonic() + SECONDS_TO_TAKE
        self._untracked: set[str] = set()
        self._unwatched: dict[str, str] = {}  # The ids in the index of files that `git status` does not look at.
        self._not_checked_out: set[str] = set()
        self._git_folders: set[Path] = set()
        self._real_folders: dict[str, bool] = {}

    def list_repositories(self) -> None:
        if os.path.lexists(self.top / ".git"):
            self._list("", whole_history=False)
            return
        # A run has deleted it. An empty one shows what is left.
        with tempfile.TemporaryDirectory() as scratch:
            git = Git.careful(self.top, self._deadline).with_variables(GIT_DIR=scratch, GIT_WORK_TREE=str(self.top))
            git.output("init", "--quiet", "--template=")
            for inner in self._read_status(git.without_filters().text(*_STATUS), "", Repository("sha1")):
                self._list_inner(inner, whole_history=True)

    def _list(self, prefix: str, *, whole_history: bool) -> None:
        folder = self.top / prefix
        git = Git.careful(folder, self._deadline).with_variables(GIT_CEILING_DIRECTORIES=str(folder.parent))
        status = meanwhile(lambda: git.without_filters().text(*_STATUS))
        index = meanwhile(lambda: git.output("ls-files", "-z", "-v", "--stage"))
        facts = git.text("rev-parse", "--show-object-format", "--git-dir", "--git-common-dir")
        hash, own, common = facts.removesuffix("\n").split("\n", 2)
        if (git_folder := (folder / common).resolve()) in self._git_folders:
            self.snapshot.ignored.add(prefix)  # Another worktree, which has its own agent.
            return
        self._git_folders.add(git_folder)
        repository = Repository(hash, common, operation=open_operation(git, folder / own))
        self._read_refs(git, repository)
        submodules = self._read_index(index.result(), prefix)
        inner = self._read_status(status.result(), prefix, repository)
        self.snapshot.repositories[prefix] = repository
        if self._keep:
            self._keep_history(git, prefix, whole=whole_history)
            for name, file in {"config": git_folder, "shallow": git_folder, ".git": folder}.items():
                with suppress(FileNotFoundError, ValueError):
                    repository.own_files[name] = self._kept(read_regular(file / name, LARGEST_FILE), hash)
        for path in sorted({*submodules, *inner}):
            # Whatever deletes an untracked repository takes its whole history along.
            self._list_inner(path, whole_history=path in inner)

    def _list_inner(self, prefix: str, *, whole_history: bool) -> None:
        if self._is_real_folder(prefix) and os.path.lexists(self.top / prefix / ".git"):
            try:
                self._list(prefix, whole_history=whole_history)
            except GitHung:
                raise
            except GitFailed as error:
                self.snapshot.left_out[prefix] = LeftOut(describe(error))

    def _read_refs(self, git: Git, repository: Repository) -> None:
        form = "--format=%(objectname)%00%(refname)%00%(HEAD)%00%(worktreepath)%00"
        rows = git.text("for-each-ref", form, "refs/heads", "refs/remotes", "refs/stash").split("\0\n")
        for id, ref, mark, worktree in (row.split("\0") for row in rows if row):
            if ref == "refs/stash":
                stashes = git.text("log", "-z", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", ref, "--")
                repository.stashes = dict(row.split(" ", 1) for row in stashes.split("\0") if row)
            elif ref.startswith("refs/remotes/"):
                repository.remotes[ref] = id
            elif worktree and mark != "*":
                repository.elsewhere.append(ref.removeprefix("refs/heads/"))
            else:
                repository.branches[ref.removeprefix("refs/heads/")] = id

    def _read_index(self, index: bytes, prefix: str) -> list[str]:
        """Returns the submodules."""
        submodules = []
        for row in _UNUSUAL_ENTRY.findall(b"\0" + index):
            tag, mode, id, name = map(os.fsdecode, row)
            path = prefix + name
            if mode == GITLINK:
                submodules.append(f"{path}/")
            elif tag in "Ss" and not self._status_of(path):
                self._not_checked_out.add(path)
            elif tag != "M":
                self._unwatched[path] = id
        return submodules

    def _read_status(self, status: str, prefix: str, repository: Repository) -> list[str]:
        """Returns the untracked repositories."""
        inner, without = [], tuple(self.snapshot.without)
        for row in filter(None, status.split("\0")):
            kind = row[0]
            *words, name = row.split(" ", {"#": 2, "1": 8, "u": 10}.get(kind, 1))
            path = prefix + name
            if kind == "#":
                if words[1] == "branch.oid" and name != "(initial)":
                    repository.head = name
                elif words[1] == "branch.head" and name != "(detached)":
                    repository.branch = name
            elif path.startswith(without):
                continue
            elif kind == "!":
                self.snapshot.ignored.add(path)
            elif kind == "?" and name.endswith("/"):
                inner.append(path)
            elif kind == "?":
                self._untracked.add(path)
                self.snapshot.uncommitted.add(path)
            else:
                if (entries := _index_entries(words)) is not None:
                    repository.staged[name] = entries
                if words[2].startswith("N"):  # No submodule.
                    self.snapshot.uncommitted.add(path)
        return inner

    def _keep_history(self, git: Git, prefix: str, *, whole: bool) -> None:
        """The commits and staged files that no remote has: a run can make git forget them."""
        repository, earlier = self.snapshot.repositories[prefix], self._earlier.get(prefix)
        known = set() if whole else set(repository.remotes.values())
        if earlier and 0 < len(earlier.packs) < _LONGEST_CHAIN:
            with suppress(GitFailed):  # Git no longer knows the earlier commits.
                new = repository.objects - earlier.objects - known
                repository.packs = earlier.packs + self._pack(git, new, known | earlier.commits, repository.hash)
                return
        try:
            repository.packs = self._pack(git, repository.objects - known, known, repository.hash)
        except GitFailed as error:  # The files matter more, and git still has these commits.
            self.snapshot.left_out[f"{prefix}.git"] = LeftOut(f"a copy of the unpushed commits: {describe(error)}")

    def _pack(self, git: Git, wanted: set[str], known: set[str], hash: str) -> list[str]:
        if not wanted:
            return []
        too_large = GitFailed(f"they are larger than {LARGEST_HISTORY // 10**6} MB")
        git = git._replace(deadline=(time.monotonic() + git.deadline) / 2)
        if not known:
            sizes = re.findall(r"(?m)^size(?:-pack)?: (\d+)", git.text("count-objects", "-v"))
            if sum(map(int, sizes)) * 1024 > LARGEST_HISTORY:
                raise too_large
        quickly = ("--quiet", "--window=0", "--compression=1", "--delta-base-offset")
        pack = git.output("pack-objects", "--revs", "--stdout", *quickly, given=revisions(wanted, known))
        if len(pack) > LARGEST_HISTORY:
            raise too_large
        return [self._kept(pack, hash)]

    def read_files(self, also: set[str], room: int) -> None:
        snapshot = self.snapshot
        paths = (snapshot.uncommitted | also | self._unwatched.keys()) - self._not_checked_out
        found = {path: status for path in paths if (status := self._status_of(path))}
        snapshot.files = dict.fromkeys(paths - found.keys())
        # A flood of new files must not crowd out the human's.
        order = sorted(found, key=lambda path: (path not in also, path in self._untracked, found[path].st_size, path))
        for number, path in enumerate(order):
            status = found[path]
            if why := _why_too_much(status.st_size, number, room) or self._read(path, status.st_mode):
                snapshot.left_out[path] = LeftOut(why, f"{status.st_size} {status.st_mtime_ns}")
            else:
                room -= status.st_size
        for path, id in self._unwatched.items():
            if not (file := snapshot.files.get(path)) or file.id != id:
                snapshot.uncommitted.add(path)

    def read_ignored_files(self) -> None:
        """A lone one, such as .env, is often the only copy. Ignored folders hold what can be built or fetched again."""
        paths = sorted(self.snapshot.ignored - self.snapshot.files.keys(), key=lambda path: (path.count("/"), path))
        found = ((path, self._status_of(path)) for path in paths if not path.endswith("/"))
        small = ((path, status) for path, status in found if status and status.st_size <= LARGEST_IGNORED)
        for path, status in islice(small, MOST_IGNORED):
            self._read(path, status.st_mode)

    def _read(self, path: str, mode: int) -> str | None:
        """Says why not, if it cannot."""
        if time.monotonic() > self._deadline:
            raise MarvinError("the files could not be read in time")
        try:
            content = read_file(self.top / path, mode)
        except (OSError, ValueError) as error:
            return getattr(error, "strerror", None) or str(error)
        repositories = self.snapshot.repositories
        hash = next((repositories[each].hash for each in folders_above(path) if each in repositories), "sha1")
        self.snapshot.files[path] = File(mode, self._kept(content, hash))
        return None

    def _kept(self, content: bytes, hash: str) -> str:
        id = blob_id(content, hash)
        if self._keep:
            self._keep(id, content)
        return id

    def _status_of(self, path: str) -> os.stat_result | None:
        """None if there is no file of that name, other than through a link."""
        if not self._is_real_folder(next(folders_above(path))):
            return None
        try:
            status = os.lstat(self.top / path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return None if stat.S_ISDIR(status.st_mode) else status

    def _is_real_folder(self, folder: str) -> bool:
        if folder and folder not in self._real_folders:
            path = self.top / folder
            above = self._is_real_folder(next(folders_above(folder)))
            self._real_folders[folder] = above and os.path.isdir(path) and not os.path.islink(path)
        return self._real_folders.get(folder, True)


def _index_entries(words: list[str]) -> list[str] | None:
    """From a row of `git status`. None where the index is as HEAD."""
    if words[0] == "u":
        stages = enumerate(zip(words[3:6], words[7:10], strict=True), 1)
        return [f"{mode} {id} {stage}" for stage, (mode, id) in stages if int(mode)]
    if words[1] == ".A":
        return [INTENT_TO_ADD]
    if words[1].startswith("."):
        return None
    return [f"{words[4]} {words[7]} 0"] if int(words[4]) else []


def _why_too_much(size: int, number: int, room: int) -> str | None:
    if size > LARGEST_FILE:
        return f"larger than {LARGEST_FILE // 10**6} MB"
    if number >= MOST_FILES:
        return f"past the limit of {MOST_FILES:,} files"
    return "past the limit on a snapshot's size" if size > room else None
