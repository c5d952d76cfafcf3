"""What a run did to the tree: its commits, its files, and what the human should be warned of."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from marvin_watch.base.secrets import holds_key, masked
from marvin_watch.base.text import one_line
from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.timestamps import render
from marvin_watch.snapshots.changes import HEAD, Changes, Reader, Ref, Version, reading, ref_in_words, repository_of
from marvin_watch.snapshots.snapshot import SECONDS_TO_TAKE, Repository, Snapshot, looks_like_a_secret, matches
from marvin_watch.snapshots.store import Step, Store
from marvin_watch.system.git import Git, GitFailed, revisions

_COMMITS_READ, _FILES_KEPT, _NAMES_SHOWN = 1000, 100, 5
_FILES_SEARCHED, _LARGEST_SEARCHED = 200, 2**20
_DATABASES = ("*.db", "*.sqlite", "*.sqlite3")
_TEST_FOLDERS = {"test", "tests", "__tests__", "spec", "specs", "testdata", "e2e"}
_TEST_NAMES = (
    *("test.*", "tests.*", "test[-_]*", "conftest.py"),
    *("*[-_.]test.*", "*[-_.]tests.*", "*[_.]spec.*", "*.snap"),
)


class Warning(NamedTuple):
    kind: str
    text: str  # What the run did, with no subject.


class _Commit(NamedTuple):
    at: int
    id: str
    subject: str
    files: dict[str, tuple[str, str]]  # The blobs before and after, by name.


def work_in(store: Store, step: Step) -> dict[str, Any]:
    """As the fields of an `ended` event. Raises MarvinError."""
    with reading(store, [step], SECONDS_TO_TAKE) as (reader, changes):
        before, after = reader.snapshots
        commits: list[_Commit] = []
        warnings = [*_of_earlier_work(reader, before, after, changes), *_of_what_is_not_kept(before, changes)]
        for folder, new in after.repositories.items():
            old = before.repositories.get(folder)
            if old and old != new:
                git = reader.git(folder)
                pushed = _pushed(reader, folder, old, new)
                moved = [id for name, id in new.branches.items() if Ref(folder, name) in changes.refs]
                own = _commits(git, old, new, moved, pushed, before.at)
                commits += own
                warnings += _of_repository(folder, old, new, pushed)
                warnings += _of_secrets(git, folder, own)
        warnings += _of_branches(reader, after, changes)
    warnings += _of_tests(changes)
    if gone := [f"{folder}.git" for folder in before.repositories.keys() - after.repositories.keys()]:
        warnings.append(Warning("discarded", f"deleted {listed(gone)}"))
    commits.sort(key=lambda commit: commit.at)
    files = sorted({*changes.files, *changes.unknown, *(path for each in commits for path in each.files)})
    return {
        "commits": [
            {"id": each.id, "subject": one_line(masked(each.subject[:1000])), "at": render(each.at)}
            for each in commits[-_COMMITS_READ:]
        ],
        "commit_count": len(commits),
        "files_changed": [one_line(path) for path in files[:_FILES_KEPT]],
        "file_count": len(files),
        "warnings": [warning._asdict() for warning in warnings],
    }


def listed(names: Collection[str]) -> str:
    shown = ", ".join(one_line(name, 80) for name in sorted(names)[:_NAMES_SHOWN])
    return f"{shown} and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else shown


def _commits(
    git: Git, old: Repository, new: Repository, moved: list[str], pushed: list[str], since: int
) -> list[_Commit]:
    """The oldest first. What was fetched, and other worktrees' branches, are not the run's."""
    tips = set(filter(None, (new.head, *moved)))
    known = {*old.commits, *old.remotes.values(), *(id for ref, id in new.remotes.items() if ref not in pushed)}
    if not tips - known:
        return []
    log = git.text(
        *("log", "-z", "--raw", "--no-abbrev", "--no-renames", "--no-show-signature", "--encoding=UTF-8", "--root"),
        *(f"--max-count={_COMMITS_READ}", f"--max-age={since // SECOND - 1}", "--format=/%H %ct %s"),
        *("--ignore-missing", "--stdin"),
        given=revisions(tips, known),
    )
    commits, words = [], iter(log.split("\0"))
    for word in (word.removeprefix("\n") for word in words):
        if word.startswith("/"):
            id, seconds, subject = word[1:].split(" ", 2)
            commits.append(_Commit(int(seconds) * SECOND, id[:7], subject, {}))
        elif word.startswith(":"):
            _, _, old_blob, new_blob, _ = word.split()
            commits[-1].files[next(words)] = (old_blob, new_blob)
    return commits[::-1]


def _pushed(reader: Reader, folder: str, old: Repository, new: Repository) -> list[str]:
    """The remote branches whose reflog shows a push since they were as in `old`, but for another worktree's own."""
    pushed = []
    for ref in (ref for ref, id in new.remotes.items() if id != old.remotes.get(ref) and not ref.endswith("/HEAD")):
        branch = Ref(folder, ref.split("/", 3)[-1])
        for id, move in reader.reflog(folder, ref):
            if id == old.remotes.get(ref):
                break
            if move == "update by push" and (reader.was_head(folder, id) or not reader.moved_elsewhere(branch, id)):
                pushed.append(ref)
                break
    return pushed


def _of_earlier_work(reader: Reader, before: Snapshot, after: Snapshot, changes: Changes) -> Iterator[Warning]:
    """What became of the changes that were uncommitted when the run began."""
    paths = before.uncommitted & before.files.keys()
    at_head = reader.versions(Snapshot(0, [], before.repositories), paths)
    at_new_head = reader.versions(Snapshot(0, [], after.repositories), paths)
    discarded = set()
    edited: dict[str, tuple[Version | None, ...]] = {}
    for path in paths & changes.files.keys():
        (was, now), base = changes.files[path], at_head.get(path)
        if was and base and was.entry == base.entry:
            continue  # Only the index differed.
        if now is None or (base and now.entry == base.entry):
            discarded.add(path)
        elif was and len(edited) < _FILES_SEARCHED:
            edited[path] = (base, was, now)
    bases, earlier, later = (_lines(reader, {path: each[at] for path, each in edited.items()}) for at in range(3))
    for path in edited:
        added = earlier[path] - bases.get(path, set())
        if added and added.isdisjoint(later[path]) and path in bases and later[path] >= bases[path] - earlier[path]:
            discarded.add(path)  # Put back as it was committed, and then edited afresh.
    committed = {
        path
        for path in paths - discarded - before.to_finish
        if at_head.get(path) != at_new_head.get(path) and repository_of(before, path) in after.repositories
    }
    if discarded:
        yield Warning("discarded", f"discarded changes that were there before it: {listed(discarded)}")
    if committed:
        yield Warning("committed", f"committed changes that were there before it: {listed(committed)}")


def _lines(reader: Reader, versions: dict[str, Version | None]) -> dict[str, set[bytes]]:
    contents = reader.contents({path: version for path, version in versions.items() if version})
    return {path: set(map(bytes.strip, content.splitlines())) - {b""} for path, _, content in contents}


def _of_what_is_not_kept(before: Snapshot, changes: Changes) -> Iterator[Warning]:
    by_reason: dict[str, list[str]] = {}
    for path, left_out in before.left_out.items():
        by_reason.setdefault(left_out.why, []).append(path)
    for why, paths in by_reason.items():
        yield Warning("left-out", f"began with no snapshot of {listed(paths)} ({one_line(why)})")
    if lost := changes.unknown & before.left_out.keys():
        yield Warning("discarded", f"changed or deleted what no snapshot holds: {listed(lost)}")
    # Logs and what a build makes come and go.
    if precious := [path for path in changes.ignored if looks_like_a_secret(path) or matches(path, _DATABASES)]:
        yield Warning("discarded", f"overwrote or deleted files that git ignores: {listed(precious)}")


def _of_repository(folder: str, old: Repository, new: Repository, pushed: list[str]) -> Iterator[Warning]:
    where = f" in {one_line(folder)}" if folder else ""
    if pushed:
        yield Warning("pushed", f"pushed to {listed([ref.removeprefix('refs/remotes/') for ref in pushed])}{where}")
    # All worktrees have one stash. An entry's message names the branch on which it was made.
    others = tuple(f"{words} {name}:" for name in (*old.elsewhere, *new.elsewhere) for words in ("On", "WIP on"))
    if any(id not in old.stashes and not message.startswith(others) for id, message in new.stashes.items()):
        yield Warning("stashed", f"left work in the stash{where}; `git stash list` shows it")
    if old.stashes.keys() - new.stashes.keys():
        yield Warning("discarded", f"dropped or applied a stash that was there before it{where}")
    if new.operation and not old.operation:
        yield Warning("unfinished", f"left a {new.operation} open{where}")


def _of_branches(reader: Reader, after: Snapshot, changes: Changes) -> Iterator[Warning]:
    for ref, (old, new) in sorted(changes.refs.items()):
        if ref.repository in after.repositories and ref.name != HEAD and old:
            # A branch that is deleted loses nothing if another holds its commits.
            heirs = [new] if new else after.repositories[ref.repository].commits
            if reader.git(ref.repository).text("rev-list", "--max-count=1", "--stdin", given=revisions([old], heirs)):
                words = one_line(ref_in_words(ref))
                how = f"moved {words} backwards or rewrote it" if new else f"deleted {words}"
                yield Warning("moved-back", f"{how} (it was at {old[:7]})")


def _of_tests(changes: Changes) -> Iterator[Warning]:
    """A check proves little if the run has made it easier. A new test is no reason for doubt."""
    tests = {path: after for path, (before, after) in changes.files.items() if before and _is_test(path)}
    if deleted := [path for path, after in tests.items() if not after]:
        yield Warning("tests-deleted", f"deleted test files: {listed(deleted)}")
    if changed := [path for path, after in tests.items() if after]:
        yield Warning("tests-changed", f"changed test files: {listed(changed)}")


def _is_test(path: str) -> bool:
    *folders, name = path.split("/")
    in_folder = not _TEST_FOLDERS.isdisjoint(map(str.lower, folders))
    return in_folder or matches(name.lower(), _TEST_NAMES) or matches(name, ("*Test.*", "*Tests.*"))


def _of_secrets(git: Git, folder: str, commits: list[_Commit]) -> Iterator[Warning]:
    """A file that held a key before, as a test's sample may, is no news."""
    written = [(name, *blobs) for commit in commits for name, blobs in commit.files.items() if int(blobs[1], 16)]
    secrets = {name for name, old, _ in written if looks_like_a_secret(name) and not int(old, 16)}
    with suppress(GitFailed):
        keys = holding_keys(git, {id for _, *ids in written[:_FILES_SEARCHED] for id in ids})
        secrets |= {name for name, old, new in written if new in keys and old not in keys}
    if secrets:
        yield Warning("secret", f"committed what looks like a secret: {listed([folder + name for name in secrets])}")


def holding_keys(git: Git, blobs: set[str]) -> set[str]:
    if not blobs:
        return set()
    sizes = git.text("cat-file", "--batch-check", given=revisions(blobs))
    small = [(id, int(size)) for id, size in re.findall(r"(\w+) blob (\d+)", sizes) if int(size) <= _LARGEST_SEARCHED]
    batch = git.output("cat-file", "--batch", given=revisions(id for id, _ in small))
    found, start = set(), 0
    for id, size in small:
        start = batch.index(b"\n", start) + 1
        if holds_key(batch[start : start + size].decode(errors="replace")):
            found.add(id)
        start += size + 1
    return found
