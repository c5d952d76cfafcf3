"""A run's snapshots, and what it has done, as the fields that its `ended` event keeps after its log is gone."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.run_ids import successor_of
from marvin_watch.base.text import one_line
from marvin_watch.ferryman.roster import BRIDGE
from marvin_watch.ferryman.timestamps import render
from marvin_watch.project.locate import Project
from marvin_watch.project.repository import top_of
from marvin_watch.snapshots.snapshot import SnapshotFailed
from marvin_watch.snapshots.store import Store
from marvin_watch.snapshots.work import Warning, work_in
from marvin_watch.successors.output import RunOutput
from marvin_watch.successors.run_folder import RunFolder

_LONGEST_REPLY = 2_000


def take_first_snapshot(project: Project, store: Store, cwd: Path) -> None:
    """Raises SnapshotFailed."""
    top = top_of(cwd.resolve())
    if top is None:
        raise SnapshotFailed("its folder is in no git repository", uncommitted=False)
    if top == Path.home().resolve():
        raise SnapshotFailed("its repository is the whole home folder", uncommitted=False)
    store.prepare(top, not_the_work(project, top))


def not_the_work(project: Project, top: Path) -> list[str]:
    """Our own folders in that working tree, and Ferryman's."""
    ours = (project.home.folder, project.root / BRIDGE.parent, project.channel, project.home.user_state)
    return [f"{path.relative_to(top).as_posix()}/" for path in ours if path.is_relative_to(top)]


def tree_work(store: Store, run: str, *, ended: bool) -> dict[str, Any]:
    """Its commits, files and warnings. Nothing if it has no snapshot."""
    try:
        if work := store.work(run):
            return work
        step = store.end(run) if ended else store.step(run)
        work = work_in(store, step) if step else {}
        if step and ended:
            with suppress(MarvinError):
                store.save_work(run, work)
        return work
    except (MarvinError, OSError) as error:
        unseen = Warning("unknown", f"may have changed anything; looking failed: {one_line(describe(error))}")
        return {"warnings": [unseen._asdict()]}


def work_of(folder: RunFolder, output: RunOutput, in_tree: dict[str, Any]) -> dict[str, Any]:
    """What cannot be known, as commits outside a repository, is left out."""
    reply = output.last_reply or output.last_lines
    work: dict[str, Any] = {
        "last_reply": reply if len(reply) <= _LONGEST_REPLY else "…" + reply[1 - _LONGEST_REPLY :],
        "denied": list(output.denied),
        **output.meter.usage().spent._asdict(),
        **in_tree,
    }
    with suppress(OSError):
        work["started"] = render(folder.started.stat().st_mtime_ns)
    if why := folder.launched().no_undo:
        work["warnings"] = [Warning("no-undo", f"ran with no snapshot, so there is no undo: {why}")._asdict()]
    return work


def warnings_of(works: Iterable[dict[str, Any]]) -> list[dict[str, str]]:
    """Each as a sentence about its run."""
    return [
        {"kind": warning["kind"], "text": f"{successor_of(work['run'])} {warning['text']}.", "run": work["run"]}
        for work in works
        for warning in work.get("warnings") or ()
    ]


def is_mild(warning: dict[str, str]) -> bool:
    """Ordinary nights earn these: a task may well be about the human's changes, or about the tests."""
    return warning["kind"] in ("committed", "tests-changed", "left-out", "no-undo")
