"""What a run has done, as the fields that its `ended` event keeps after its log is gone."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.secrets import masked
from marvin_watch.base.text import one_line, plain
from marvin_watch.base.times import SECOND
from marvin_watch.channel.timestamps import render
from marvin_watch.handoff.worktree import SECONDS_FOR_GIT, Tree
from marvin_watch.project import home
from marvin_watch.successors.output import RunOutput
from marvin_watch.successors.progress import tree_since
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.system.git import Git

_LONGEST_REPLY, _FILES_KEPT = 2_000, 100


def work_of(folder: RunFolder, output: RunOutput) -> dict[str, Any]:
    """What cannot be known, as commits outside a repository, is left out."""
    reply = plain(masked(output.last_reply or output.last_lines))
    work: dict[str, Any] = {
        "last_reply": reply if len(reply) <= _LONGEST_REPLY else "…" + reply[1 - _LONGEST_REPLY :],
        "denied": [masked(call) for call in output.denied],
        **output.meter.usage().spent._asdict(),
    }
    with suppress(OSError):
        work["started"] = render(folder.started.stat().st_mtime_ns)
    with suppress(MarvinError, OSError):
        work |= home.load(folder.tree, _since, remedy="") or {}
    return work


def _since(before: dict[str, Any]) -> dict[str, Any]:
    tree = tree_since(before)
    if tree is None or tree.problem:
        return {}
    dates, committed = _committed(tree, before.get("head"))
    edited = [change.path for change in tree.changes if _is_edited(Path(tree.folder), change.path, before)]
    files = sorted({*committed, *edited})
    commits = [
        {"id": commit.id, "subject": one_line(commit.subject), "at": render(dates[commit.id])}
        for commit in reversed(tree.commits)
        if commit.id in dates
    ]
    return {
        "commits": commits,
        "commit_count": len(commits) + (tree.commit_count - len(tree.commits)) * (len(commits) == len(tree.commits)),
        "files_changed": [one_line(path) for path in files[:_FILES_KEPT]],
        "file_count": len(files),
    }


def _committed(tree: Tree, first_head: str | None) -> tuple[dict[str, int], list[str]]:
    """The commits' dates, and their files. Git's dates are whole seconds, so `tree` may list the last run's too."""
    if not tree.commits:
        return {}, []
    git = Git.careful(Path(tree.folder), time.monotonic() + SECONDS_FOR_GIT)
    own = [commit.id for commit in tree.commits] + [f"^{first_head}"] * bool(first_head)
    quiet = ("--no-show-signature", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-missing")
    log = git.ask("log", "-z", *quiet, "--name-only", "--format=/%h %ct", *own, "--").result()
    dates, files, wanted, current = {}, [], {commit.id for commit in tree.commits}, ""
    for word in filter(None, (word.removeprefix("\n") for word in log.split("\0"))):
        if word.startswith("/"):  # As no path does.
            current, seconds = word[1:].split()
            dates[current] = int(seconds) * SECOND
        elif current in wanted:
            files.append(word)
    return dates, files


def _is_edited(top: Path, path: str, before: dict[str, Any]) -> bool:
    """As against what the last holder left uncommitted."""
    if path not in before.get("uncommitted", [path]):
        return True
    with suppress(OSError):
        return bool(os.lstat(top / path).st_mtime_ns >= before["at"])
    return False
