"""What some runs changed, as a patch. It is made in a scratch repository, so no config of the project's has a say."""

import os
from collections.abc import Mapping, Sequence

from marvin_watch.snapshots.changes import Changes, Reader, Version, git_mode, reading
from marvin_watch.snapshots.store import Step, Store
from marvin_watch.system.git import Git

_SECONDS_TO_DIFF = 120


def diff(store: Store, steps: Sequence[Step], *, stat: bool) -> bytes:
    """Of steps in one tree. One that has not ended counts up to now."""
    pairs = [(step.before, step.after or step.look()) for step in steps]
    with reading(store, steps[0].top, [each for pair in pairs for each in pair], _SECONDS_TO_DIFF) as reader:
        changes = Changes()
        for before, after in pairs:
            changes = changes.then(reader.changes(before, after))
        git = Git.careful(reader.new_folder(), reader.deadline)
        git = git.with_variables(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
        git.output("init", "--quiet", "--bare", "--template=")
        stream = _commit(reader, "before", {path: old for path, (old, _) in changes.files.items() if old})
        stream += _commit(reader, "after", {path: new for path, (_, new) in changes.files.items() if new})
        git.output("fast-import", "--quiet", given=stream)
        form = ("--stat=100", "--summary") if stat else ("--patch",)
        return git.output("-c", "core.quotePath=false", "diff-tree", "-r", "--find-renames", *form, "before", "after")


def _commit(reader: Reader, branch: str, versions: Mapping[str, Version]) -> bytes:
    """For fast-import."""
    parts = [f"commit refs/heads/{branch}\ncommitter - <-> 0 +0000\ndata 0\n".encode()]
    for path, mode, content in reader.contents(versions):
        quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
        parts += [f'M {git_mode(mode)} inline "{quoted}"\ndata {len(content)}\n'.encode(), content, b"\n"]
    return b"".join(parts)
