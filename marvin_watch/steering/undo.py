"""`diff` and `undo`: which runs they are about, and who may touch the tree meanwhile."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError, Refused, as_ours
from marvin_watch.base.run_ids import is_run_of, run_id
from marvin_watch.base.text import one_line
from marvin_watch.memory.ending import Ending, How
from marvin_watch.memory.task_store import keep_tasks, load_tasks, read_tasks
from marvin_watch.memory.writer import writing
from marvin_watch.project.locate import Project
from marvin_watch.snapshots import restore
from marvin_watch.snapshots.changes import HEAD, ON_BRANCH, Ref, ref_in_words, refs_of
from marvin_watch.snapshots.diff import ChangedFile, changed_files
from marvin_watch.snapshots.diff import diff as diff_of
from marvin_watch.snapshots.restore import KEPT_REFS, Restore
from marvin_watch.snapshots.store import Step, Store, undone_by
from marvin_watch.snapshots.work import listed
from marvin_watch.state import controls
from marvin_watch.steering import stop
from marvin_watch.system.files import LockBusy, locked

_UNDO = "undo"
_YOUR_OWN_EDITS = (
    "What you changed here yourself while a run was at work counts as the run's, and is taken back too. "
    "A copy is kept: a second `undo` brings it all back, and `marvin-watch diff undo` shows what was taken out."
)


class Undo(NamedTuple):
    """What an undo changes. Paths are from the top of the working tree."""

    runs: tuple[str, ...]  # What it takes back, the oldest first. An earlier undo counts as a run.
    restored: tuple[str, ...]
    deleted: tuple[str, ...]
    git: tuple[str, ...]  # What happens to branches, the index and the stash, in words.
    remarks: tuple[str, ...]
    name: str | None = None  # Once it is done.
    kept: str | None = None  # Where the commits are that left their branches.

    @property
    def is_needed(self) -> bool:
        return bool(self.restored or self.deleted or self.git)

    @property
    def takes_back_an_undo(self) -> bool:
        return is_run_of(self.runs[0], _UNDO)


class Changed(NamedTuple):
    runs: tuple[str, ...]
    files: tuple[ChangedFile, ...]
    ended: bool  # If not, it counts up to now.

    @property
    def added(self) -> int:
        return sum(file.added or 0 for file in self.files)

    @property
    def removed(self) -> int:
        return sum(file.removed or 0 for file in self.files)


def diff(project: Project, run: str | None, *, stat: bool) -> bytes:
    store = Store(project.home.snapshots, project.root)
    return b"".join(diff_of(store, tree, stat=stat) for tree in _by_tree(_steps_of(store, [run] if run else [])))


def changed(project: Project, runs: Sequence[str]) -> Changed:
    """What these runs changed together. With none, as `diff` has it."""
    store = Store(project.home.snapshots, project.root)
    steps = _steps_of(store, runs)
    names = tuple(step.name for step in steps)
    if all(step.after for step in steps):
        return Changed(names, _files_of_ended(store.file, project.root, names), True)
    return Changed(names, _files_of(store, steps), False)


def _steps_of(store: Store, runs: Sequence[str]) -> list[Step]:
    if runs:
        # Of a task's runs, one that never started has no snapshot.
        names = store.nights().keys() & runs or {_named(store, run) for run in runs}
        return [step for name in sorted(names) if (step := store.step(name))]
    nights = {name: night for name, night in store.nights().items() if not is_run_of(name, _UNDO)}
    return [step for step in store.steps_from(_first_of_night(nights)) if not step.undoes]


def _files_of(store: Store, steps: list[Step]) -> tuple[ChangedFile, ...]:
    return tuple(file for tree in _by_tree(steps) for file in changed_files(store, tree))


@lru_cache(maxsize=16)
def _files_of_ended(file: Path, root: Path, runs: tuple[str, ...]) -> tuple[ChangedFile, ...]:
    """They never change, and a page asks for them every few seconds."""
    store = Store(file, root)
    return _files_of(store, [step for run in runs if (step := store.step(run))])


def undo(project: Project, agent: str, run: str | None, confirm: Callable[[Undo], bool]) -> Undo:
    """`confirm` is shown what would change."""
    store = Store(project.home.snapshots, project.root)
    _refuse_while_at_work(project)
    first, cut_short = _what_to_undo(store, run)
    with _alone(project):
        steps = [step for step in store.steps_from(first) if not (cut_short and step.night == cut_short.night)]
        trees = _by_tree(steps)
        with _plans(store, trees) as plans:
            shown = _in_words(steps, plans)
        if not (shown.is_needed or cut_short) or not confirm(shown):
            return shown
        _keep_successors_out(project, agent)
        # The human may have taken their time, so the tree is looked at afresh.
        trees = _by_tree([store.end(step.name) or step for step in steps])
        with _plans(store, trees) as plans:
            name = cut_short.night if cut_short else run_id(time.time_ns(), _UNDO)
            _settle_tasks(project, store, first, name)
            for tree, plan in zip(trees, plans, strict=True):
                _carry_out(store, tree[0], plan, name, first)
            moved = any(plan.refs for plan in plans)
            return _in_words(steps, plans)._replace(name=name, kept=f"{KEPT_REFS}/{name}" if moved else None)


def _what_to_undo(store: Store, run: str | None) -> tuple[str, Step | None]:
    """The first step to take back, and the undo that this finishes, if one was cut short."""
    nights = store.nights()
    latest = store.step(next(reversed(nights), ""))
    first = _named(store, run) if run else None
    if latest and latest.undoes and not latest.after and first in (None, latest.undoes):
        return latest.undoes, latest
    return first or _first_of_night(nights), None


def _first_of_night(nights: dict[str, str]) -> str:
    """Of the latest night. An undo is a night of its own."""
    if not (names := list(nights)):
        raise MarvinError(
            "No run has a snapshot here.",
            "One is taken before a successor starts in a git repository on this machine. "
            "For a run in another worktree, give this command in that worktree.",
        )
    return next(name for name in names if nights[name] == nights[names[-1]])


def _named(store: Store, run: str) -> str:
    """By its name or the start of it. A successor's name stands for its latest run."""
    names = list(store.nights())
    found = [name for name in names if is_run_of(name, run)][-1:] or [name for name in names if name.startswith(run)]
    if len(found) > 1 and run not in found:
        raise MarvinError(f"{len(found)} runs begin with {one_line(run, 80)}.", "Give more of the name.")
    if not found:
        latest = f"The latest are: {', '.join(names[-3:])}." if names else "Neither has any other."
        raise MarvinError(f"No run named {one_line(run, 80)!r} has a snapshot here.", latest)
    return found[0]


def _by_tree(steps: list[Step]) -> list[list[Step]]:
    """Successors may work in different repositories."""
    return [list(tree) for _, tree in groupby(sorted(steps, key=lambda step: step.top), key=lambda step: step.top)]


@contextmanager
def _alone(project: Project) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(project.home.undo_lock, patience=0))
        except LockBusy:
            raise MarvinError("Another `undo` is under way.", "Answer it, or end it.") from None
        yield


@contextmanager
def _plans(store: Store, trees: list[list[Step]]) -> Iterator[list[Restore]]:
    """Raises if one of them cannot be carried out."""
    with ExitStack() as stack:
        plans = [stack.enter_context(restore.planned(store, tree)) for tree in trees]
        for tree, plan in zip(trees, plans, strict=True):
            if plan.conflicts:
                fewer = f", or undo only the last run with `marvin-watch undo {tree[-1].name}`" if tree[1:] else ""
                lost = listed(plan.conflicts)
                raise MarvinError(
                    f"Nothing was undone, because this changed after the run and would be lost: {lost}.\n",
                    f"Keep a copy, and put it back as the run left it{fewer}.",
                )
            restore.refuse_if_locked(plan)
        yield plans


def _refuse_while_at_work(project: Project) -> None:
    if runs := stop.living(project):
        raise MarvinError(f"{runs[0].successor} is at work, so nothing was undone.", "Run `marvin-watch stop` first.")


def _keep_successors_out(project: Project, agent: str) -> None:
    """No watcher launches after this release, on any machine."""
    # Every undo has the same token, so the next can finish for one that was killed between these two writes.
    token, last_run = _UNDO, controls.saved_policy_state(project).run
    try:
        with writing(project, agent, token) as writer:
            _refuse_while_at_work(project)
            # With no watcher, a run that has ended still holds the lease.
            writer.take(force=bool(last_run and last_run.token == writer.local.token))
        with writing(project, agent, token) as writer:
            writer.release(Ending(How.UNDONE))
    except Refused:
        pass  # The agent in charge is the human's own, and stays.
    except (MarvinError, OSError):  # The files must not wait for a shared folder or an arbiter.
        _refuse_while_at_work(project)
        controls.stop(project, agent, time.time_ns())


def _settle_tasks(project: Project, store: Store, first: str, night: str) -> None:
    """A task whose work goes is parked. One whose work comes back is again what it was."""
    earlier = [step for step in store.steps_from(next(iter(store.nights()))) if step.night != night]
    history = [(step.name, step.undoes) for step in earlier]
    before, after = undone_by(history), undone_by([*history, (night, first)])
    with project.home.lock():
        now, tasks = time.time_ns(), load_tasks(project.home)
        with suppress(MarvinError, OSError):  # The files must not wait for a shared folder.
            tasks = read_tasks(project, now)
        for task in tasks.all:
            if task.is_open:
                continue  # The human's own agent has it.
            if (after - before).intersection(task.runs):
                tasks = tasks.with_changed(task.undone(now))
            elif before - after and after.isdisjoint(task.runs[-1:]):
                tasks = tasks.with_changed(task.redone(now))
        keep_tasks(project.home, tasks)


def _carry_out(store: Store, step: Step, plan: Restore, night: str, undoes: str) -> None:
    """In one tree, as a step with snapshots of its own, so that it can be undone."""
    begun = {each.top: each.name for each in store.steps_from(night)}
    name = begun.get(step.top) or (run_id(time.time_ns(), _UNDO) if begun else night)
    if step.top not in begun:
        store.prepare(step.top, step.before.without, plan.paths)
        store.begin(name, night, undoes)
        if lost := plan.files.keys() & store.steps_from(name)[0].before.left_out.keys():
            store.forget(name)
            raise MarvinError(f"Nothing was undone: no copy can be kept of {listed(lost)}.", "Move that away first.")
    try:
        restore.carry_out(plan, night)
        store.end(name)
    except (MarvinError, OSError) as error:
        remedy = "Nothing is lost: mend that, and run `marvin-watch undo` again to finish."
        raise MarvinError(f"The undo was cut short: {as_ours(error).cause.rstrip('.')}.\n", remedy) from None


def _in_words(steps: list[Step], plans: list[Restore]) -> Undo:
    files = {path: version for plan in plans for path, version in plan.files.items()}
    remarks = [
        f"Nobody saw {step.name} end, so all that changed since counts as its work." for step in steps if not step.after
    ]
    remarks += [remark for plan in plans for remark in plan.remarks]
    if files and not all(step.undoes for step in steps):
        remarks.append(_YOUR_OWN_EDITS)
    return Undo(
        runs=tuple(step.name for step in steps),
        restored=tuple(sorted(path for path, version in files.items() if version)),
        deleted=tuple(sorted(path for path, version in files.items() if not version)),
        git=tuple(one_line(words, 400) for plan in plans for words in _git_in_words(plan)),
        remarks=tuple(remarks),
    )


def _git_in_words(plan: Restore) -> Iterator[str]:
    now = refs_of(plan.now)
    for ref, value in sorted(plan.refs.items()):
        yield _ref_change(ref, now.get(ref), value)
    for folder, operation in plan.to_quit.items():
        yield f"end the open {operation}" + (f" in {folder}" if folder else "")
    if plan.index:
        yield "put the index back as it was"
    for _, _, message in plan.stashes:
        yield f"bring back the stash: {message}"


def _ref_change(ref: Ref, now: str | None, value: str | None) -> str:
    words = ref_in_words(ref)
    if value is None:
        return f"delete {words}"
    if ref.name == HEAD and value.startswith(ON_BRANCH):
        return f"put {words} {value}"
    if now and not now.startswith(ON_BRANCH):
        return f"move {words} from {now[:7]} back to {value[:7]}"
    return f"put {words} at {value[:7]}"
