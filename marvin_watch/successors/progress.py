"""Whether a run has left its repository other than it found it."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from marvin_watch.base.errors import MarvinError
from marvin_watch.handoff.worktree import Tree, begin_look
from marvin_watch.project import home
from marvin_watch.successors.run_folder import RunFolder


@contextmanager
def noting_the_tree(folder: RunFolder, cwd: Path, channel: Path, seen: Tree | None) -> Iterator[None]:
    """Start the run inside this, so that it waits for no git. `seen`: the tree of `cwd`, if it is known already."""
    began = time.time_ns()
    look = (lambda: seen) if seen and cwd.is_relative_to(seen.folder) else begin_look(cwd, None, [channel])
    yield
    if tree := look():
        found: dict[str, Any]
        found = {"folder": str(cwd), "channel": str(channel), "at": began, "fingerprint": tree.fingerprint}
        found |= {"head": tree.head, "uncommitted": [change.path for change in tree.changes]}
        with suppress(OSError):
            folder.tree.write_text(json.dumps({"version": home.FORMAT_VERSION, **found}), encoding="utf-8")


def tree_since(before: dict[str, Any]) -> Tree | None:
    """The tree now, with the commits since the run found it as `before` says."""
    return begin_look(Path(before["folder"]), before["at"], [Path(before["channel"])])()


def has_changed(folder: RunFolder) -> bool:
    """In doubt it has not: the human is then told, and nothing more is spent."""

    def compare(before: dict[str, Any]) -> bool:
        tree = tree_since(before)
        if tree and tree.fingerprint and before["fingerprint"]:
            return bool(tree.fingerprint != before["fingerprint"])
        return bool(tree and tree.commit_count)  # In a very large tree only the commits are known in time.

    with suppress(MarvinError, OSError):
        return bool(home.load(folder.tree, compare, remedy=""))
    return False
