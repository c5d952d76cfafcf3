"""The state of the working tree: where the work stands on disk. No file's content leaves this module."""

import os
import re
import time
from binascii import crc32
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from marvin_watch.base.errors import describe
from marvin_watch.base.secrets import masked
from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.roster import BRIDGE
from marvin_watch.project.home import HOME
from marvin_watch.project.repository import main_checkout, top_of
from marvin_watch.system.files import read_regular
from marvin_watch.system.git import Git, GitFailed, open_operation
from marvin_watch.system.threads import meanwhile

SECONDS_FOR_GIT = 1.5
_SECONDS_FOR_FILES = 0.25  # More, for counting the lines of what git named.
_PATHS_LISTED, _COMMITS_LISTED, _COMMITS_READ = 100, 30, 1000
_LARGEST_READ = 2**20
_PATHS_DATED, _LARGEST_COMPARED = 2000, 2**16
_INNER_READ = 20
_OWN_LOCKS = ("index.lock", "HEAD.lock", "reftable/tables.list.lock")
_COMMON_LOCKS = ("config.lock", "packed-refs.lock", "reftable/tables.list.lock")
_STATES = {"A": "added", "D": "deleted"}
_WRITTEN_HERE = ("commit", "commit (initial)", "commit (merge)")

BEFORE, DURING, BOTH = "before", "during", "both"

T = TypeVar("T")


class Commit(NamedTuple):
    id: str
    subject: str
    repository: str = ""  # The path of an inner one.


class Change(NamedTuple):
    path: str
    state: str  # "conflicted", "modified", "added", "deleted" or "untracked".
    added: int | None = None  # Lines. None for what is binary, very large or not a file.
    removed: int | None = None
    when: str | None = None  # BEFORE the task began, DURING it, or BOTH.


class Inner(NamedTuple):
    """A submodule, or another repository inside the tree."""

    path: str
    branch: str | None = None
    head: str | None = None
    operation: str | None = None
    problem: str | None = None


class Start(NamedTuple):
    """What was uncommitted when a task began."""

    at: int
    folder: str = ""
    marks: Mapping[str, str] = {}  # By path. Each changes with what is there.
    is_whole: bool = False  # Otherwise we looked late or not at all, and go by the files' dates.


class Tree(NamedTuple):
    folder: str
    branch: str | None = None  # None if HEAD is detached.
    head: str | None = None  # None before the first commit.
    operation: str | None = None  # A merge or the like that is not finished.
    commits: tuple[Commit, ...] = ()  # Made here, the newest first.
    commit_count: int = 0
    other_commits: int = 0  # Their messages were written elsewhere.
    changes: tuple[Change, ...] = ()
    change_count: int = 0
    problem: str | None = None
    locks: tuple[str, ...] = ()  # Git's, which a kill leaves behind.
    inner: tuple[Inner, ...] = ()
    start_seen: bool = False  # If not, a path that changed DURING the task may hold earlier changes too.


class _Asked:
    """Of one folder, for one task."""

    def __init__(self, state: Future[Tree | None]) -> None:
        self.state = state
        self.histories: dict[int, Future[tuple[list[Commit], int]]] = {}  # By `since`.
        self.in_vain: Tree | None = None


_asked: ContextVar[dict[tuple[Path, int], _Asked]] = ContextVar("asked")


def begin_look(
    folder: Path, since: int | None, without: Sequence[Path] = (), start: Start | None = None
) -> Callable[[], Tree | None]:
    """Returns at once. Call the result for the tree, which is None outside a repository.

    Commits count from `since`. Paths under `without` are left out, as marvin-watch's and Ferryman's always are.
    """
    deadline, known = time.monotonic() + SECONDS_FOR_GIT, _asked.get({})
    key = (folder, start.at if start else 0)
    if key not in known:
        known[key] = _Asked(meanwhile(lambda: _state(folder, without, start, deadline)))
    if (asked := known[key]).in_vain:
        return lambda: asked.in_vain
    if since is not None and since not in asked.histories:
        asked.histories[since] = meanwhile(lambda: _histories(folder, asked.state, since, deadline))

    def answer(question: Future[T]) -> T:
        return question.result(deadline + _SECONDS_FOR_FILES - time.monotonic())

    def result() -> Tree | None:
        try:
            if not (tree := answer(asked.state)) or since is None:
                return tree
            made, others = answer(asked.histories[since])
            return tree._replace(commits=tuple(made[:_COMMITS_LISTED]), commit_count=len(made), other_commits=others)
        except TimeoutError:
            return Tree(str(folder), problem="the files could not be read in time")
        except (GitFailed, OSError) as error:
            return Tree(str(folder), problem=describe(error))
        except ValueError:
            return Tree(str(folder), problem="git's answer was not understood")

    def remembered() -> Tree | None:
        if (tree := result()) and tree.problem:
            asked.in_vain = tree
        return tree

    return remembered


@contextmanager
def sharing_looks() -> Iterator[None]:
    """For one takeover: git is asked nothing twice, and we wait once for one that hangs."""
    before = _asked.set({})
    try:
        yield
    finally:
        _asked.reset(before)


def forget_looks() -> None:
    """We have changed a working tree ourselves."""
    _asked.get({}).clear()


def checkout_used(root: Path, working_folder: Path) -> Path:
    """The project's folder, or the linked worktree of it that an agent has moved into."""
    top = top_of(working_folder) if working_folder.is_absolute() else None
    return top if top and (main := main_checkout(top)) and main == top_of(root) else root


def start_of(folder: Path, began: int, without: Sequence[Path]) -> Start:
    """Call as soon after `began` as can be. What has changed since is no part of it."""
    with suppress(GitFailed, OSError, ValueError):
        if top := top_of(folder):
            tree = _status(top, _hidden(top, folder, without), time.monotonic() + SECONDS_FOR_GIT)
            older = [each.path for each in tree.changes[:_PATHS_DATED] if _changed_at(top / each.path) <= began]
            is_whole = len(older) == len(tree.changes) and not (
                tree.problem or any(each.problem for each in tree.inner)
            )
            return Start(began, str(folder), {path: _mark(tree, path) for path in older}, is_whole)
    return Start(began, str(folder))


def _state(folder: Path, without: Sequence[Path], start: Start | None, deadline: float) -> Tree | None:
    """All but the commits."""
    if not (top := top_of(folder)):
        return None
    tree = _status(top, _hidden(top, folder, without), deadline)
    changes = list(tree.changes)
    if start:
        changes[:_PATHS_DATED] = (each._replace(when=_when(tree, each.path, start)) for each in changes[:_PATHS_DATED])
        changes.sort(key=lambda change: change.when not in (DURING, BOTH))  # The task's own are cut last.
    return tree._replace(
        changes=tuple(_counted(top, change) for change in changes[:_PATHS_LISTED]),
        change_count=len(changes),
        start_seen=bool(start and start.is_whole),
    )


def _hidden(top: Path, folder: Path, without: Sequence[Path]) -> tuple[str, ...]:
    ours = [folder / HOME, folder / BRIDGE.parent, *without]
    return tuple(f"{path.relative_to(top).as_posix()}/" for path in ours if path.is_relative_to(top))


def _status(top: Path, hidden: tuple[str, ...], deadline: float) -> Tree:
    """With every change, in the repositories inside it too."""
    tree, waiting = _status_of(top, "", hidden, deadline)
    changes, locks, inner = list(tree.changes), list(tree.locks), list[Inner]()
    while waiting:
        now, waiting = waiting, []
        room = max(_INNER_READ - len(inner), 0)
        asked = [(path, meanwhile(partial(_status_of, top, path, hidden, deadline))) for path in now[:room]]
        for path, answer in asked:
            try:
                found, deeper = answer.result()
            except (GitFailed, OSError) as error:
                found, deeper = Tree("", problem=describe(error)), []
            inner.append(Inner(path, found.branch, found.head, found.operation, found.problem))
            changes += found.changes
            locks += found.locks
            waiting += deeper
        if left_out := now[room:]:
            inner.append(Inner(left_out[0], problem=f"there are more than {_INNER_READ}, and the rest were not read"))
            break
    changes.sort(key=lambda change: (change.state != "conflicted", change.state == "untracked"))
    return tree._replace(changes=tuple(changes), locks=tuple(locks), inner=tuple(inner))


def _status_of(top: Path, prefix: str, hidden: tuple[str, ...], deadline: float) -> tuple[Tree, list[str]]:
    """Of one repository, and the paths of those inside it. All paths are from `top`."""
    git = _git_in(top / prefix, deadline)
    folders = git.ask("rev-parse", "--git-dir", "--git-common-dir")
    index = git.ask("ls-files", "-z", "--stage")
    git = git.without_filters()
    # Inside a submodule, git would follow that one's config, so each is asked by itself.
    shallow = ("-z", "--no-renames", "--ignore-submodules=dirty")
    status = git.ask("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=all", *shallow)
    counts = git.ask("diff-index", "--numstat", "--no-ext-diff", "--no-textconv", *shallow, "HEAD", "--")

    own, common = (top / prefix / name for name in folders.result().removesuffix("\n").split("\n"))
    tree = Tree(str(top), operation=open_operation(git, own))
    try:
        rows = status.result().split("\0")
        submodules = re.findall(r"\x00160000 \w+ \d\t([^\x00]+)", f"\0{index.result()}")
    except GitFailed as error:  # In a large tree the commits are still worth having.
        return tree._replace(problem=describe(error)), []

    headers = dict(row[2:].split(" ", 1) for row in rows if row.startswith("# "))
    branch, head = headers.get("branch.head"), headers.get("branch.oid", "(initial)")
    lines = _line_counts(counts)
    changes = [Change(prefix + path, state, *lines.get(path, (None, None))) for path, state in _changes(rows)]
    changes = [change for change in changes if not change.path.startswith(hidden)]
    locks = {*(own / name for name in _OWN_LOCKS), *(common / name for name in _COMMON_LOCKS)}
    locks.add(common / f"refs/heads/{branch}.lock")
    inside = {*(f"{prefix}{path}/" for path in submodules), *(each.path for each in changes if each.path[-1] == "/")}
    tree = tree._replace(
        branch=None if branch == "(detached)" else branch,
        head=None if head == "(initial)" else head[:10],
        changes=tuple(changes),
        locks=tuple(sorted(_from(top, lock) for lock in locks if os.path.lexists(lock))),
    )
    return tree, sorted(path for path in inside if not path.startswith(hidden) and _is_inner(top / path))


def _git_in(top: Path, deadline: float) -> Git:
    """It must not take a broken inner repository for a part of the outer."""
    return Git.careful(top, deadline).with_variables(GIT_CEILING_DIRECTORIES=str(top.parent))


def _is_inner(folder: Path) -> bool:
    """A linked worktree has its own agent."""
    return not folder.is_symlink() and top_of(folder) == folder and not main_checkout(folder)


def _from(top: Path, path: Path) -> str:
    return (path.relative_to(top) if path.is_relative_to(top) else path).as_posix()


def _when(tree: Tree, path: str, start: Start) -> str:
    if path in start.marks:
        return BEFORE if start.marks[path] == _mark(tree, path) else BOTH
    return DURING if start.is_whole or _changed_at(Path(tree.folder, path)) > start.at else BEFORE


def _mark(tree: Tree, path: str) -> str:
    """By its content if that is small, so that a file which was stashed and brought back is as it was."""
    file = Path(tree.folder, path)
    for inner in tree.inner:
        if inner.path.rstrip("/") == path.rstrip("/"):
            return inner.head or ""
    with suppress(OSError, ValueError):
        return f"{crc32(read_regular(file, _LARGEST_COMPARED)):x}"
    with suppress(OSError):
        return f"{file.lstat().st_size} {file.lstat().st_mtime_ns}"
    return ""


def _changed_at(file: Path) -> int:
    """A file that was moved keeps its date of writing. One that was deleted has left its date on its folder."""
    for path in (file / ".git", file, *file.parents):
        with suppress(OSError):
            status = path.lstat()
            return max(status.st_mtime_ns, status.st_ctime_ns)
    return 0


def _histories(folder: Path, state: Future[Tree | None], since: int, deadline: float) -> tuple[list[Commit], int]:
    if not (top := top_of(folder)):
        return [], 0
    made, others = _history(top, since, deadline)
    tree = state.result()
    paths = [inner.path for inner in tree.inner if not inner.problem] if tree else []
    for path, answer in [(path, meanwhile(partial(_history, top / path, since, deadline))) for path in paths]:
        with suppress(GitFailed):
            commits, elsewhere = answer.result()
            made += (commit._replace(repository=path) for commit in commits)
            others += elsewhere
    return made, others


def _history(top: Path, since: int, deadline: float) -> tuple[list[Commit], int]:
    """What the reflogs say was done here, and the commits that the branches now hold."""
    git = _git_in(top, deadline)
    log = ("log", "-z", "--no-show-signature", "--encoding=UTF-8", f"--max-count={_COMMITS_READ}", "--ignore-missing")
    recent = (f"--max-age={since // SECOND}", "HEAD", "--branches", "--")
    reflog = git.ask(*log, "--walk-reflogs", "--format=%at %ct %gs%n%s", *recent)
    commits = git.ask(*log, "--format=%h %at %s", *recent)
    return _made_here(reflog.result(), commits.result())


def _made_here(reflog: str, log: str) -> tuple[list[Commit], int]:
    """A subject counts only if `git commit` was given it here. An author's name or date is anyone's to write."""
    entries = []
    for row in filter(None, reflog.split("\0")):
        lead, _, subject = row.partition("\n")
        authored, committed, action = lead.split(" ", 2)
        entries.append((authored, committed, action.partition(":")[0], subject))
    # A message that is taken over from another commit comes with that one's date.
    begun = {
        authored for authored, committed, action, _ in entries if action in _WRITTEN_HERE and authored == committed
    }
    written = {
        (authored, subject)
        for authored, committed, action, subject in entries
        if (action in _WRITTEN_HERE and authored == committed) or (action == "commit (amend)" and authored in begun)
    }
    commits = [row.split(" ", 2) for row in log.split("\0") if row]
    made = [
        Commit(name, masked(subject[:1000])) for name, authored, subject in commits if (authored, subject) in written
    ]
    return made, len(commits) - len(made)


def _changes(rows: list[str]) -> Iterator[tuple[str, str]]:
    """Each path, with its state."""
    for row in rows:
        if row.startswith("? "):
            yield row[2:], "untracked"
        elif row.startswith("u "):
            yield row.split(" ", 10)[-1], "conflicted"
        elif row.startswith("1 "):
            yield row.split(" ", 8)[-1], _STATES.get(row[3]) or _STATES.get(row[2], "modified")


def _line_counts(answer: Future[str]) -> dict[str, tuple[int, int]]:
    with suppress(GitFailed):  # There is no commit to compare with, or no time.
        rows = (row.split("\t", 2) for row in answer.result().split("\0") if row)
        return {path: (int(added), int(removed)) for added, removed, path in rows if added != "-"}
    return {}


def _counted(top: Path, change: Change) -> Change:
    """Git counts no lines of a file that is new to it."""
    if change.added is None and change.state in ("untracked", "added"):
        with suppress(OSError, ValueError):
            if b"\0" not in (content := read_regular(top / change.path, _LARGEST_READ)):
                return change._replace(added=len(content.splitlines()), removed=0)
    return change
