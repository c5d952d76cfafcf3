"""The watcher's side of a run: start its keeper, ask it to stop, and learn how it went."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from marvin_watch import agents
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.run_ids import is_run_id
from marvin_watch.base.text import one_line
from marvin_watch.base.times import SECOND
from marvin_watch.memory.terms import TOKEN_VARIABLE
from marvin_watch.policy.evidence import NoSnapshot, Outcome, Process
from marvin_watch.policy.state import Run
from marvin_watch.project.config import without_our_variables
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.snapshots.snapshot import Snapshot, SnapshotFailed
from marvin_watch.snapshots.store import Store
from marvin_watch.successors.command import Command, find_program
from marvin_watch.successors.output import RunOutput, outcome_of, while_running
from marvin_watch.successors.run_folder import KEEPER_MODULE, Exit, Launched, RunFolder
from marvin_watch.successors.work import is_mild, take_first_snapshot, tree_work, warnings_of, work_of
from marvin_watch.system import native
from marvin_watch.system.files import (
    LockBusy,
    entries,
    is_locked,
    locked,
    make_folder,
    remove_file,
    replace_file,
    write_atomic,
)

if TYPE_CHECKING:
    from marvin_watch.successors.keeper_guard import KeeperGuard

RUNS_KEPT = 50
_SECONDS_A_SNAPSHOT_KEEPS = 2
_SECONDS_TO_START = 2  # Until then a keeper is left alone: looking for it would slow the start.


class _Look(NamedTuple):
    run: str = ""
    tree: Snapshot | None = None
    changed_at: int = 0
    again: float = 0


class Runs:
    def __init__(self, where: Home) -> None:
        self._home = where
        self._keepers: dict[str, subprocess.Popen[bytes]] = {}
        self._spare: subprocess.Popen[bytes] | None = None
        self._failed: dict[str, Outcome] = {}
        self._guards: dict[str, KeeperGuard] = {}
        self._guard_from = 0.0
        self._outputs: dict[str, RunOutput] = {}
        self._work: dict[str, dict[str, Any]] = {}
        self._snapshots = Store(where.snapshots, where.folder.parent)
        self._looked = _Look()
        self._prepared: tuple[Path, float] | None = None  # The folder of the latest snapshot, and its time.
        self.no_snapshot: NoSnapshot | None = None  # Why the latest failed.
        # Only an earlier watcher can have left a run that the policy state does not know.
        self._inherited = self.names()

    def folder(self, run: str) -> RunFolder:
        return RunFolder(self._home, run)

    def names(self) -> list[str]:
        """The oldest first."""
        return sorted(entry.name for entry in entries(self._home.runs) if is_run_id(entry.name))

    def is_starting(self, run: Run) -> bool:
        return run.id in self._keepers

    def warm_up(self) -> subprocess.Popen[bytes]:
        """A keeper that waits for its run, so that Python starts while the lease is being taken."""
        if self._spare is None or self._spare.poll() is not None:
            self._spare = subprocess.Popen(
                [sys.executable, "-P", "-m", KEEPER_MODULE],
                cwd=self._home.state,
                env=without_our_variables(),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                **native.DETACHED,
            )
        return self._spare

    def cool_down(self) -> None:
        """A keeper that was not needed after all."""
        if spare := self._spare:
            self._spare = None
            with spare:
                spare.kill()

    def take_snapshot(self, project: Project, cwd: Path, now: int) -> None:
        """For the launch that is about to be booked. Sets `no_snapshot` if it fails."""
        try:
            take_first_snapshot(project, self._snapshots, cwd)
            self.no_snapshot = None
        except SnapshotFailed as error:
            self.no_snapshot = NoSnapshot(one_line(str(error), 160).rstrip("."), error.uncommitted, now)
        self._prepared = (cwd, time.monotonic())

    def has_fresh_snapshot(self, cwd: Path) -> bool:
        folder, at = self._prepared or (None, 0)
        return folder == cwd and time.monotonic() - at < _SECONDS_A_SNAPSHOT_KEEPS

    def claim_snapshot(self, run: Run) -> None:
        self._prepared = None
        if not self.folder(run.id).started.exists():
            self._snapshots.forget(run.id)  # A watcher may have died before it could start the run.
            if not self.no_snapshot:
                self._snapshots.begin(run.id, run.night or run.id)

    def start(
        self,
        run: Run,
        command: Command,
        handoff: str,
        max_runtime: int | None,
        spare: Sequence[str] = (),
        launcher: Sequence[str] = (),
        dollars: float | None = None,
        arbitrated: bool = False,
        no_undo: str = "",
    ) -> None:
        """`launcher` is a program that runs the command for us, and `dollars` the most that it may spend."""
        folder = self.folder(run.id)
        make_folder(self._home.logs, parents=False)
        # By rename: the keeper of a watcher that died may be reading an earlier one.
        draft = folder.handoff.with_suffix(".new")
        draft.write_bytes(handoff.encode())
        replace_file(draft, folder.handoff)
        by_file = any(str(folder.handoff) in word for word in command.argv)
        launched = Launched(by_file=by_file)
        if name := agents.vendor_of(command.argv):
            argv, own_cap = (cli := agents.named(name)).capped(command.argv, dollars)
            command = command._replace(argv=argv)
            launched = Launched(name, by_file, str(command.cwd / cli.config_folder(command.env)), own_cap)
        folder.record_launch(launched._replace(no_undo=no_undo))
        spec = {
            "run": run.id,
            "worktree": self._home.worktree,
            "argv": [*launcher, *command.argv] if launcher and find_program(command) else command.argv,
            "cwd": str(command.cwd),
            "env": command.env,
            "mark": {TOKEN_VARIABLE: run.token},
            "max_runtime": max_runtime and max_runtime / SECOND,
            "spare": spare,
            "snapshots": str(self._snapshots.file),
            "permit": run.token if arbitrated else None,
        }
        keeper, self._spare = self.warm_up(), None
        self._keepers[run.id], self._guard_from = keeper, time.monotonic() + _SECONDS_TO_START
        assert keeper.stdin
        # By pipe, not by file: a confined agent may write to our folder.
        with keeper.stdin:
            keeper.stdin.write(json.dumps(spec).encode())

    def fail(self, run: Run, error: Exception) -> None:
        """It could not be brought as far as its keeper."""
        why = " ".join(describe(error).split())
        self._failed = {run.id: Outcome(None, f"could not be started ({why})", misconfigured=True)}

    def stop(self, run: str) -> None:
        folder = self.folder(run)
        make_folder(folder.path)
        if not folder.stop.exists():
            folder.stop.touch()
        self._guard_keeper(run)

    def halt(self, run: str) -> None:
        """Stop it for the human."""
        write_atomic(self.folder(run).halted, b"")
        self.stop(run)

    def has_ended(self, run: str) -> bool:
        return self.folder(run).exit() is not None

    def inspect(self, run: Run, now: int) -> Process:
        process, folder = self._inspect(run, now), self.folder(run.id)
        return replace(process, halted=folder.halted.exists(), unpermitted=folder.unpermitted.exists())

    def _inspect(self, run: Run, now: int) -> Process:
        if failed := self._failed.get(run.id):
            return Process(started=True, ending=failed)
        folder, keeper = self.folder(run.id), self._keepers.get(run.id)
        gave_up = keeper is not None and keeper.poll() is not None
        how = folder.exit()
        if how is None:
            self._guard_keeper(run.id)
        if how is None and (folder.started.exists() or folder.stop.exists() or gave_up):
            with suppress(LockBusy), locked(folder.lock, patience=0):
                how = folder.exit() or self._without_keeper(run)
        started = folder.started.exists() or (gave_up and not folder.stop.exists())
        if not (how or started):
            return Process()
        (output := self.output(run.id)).meter.save()
        ending = how and outcome_of(folder, how, output, now)
        process = (
            Process(started, self._with_progress(run.id, ending)) if ending else while_running(folder, output, now)
        )
        return replace(process, usage=output.meter.usage(), changed_at=0 if ending else self._changed_at(run, now))

    def _with_progress(self, run: str, ending: Outcome) -> Outcome:
        """The snapshots know better than the run's output, which stands only where there are none."""
        work = self._tree_work(run)
        changed = bool(work["commit_count"] or work["file_count"]) if "file_count" in work else ending.changed
        return replace(ending, changed=changed, left_uncommitted=self._left_uncommitted(run))

    def _left_uncommitted(self, run: str) -> bool:
        """Of all that the night's runs have changed. What was uncommitted before them is the human's."""
        with suppress(MarvinError):
            nights = self._snapshots.nights()
            first = next((name for name, night in nights.items() if night == nights.get(run)), run)
            began, ended = self._snapshots.step(first), self._snapshots.step(run)
            if began and ended and ended.after:
                before, after = began.before, ended.after
                is_own = (
                    path not in before.uncommitted or before.files.get(path) != after.files.get(path)
                    for path in after.uncommitted
                )
                return any(is_own)
        return False

    def _changed_at(self, run: Run, now: int) -> int:
        """When a plain command was last seen to change its tree. Looks are spaced by their cost."""
        if self.folder(run.id).launched().cli or (run.confirmed and not run.is_deaf):
            return 0
        last = self._looked if self._looked.run == run.id else _Look(run.id)
        if time.monotonic() >= last.again:
            began = time.monotonic()
            with suppress(MarvinError, OSError):
                if step := self._snapshots.step(run.id):
                    before, tree = last.tree or step.before, step.look()
                    is_new = (tree.repositories, tree.files) != (before.repositories, before.files)
                    last = last._replace(tree=tree, changed_at=now if is_new else last.changed_at)
            self._looked = last = last._replace(again=began + 10 * (time.monotonic() - began))
        return last.changed_at

    def _tree_work(self, run: str) -> dict[str, Any]:
        """Of a run that has ended."""
        if run not in self._work:
            if not self.folder(run).started.exists():
                with suppress(MarvinError):
                    self._snapshots.forget(run)
            self._work = {run: tree_work(self._snapshots, run, ended=True)}
        return self._work[run]

    def work(self, run: str) -> dict[str, Any]:
        """The fields of its `ended` event."""
        return work_of(self.folder(run), self.output(run), self._tree_work(run))

    def warnings(self, night: str, at_work: str | None) -> list[str]:
        """Of that night's runs, the gravest first. `at_work` is the run that has not ended."""
        with suppress(MarvinError):
            runs = [run for run, its_night in self._snapshots.nights().items() if its_night == night]
            works = [{"run": run} | tree_work(self._snapshots, run, ended=run != at_work) for run in runs]
            return [warning["text"] for warning in sorted(warnings_of(works), key=is_mild)]
        return []

    def output(self, run: str) -> RunOutput:
        """Of one run at a time, read up to now."""
        if run not in self._outputs:
            self._outputs = {run: RunOutput(self.folder(run))}
        self._outputs[run].catch_up()
        return self._outputs[run]

    def strays(self, known: Run | None) -> tuple[str, ...]:
        self._inherited = [name for name in self._inherited if is_locked(self.folder(name).lock)]
        return tuple(name for name in self._inherited if not known or name != known.id)

    def tidy(self) -> None:
        """Call between runs."""
        self._keepers = {name: keeper for name, keeper in self._keepers.items() if keeper.poll() is None}
        self._guards.clear()
        self._snapshots.prune()
        for name in self.names()[:-RUNS_KEPT]:
            folder = self.folder(name)
            if not is_locked(folder.lock):
                remove_file(folder.log)
                remove_file(folder.older_log)
                shutil.rmtree(folder.path)

    def _guard(self, run: str) -> "KeeperGuard":
        from marvin_watch.successors.keeper_guard import KeeperGuard  # Not small, and of no use until a launch.

        return self._guards.setdefault(run, KeeperGuard(self.folder(run)))

    def _guard_keeper(self, run: str) -> None:
        if time.monotonic() < self._guard_from:
            return
        if is_locked(self.folder(run).lock):
            self._guard(run).while_locked()
        elif (keeper := self._keepers.get(run)) and keeper.poll() is None:
            self._guard(run).before_lock(keeper.pid)

    def _without_keeper(self, run: Run) -> Exit | None:
        folder = self.folder(run.id)
        if not folder.started.exists():
            return Exit(error="never started")
        if how := self._guard(run.id).while_unlocked(run.token):
            with suppress(OSError):
                folder.record(how)
        return how
