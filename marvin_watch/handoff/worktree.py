"""The state of the working tree: where the work stands on disk. No file's content leaves this module."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, TypeVar

from marvin_watch.base.errors import describe
from marvin_watch.base.secrets import masked
from marvin_watch.base.times import SECOND
from marvin_watch.channel.discovery import BRIDGE
from marvin_watch.project.home import HOME
from marvin_watch.project.repository import main_checkout, top_of
from marvin_watch.system.files import read_regular
from marvin_watch.system.git import Git, GitFailed, open_operation
from marvin_watch.system.threads import meanwhile

SECONDS_FOR_GIT = 1.5
_SECONDS_FOR_FILES = 0.25  # More, for counting the lines of what git named.
_PATHS_LISTED, _COMMITS_LISTED, _COMMITS_READ = 100, 30, 1000
_LARGEST_READ = 2**20
_STATES = {"A": "added", "D": "deleted"}
_WRITTEN_HERE = ("commit", "commit (initial)", "commit (merge)")

T = TypeVar("T")


class Commit(NamedTuple):
    id: str
    subject: str


class Change(NamedTuple):
    path: str
    state: str  # "conflicted", "modified", "added", "deleted" or "untracked".
    added: int | None = None  # Lines. None for what is binary, very large or not a file.
    removed: int | None = None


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


class _Asked:
    """Of one folder."""

    def __init__(self, state: Future[Tree | None]) -> None:
        self.state = state
        self.histories: dict[int, Future[tuple[list[Commit], int]]] = {}  # By `since`.
        self.in_vain: Tree | None = None


_asked: ContextVar[dict[Path, _Asked]] = ContextVar("asked")


def begin_look(folder: Path, since: int | None, without: Sequence[Path] = ()) -> Callable[[], Tree | None]:
    """Returns at once. Call the result for the tree, which is None outside a repository.

    Commits count from `since`. Paths under `without` are left out, as marvin-watch's and Ferryman's always are.
    """
    deadline, known = time.monotonic() + SECONDS_FOR_GIT, _asked.get({})
    if folder not in known:
        known[folder] = _Asked(meanwhile(lambda: _state(folder, without, deadline)))
    if (asked := known[folder]).in_vain:
        return lambda: asked.in_vain
    if since is not None and since not in asked.histories:
        asked.histories[since] = meanwhile(lambda: _history(folder, since, deadline))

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


def _state(folder: Path, without: Sequence[Path], deadline: float) -> Tree | None:
    """All but the commits."""
    if not (top := top_of(folder)):
        return None
    git = Git.careful(top, deadline)
    own_folder = git.ask("rev-parse", "--absolute-git-dir")
    git = git.without_filters()
    # Inside a submodule, git would follow that one's config.
    shallow = ("-z", "--no-renames", "--ignore-submodules=dirty")
    status = git.ask("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=all", *shallow)
    counts = git.ask("diff-index", "--numstat", "--no-ext-diff", "--no-textconv", *shallow, "HEAD", "--")

    tree = Tree(str(top), operation=open_operation(Path(own_folder.result().removesuffix("\n"))))
    try:
        rows = status.result().split("\0")
    except GitFailed as error:  # In a large tree the commits are still worth having.
        return tree._replace(problem=describe(error))

    headers = dict(row[2:].split(" ", 1) for row in rows if row.startswith("# "))
    branch, head = headers.get("branch.head"), headers.get("branch.oid", "(initial)")
    ours = [folder / HOME, folder / BRIDGE.parent, *without]
    hidden = tuple(f"{path.relative_to(top).as_posix()}/" for path in ours if path.is_relative_to(top))
    changes = [change for change in _changes(rows) if not change.path.startswith(hidden)]
    changes.sort(key=lambda change: (change.state != "conflicted", change.state == "untracked"))
    contents = {change.path: _content(top / change.path) for change in changes[:_PATHS_LISTED]}
    lines = _line_counts(counts)
    return tree._replace(
        branch=None if branch == "(detached)" else branch,
        head=None if head == "(initial)" else head[:10],
        changes=tuple(_counted(change, lines, contents[change.path]) for change in changes[:_PATHS_LISTED]),
        change_count=len(changes),
    )


def _history(folder: Path, since: int, deadline: float) -> tuple[list[Commit], int]:
    """What the reflogs say was done here, and the commits that the branches now hold."""
    if not (top := top_of(folder)):
        return [], 0
    git = Git.careful(top, deadline)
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


def _changes(rows: list[str]) -> Iterator[Change]:
    for row in rows:
        if row.startswith("? "):
            yield Change(row[2:], "untracked")
        elif row.startswith("u "):
            yield Change(row.split(" ", 10)[-1], "conflicted")
        elif row.startswith("1 "):
            yield Change(row.split(" ", 8)[-1], _STATES.get(row[3]) or _STATES.get(row[2], "modified"))


def _line_counts(answer: Future[str]) -> dict[str, tuple[int, int]]:
    with suppress(GitFailed):  # There is no commit to compare with, or no time.
        rows = (row.split("\t", 2) for row in answer.result().split("\0") if row)
        return {path: (int(added), int(removed)) for added, removed, path in rows if added != "-"}
    return {}


def _counted(change: Change, lines: dict[str, tuple[int, int]], content: bytes | None) -> Change:
    if change.path in lines:
        return Change(change.path, change.state, *lines[change.path])
    if change.state in ("untracked", "added") and content is not None and b"\0" not in content:
        return change._replace(added=len(content.splitlines()), removed=0)
    return change


def _content(file: Path) -> bytes | None:
    with suppress(OSError, ValueError):
        return read_regular(file, _LARGEST_READ)
    return None
