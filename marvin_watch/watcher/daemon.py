"""The `watch` process: its projects, its signals, its pulse and its service manager."""

import os
import signal
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from marvin_watch.alerts.courier import Lanes
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.fleet import Progress
from marvin_watch.policy.state import Kind
from marvin_watch.project import presence
from marvin_watch.project.in_force import config_in_force
from marvin_watch.project.locate import home_at, in_worktree, project_root
from marvin_watch.project.worktrees import Worktree, delete_forgotten, worktrees_in_use
from marvin_watch.state.lock import WatcherLock, WorktreeLock
from marvin_watch.successors.runs import Runs
from marvin_watch.system import native
from marvin_watch.system.files import real_path
from marvin_watch.watcher.background import make_way
from marvin_watch.watcher.engine import Engine
from marvin_watch.watcher.file_events import FileEvents
from marvin_watch.watcher.journal import Journal
from marvin_watch.watcher.project_loop import ConfigEdits, ProjectLoop, WorktreeLoop
from marvin_watch.watcher.timing import Clock

_SECONDS_TO_CLOSE = 5  # Only a disk that hangs takes this long.
_SECONDS_BETWEEN_OPENINGS = 60


class Daemon:
    def __init__(
        self, folders: list[str | None], journal: Journal, progress: Progress, *, dry_run: bool, on_demand: bool = False
    ) -> None:
        self._journal, self._progress, self._dry_run = journal, progress, dry_run
        self._on_demand, self._is_alone = on_demand, len(folders) == 1
        self._clock = Clock()
        self._locks = ExitStack()
        # Absolute, as the folder that we were started in may be gone when one is tried again.
        self._unopened: dict[str | None, str] = {folder and str(real_path(folder)): "" for folder in folders}
        self._roots: dict[Path, tuple[ConfigEdits, WatcherLock | None]] = {}
        self._loops: list[ProjectLoop] = []

    async def run(self) -> None:
        with self._locks:
            engines = self._open_projects()
            self._events, self._lanes = FileEvents(len(engines), self._warn), Lanes()
            async with anyio.create_task_group() as tasks:
                self._start(engines, tasks)
                tasks.start_soon(self._events.run)
                tasks.start_soon(self._pulse)
                tasks.start_soon(self._retry_unopened, tasks)
                await self._until_stopped(tasks)
                native.notify_service_manager("STOPPING=1")
                self._events.close()
                tasks.cancel_scope.cancel()
            with anyio.move_on_after(_SECONDS_TO_CLOSE):
                async with anyio.create_task_group() as last_steps:
                    for loop in self._loops:
                        last_steps.start_soon(partial(to_thread.run_sync, loop.engine.close, abandon_on_cancel=True))

    def _open_projects(self) -> list[Engine]:
        """A broken project is reported and tried again later, unless there is no other."""
        engines, errors = [], {}
        for folder in list(self._unopened):
            try:
                engines += self._open(folder)
                del self._unopened[folder]
            except (MarvinError, OSError) as error:
                errors[folder] = error
        if errors and not engines and not self._loops:
            raise MarvinError("\n".join(map(describe, errors.values())))
        for folder, fault in errors.items():
            if self._unopened[folder] != describe(fault):
                self._unopened[folder] = describe(fault)
                self._report_unopened(Path(folder or ".").absolute().name, describe(fault), engines)
        return engines

    def _report_unopened(self, name: str, why: str, opened: list[Engine]) -> None:
        self._journal.write(name, "error", f"Not watched: {why}", time.time_ns())
        # Its own alert URLs are in the config that could not be read, so another project's have to serve.
        engines = [*opened, *(loop.engine for loop in self._loops)]
        messenger = max(engines, key=lambda engine: bool(engine.settings.alerts.urls))
        messenger.tell(Kind.FAULT, f"{name} is not being watched", why, "It is tried again every minute.")
        for loop in self._loops:
            loop.wake()

    def _open(self, folder: str | None) -> list[Engine]:
        if (root := home_at(project_root(folder)).main.root) in self._roots:
            return []
        project, settings, _ = config = config_in_force(root)
        if project.config_fault and not (settings.alerts.urls or settings.successor):
            raise project.config_fault  # The last good config could tell nobody, so failing is the louder way.
        if not self._dry_run:
            make_way(project.home, on_demand=self._on_demand)
        with ExitStack() as on_failure:
            lock = None if self._dry_run else on_failure.enter_context(closing(WatcherLock(project.home)))
            engine = Engine(project, settings, self._clock, self._journal, lock, Runs(project.home))
            self._locks.push(on_failure.pop_all())
        if lock:
            presence.note_running(project.home, on_demand=self._on_demand, alone=self._is_alone)
        engine.show_progress = self._progress
        self._clock.suit(settings.watch.quiet_after)
        self._roots[root] = ConfigEdits(engine, config), lock
        return [engine]

    def _start(self, engines: list[Engine], tasks: TaskGroup) -> None:
        for engine in engines:
            edits, lock = self._roots[engine.project.root]
            loop = ProjectLoop(engine, self._events, self._lanes, edits)
            self._loops.append(loop)
            tasks.start_soon(loop.run)
            tasks.start_soon(self._follow_worktrees, loop, lock, tasks)

    async def _follow_worktrees(self, main: ProjectLoop, lock: WatcherLock | None, tasks: TaskGroup) -> None:
        """After each tick of the main checkout, every worktree in use has a loop, and no other has."""
        loops: dict[str, WorktreeLoop] = {}
        refused: set[str] = set()
        thread = anyio.CapacityLimiter(1)

        async def serve(name: str, loop: WorktreeLoop) -> None:
            await loop.run()
            self._loops.remove(loops.pop(name))
            main.wake()  # It may only have been moved.

        if lock:
            await to_thread.run_sync(
                delete_forgotten, main.engine.project.home, time.time_ns(), abandon_on_cancel=True, limiter=thread
            )
        while True:
            ticked = anyio.Event()
            main.on_tick = ticked.set
            homes = await to_thread.run_sync(_worktrees_of, main.engine, lock, abandon_on_cancel=True, limiter=thread)
            for name, loop in loops.items():
                if name not in homes:
                    loop.end()
                elif loop.is_behind:
                    loop.wake()
            for name in homes.keys() - loops.keys():
                try:
                    loops[name] = self._worktree_loop(main.engine, lock, homes[name])
                except (MarvinError, OSError) as error:
                    if name not in refused and homes[name].is_there:
                        refused.add(name)
                        main.engine.tell(Kind.FAULT, f"{homes[name].top.name} is not being watched", describe(error))
                        main.wake()
                else:
                    self._loops.append(loops[name])
                    tasks.start_soon(serve, name, loops[name])
            await ticked.wait()

    def _worktree_loop(self, main: Engine, lock: WatcherLock | None, home: Worktree) -> WorktreeLoop:
        own_lock = WorktreeLock(lock, home) if lock else None
        project = in_worktree(main.project, home)
        engine = Engine(project, main.settings, self._clock, self._journal, own_lock, Runs(home))
        return WorktreeLoop(engine, self._events, self._lanes, main, home)

    async def _retry_unopened(self, tasks: TaskGroup) -> None:
        while self._unopened:
            await anyio.sleep(_SECONDS_BETWEEN_OPENINGS)
            self._start(self._open_projects(), tasks)

    async def _until_stopped(self, tasks: TaskGroup) -> None:
        if native.RELOAD_SIGNAL is None:  # Windows: Ctrl-C cancels the whole run.
            await anyio.sleep_forever()
            return
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.Signals(native.RELOAD_SIGNAL)) as signals:
            native.notify_service_manager("READY=1")
            async for number in signals:
                if number != native.RELOAD_SIGNAL:
                    return
                for loop in self._loops:
                    loop.reload()
                self._start(self._open_projects(), tasks)

    async def _pulse(self) -> None:
        """Keeps the clock read, wakes every project after a sleep, and feeds systemd's watchdog."""
        watchdog = os.environ.get("WATCHDOG_USEC", "")
        feed_every = int(watchdog) * 1000 // 3 if watchdog.isdecimal() and int(watchdog) else None
        reading = self._clock.read()
        noted, thread = reading.now, anyio.CapacityLimiter(1)
        while True:
            await anyio.sleep(min(self._clock.pulse, feed_every or self._clock.pulse) / SECOND)
            before, reading = reading, self._clock.read()
            if not reading.follows(before):
                for loop in self._loops:
                    loop.wake()
            if abs(reading.now - noted) > presence.SECONDS_BETWEEN_PULSES * SECOND and not self._dry_run:
                noted = reading.now
                with anyio.move_on_after(0.1):  # A disk that hangs must not pass for a sleep.
                    await to_thread.run_sync(self._note_pulse, abandon_on_cancel=True, limiter=thread)
            if feed_every and not self._wants_restart():
                native.notify_service_manager("WATCHDOG=1")

    def _note_pulse(self) -> None:
        for loop in self._loops[:]:
            if not isinstance(loop, WorktreeLoop):
                presence.note_pulse(loop.engine.project.home)

    def _wants_restart(self) -> bool:
        """Not for one project among others that work, nor where it mends nothing: it would end the reminders."""
        return all(loop.failing for loop in self._loops) and any(loop.restart_may_help for loop in self._loops)

    def _warn(self, text: str) -> None:
        for loop in self._loops:
            loop.engine.log("warning", text)


def _worktrees_of(main: Engine, lock: WatcherLock | None) -> dict[str, Worktree]:
    with suppress(MarvinError, OSError):
        if not main.project.is_shared and (lock is None or lock.is_held):
            return {home.worktree: home for home in worktrees_in_use(main.project.home)}
    return {}
