"""One project's waiting: for an event or a deadline, for deliveries, and between pings."""

import os
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from marvin_watch.alerts.courier import Courier, Lanes
from marvin_watch.alerts.outbox import Destination
from marvin_watch.alerts.ping import ping
from marvin_watch.alerts.wording import Notification
from marvin_watch.arbiter.store import InUse, id_of, id_store, path_of, read_or_make
from marvin_watch.base.errors import MarvinError, as_ours, describe
from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.memory.own_records import write_record
from marvin_watch.policy.state import Kind
from marvin_watch.project.config import contents, remember, saved_layers
from marvin_watch.project.in_force import Config, config_in_force, note_variables, read_edit
from marvin_watch.project.locate import Project, in_worktree
from marvin_watch.project.trust import read_membership
from marvin_watch.project.worktrees import Worktree
from marvin_watch.state.lock import Away, Displaced, is_watched
from marvin_watch.state.records import VERSION
from marvin_watch.system.files import LockBusy
from marvin_watch.system.process_tree import outlasts
from marvin_watch.watcher.engine import Engine, Hints
from marvin_watch.watcher.file_events import FileEvents, Places, matters, places_of

# A save can take several writes, and each may leave a valid file. So it has to stand unchanged for a while.
_TAKEN_UP_AFTER = SECOND
# A slip that is mended at once is not worth an alert.
_TOLD_AFTER = 3 * SECOND

_RETRY_AFTER_FAILURE = 10 * SECOND
_STUCK_AFTER = 30 * SECOND
_SECONDS_TO_RELEASE = 0.03  # About as long as `run` takes to record the end of its agent.


# Taking up a config that was saved under a running watcher, and telling the human of one that cannot be.


class ConfigEdits:
    def __init__(self, engine: Engine, config: Config) -> None:
        self._engine, self._home = engine, engine.project.home
        self._in_force = config.layers
        self._seen: list[bytes] | None = contents(config.layers)
        self._seen_at = time.monotonic_ns()
        self._fault: MarvinError | None = None
        self._logged = self._told = self.asked = False  # `asked`: by a signal, so the save is known to be complete.
        if not engine.dry_run:
            remember(self._home, config.layers)
            note_variables(self._home)

    def before_tick(self) -> None:
        asked, self.asked, self._fault = self.asked, False, None
        saved = self._saved()
        if saved != self._seen:
            self._seen, self._seen_at, self._logged = saved, time.monotonic_ns(), False
        if saved == contents(self._in_force) and not (asked or self._told):
            return
        if asked or self._has_stood(_TAKEN_UP_AFTER):
            try:
                config = read_edit(self._engine.project)
            except (MarvinError, OSError) as error:
                self._fault = as_ours(error)
            else:
                if contents(config.layers) == saved:
                    self._in_force, self._told = config.layers, False
                    self._engine.reconfigure(config.project, config.settings)

    def after_tick(self) -> int | None:
        """Returns how soon to look again. Only a tick shows that the folder is still ours to write in."""
        if not self._engine.dry_run:
            remember(self._home, self._in_force)
        if self._fault and not self._logged:
            self._logged = True
            self._engine.log("warning", f"The old config stays in force. {self._fault}")
        if self._fault and not self._told and self._has_stood(_TOLD_AFTER):
            self._told = True
            next_step = f"{self._fault.remedy} Until then the last good config stays in force.".strip()
            self._engine.tell(Kind.FAULT, "the config cannot be used", self._fault.cause, next_step)
        if self._seen == contents(self._in_force) and not self._told:
            return None
        # No event comes for a file that is closed, or that returns.
        return _TOLD_AFTER if self._told and self._fault else _TAKEN_UP_AFTER // 2

    def _saved(self) -> list[bytes] | None:
        with suppress(OSError):  # Reading the edit has words for it.
            return contents(saved_layers(self._home))
        return None

    def _has_stood(self, duration: int) -> bool:
        return time.monotonic_ns() - self._seen_at >= duration


# Saying in the channel which arbiter this watcher uses, for `doctor` on the other machines.


async def keep_naming(engine: Engine, scope: anyio.CancelScope) -> None:
    """For as long as the setting stays. It asks again in each quiet window, as an emptied arbiter gets a new id."""
    project, said = engine.project, None
    in_thread = partial(to_thread.run_sync, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
    with scope:
        while project.arbiter:
            found = await in_thread(_find, project)
            with suppress(MarvinError, OSError):  # The ticks report a channel or a key that cannot be used.
                if said != (named := found or said or ""):
                    await in_thread(_say, project, named)
                    said = named
            await anyio.sleep(engine.settings.watch.quiet_after / SECOND / (1 if found and said == found else 10))
        with suppress(OSError):
            await in_thread((project.channel / path_of(project.agent)).unlink)


def _find(project: Project) -> str:
    assert project.arbiter
    with suppress(MarvinError):  # And they alert of an arbiter that is lost.
        return id_of(read_or_make(id_store(project.arbiter, project.home)))
    return ""


def _say(project: Project, arbiter: str) -> None:
    record = InUse(VERSION, project.ferryman_id or "", project.agent, time.time_ns(), arbiter)
    write_record(record, project, read_membership(project).keyring)


class ProjectLoop:
    """Ticks run in a thread of their own, so that a slow or hung disk holds up no other project."""

    def __init__(self, engine: Engine, events: FileEvents, lanes: Lanes, edits: ConfigEdits | None) -> None:
        self.engine, self._events, self._lanes, self._edits = engine, events, lanes, edits
        self.on_tick: Callable[[], None] = lambda: None
        self.failing = False  # Its ticks hang or raise.
        self.restart_may_help = False
        self._hints = Hints()
        self._woken, self._ticked = anyio.Event(), anyio.Event()
        self._alarm_stands, self._next_alarm = False, 0.0
        self._sights = 0  # How often the channel has come back.
        self._replaced = False  # By a project that a new watcher could take up.
        self._awaited: set[int] = set()
        self._served: dict[str, object] = {}
        self._listening, self._naming = anyio.CancelScope(), anyio.CancelScope()
        self._thread, self._ping_thread = anyio.CapacityLimiter(1), anyio.CapacityLimiter(1)

    def on_file(self, path: str) -> None:
        if matters(self.engine.project, path):
            self._hints.files.add(path)
            self.wake()

    def on_gap(self, all_watched: bool) -> None:
        self._hints.sweep, self._hints.all_watched = True, all_watched
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    def reload(self) -> None:
        if self._edits:
            self._edits.asked = True
        self.wake()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            self._courier = Courier(self.engine.state.outbox, self._lanes, tasks, self._report_delivery)
            self._courier.look()
            if self._edits:
                tasks.start_soon(self._ping)
            while True:
                hints, self._hints = self._hints, Hints(all_watched=self._hints.all_watched)
                self._woken = anyio.Event()
                wake_at = await self._tick_watchfully(hints)
                self._courier.look()
                self._ticked.set()
                self.on_tick()
                self._start_helpers(tasks)
                with anyio.move_on_after((wake_at - time.time_ns()) / SECOND + 0.001):
                    await self._woken.wait()

    def _start_helpers(self, tasks: TaskGroup) -> None:
        """The tasks that serve what the engine has now: a new config or a new holder needs new ones."""
        engine = self.engine
        if self._edits and self._is_new("destinations", engine.state.outbox.destinations):
            tasks.start_soon(self._check_urls, engine.state.outbox.destinations)
        if self._is_new("buttons", engine.buttons):
            self._listening.cancel()
            self._listening = anyio.CancelScope()
            tasks.start_soon(self._listen, self._listening)
        if self._is_new("link", engine.link):
            tasks.start_soon(self._consult)
        if not engine.dry_run and self._is_new("arbiter", engine.project.arbiter):
            self._naming.cancel()
            self._naming = anyio.CancelScope()
            tasks.start_soon(keep_naming, engine, self._naming)
        for pid in set(engine.holder_processes) - self._awaited:
            self._awaited.add(pid)
            tasks.start_soon(self._wake_at_exit, pid)

    def _is_new(self, what: str, value: object) -> bool:
        is_new = what not in self._served or self._served[what] != value
        self._served[what] = value
        return is_new

    async def _tick_watchfully(self, hints: Hints) -> int:
        async with anyio.create_task_group() as guard:
            guard.start_soon(self._notice_hang)
            try:
                wake_at, places = await to_thread.run_sync(
                    self._tick, hints, abandon_on_cancel=True, limiter=self._thread
                )
                self._events.follow(self, places)
                self._recover()
            except Exception as error:  # A fault of ours in one project must end neither it nor the others.
                self._fail_for(error)
                self._hints.sweep, wake_at = True, time.time_ns() + _RETRY_AFTER_FAILURE
            guard.cancel_scope.cancel()
        return wake_at

    def _tick(self, hints: Hints) -> tuple[int, Places]:
        engine = self.engine
        if self._edits:
            self._edits.before_tick()
        was_blind = engine.plan is not None and engine.plan.evidence.blind
        try:
            wake_at = engine.tick(hints)
        except Displaced:
            self._replaced = self._edits is not None and _can_be_taken_up(engine.project)
            raise
        if self._edits and (soon := self._edits.after_tick()):
            wake_at = min(wake_at, time.time_ns() + soon)
        if was_blind and engine.observer.survey:
            self._sights += 1
        return wake_at, places_of(engine.project, engine.observer.surveyor.fleet, engine.transcript, self._sights)

    async def _listen(self, scope: anyio.CancelScope) -> None:
        if buttons := self.engine.buttons:
            from marvin_watch.watcher.taps import Listener

            with scope:
                await Listener(self.engine, buttons, self.wake).run()

    async def _consult(self) -> None:
        link, thread = self.engine.link, anyio.CapacityLimiter(1)
        while link and not link.closed:
            await to_thread.run_sync(link.serve, abandon_on_cancel=True, limiter=thread)
            self.wake()

    async def _wake_at_exit(self, pid: int) -> None:
        thread, running = anyio.CapacityLimiter(1), True
        while running and (seconds := self.engine.holder_processes.get(pid)):
            running = await to_thread.run_sync(outlasts, pid, seconds, abandon_on_cancel=True, limiter=thread)
        self._awaited.remove(pid)
        self.wake()
        await anyio.sleep(_SECONDS_TO_RELEASE)
        self.wake()

    async def _notice_hang(self) -> None:
        patience = min(_STUCK_AFTER, max(self.engine.settings.watch.quiet_after * 2, _STUCK_AFTER // 2))
        progress, idle = None, 0
        while True:  # In steps, so that a freeze of the whole process counts as one.
            await anyio.sleep(patience / 10 / SECOND)
            idle = idle + 1 if progress == self.engine.progress else 0
            progress = self.engine.progress
            if idle >= 10:
                hung_for = format_duration(patience * idle // 10)
                self._fail(f"Reading {self.engine.project.channel} has hung for {hung_for}. Is a mount down?")

    def _fail_for(self, error: Exception) -> None:
        if isinstance(error, Displaced):
            next_step = "Put it back as it was, or stop this watcher and start one in the project's folder."
            self._fail(str(error), next_step, restart_may_help=self._replaced)
            return
        if isinstance(error, LockBusy):
            self._fail(error.cause, error.remedy, restart_may_help=False)
            return
        if not self.failing:
            self.engine.log("warning", traceback.format_exc())
        self._fail(f"It meets an error that it cannot handle: {type(error).__name__}: {describe(error)}")

    def _fail(
        self,
        reason: str,
        next_step: str = "Look at the watcher's log, and run `marvin-watch doctor`.",
        *,
        restart_may_help: bool = True,
    ) -> None:
        """Said again every `remind_every` while it lasts, and no more often if it comes and goes."""
        self.failing, self.restart_may_help = True, restart_may_help
        if anyio.current_time() >= self._next_alarm:
            self._alarm_stands = True
            self._next_alarm = anyio.current_time() + self.engine.settings.alerts.remind_every / SECOND
            self.engine.tell(Kind.FAULT, "the watcher is not working", reason, next_step)
            self._courier.look()

    def _recover(self) -> None:
        if self._alarm_stands:
            reason = "It can read the shared folder, and will notice a death."
            self.engine.tell(Kind.ALL_CLEAR, "all clear, the watcher works again", reason)
        self.failing = self._alarm_stands = False

    def _report_delivery(self, notification: Notification, destination: Destination, failure: str | None) -> None:
        fields = {"kind": notification.kind, "destination": destination.label}
        if failure:
            self.engine.log("undelivered", f"{destination.label}: {failure}. It will be tried again.", **fields)
        else:
            self.engine.log("sent", f"{destination.label} has the alert.", **fields)
        self.wake()  # To save the outbox, and to tell the other watchers.

    async def _check_urls(self, destinations: list[Destination]) -> None:
        for destination in destinations:
            if fault := await self._lanes.check(destination):
                self.engine.log("warning", f"alerts.{destination.label} in {self.engine.project.home.config}: {fault}.")

    async def _ping(self) -> None:
        failure = None
        while not self.engine.dry_run:
            # Only straight after a tick: a ping from a timer would prove nothing.
            self._ticked = anyio.Event()
            await self._ticked.wait()
            alerts, watch = self.engine.settings.alerts, self.engine.settings.watch
            if alerts.ping_url and self._is_working():
                url, before = alerts.ping_url.get_secret_value(), failure
                failure = await to_thread.run_sync(ping, url, abandon_on_cancel=True, limiter=self._ping_thread)
                if failure and failure != before:
                    self.engine.log("warning", f"ping_url: {failure}.")
                await anyio.sleep(min(alerts.ping_every, watch.quiet_after // 3) / SECOND)
                self.wake()

    def _is_working(self) -> bool:
        """It could see a death now, and tell someone."""
        plan, state = self.engine.plan, self.engine.state
        judging = plan is not None and not plan.evidence.blind and plan.now >= plan.policy_state.settled_at
        return judging and not (self.failing or state.fault or state.outbox.is_failing())


class WorktreeLoop(ProjectLoop):
    """It takes its config from the main checkout's engine, whose loop also pings and reports on the config."""

    def __init__(self, engine: Engine, events: FileEvents, lanes: Lanes, main: Engine, home: Worktree) -> None:
        super().__init__(engine, events, lanes, None)
        self._main, self._home = main, home
        self._running, self._erred = anyio.CancelScope(), False

    @property
    def is_behind(self) -> bool:
        return self.engine.settings is not self._main.settings

    async def run(self) -> None:
        with self._running:
            await super().run()
        self._events.forget(self)
        await to_thread.run_sync(self._let_go, abandon_on_cancel=True)

    def end(self) -> None:
        self._running.cancel()

    def _tick(self, hints: Hints) -> tuple[int, Places]:
        if self.is_behind and not self._main.project.is_shared:
            self.engine.reconfigure(in_worktree(self._main.project, self._home), self._main.settings)
        return super()._tick(hints)

    def _fail_for(self, error: Exception) -> None:
        """A worktree is removed file by file, so an error counts only if it is still there at the next try."""
        if isinstance(error, Away):
            return
        if isinstance(error, Displaced):
            self.end()
        elif self._erred:
            super()._fail_for(error)
        self._erred = True

    def _recover(self) -> None:
        self._erred = False
        super()._recover()

    def _is_for_good(self) -> bool:
        """Not if only the main checkout is away, as while it is moved."""
        return self._main.project.is_shared or not os.path.lexists(self._home.top / ".git")

    def _let_go(self) -> None:
        """No successor may work on with nobody to follow it."""
        engine = self.engine
        engine.runs.cool_down()
        with suppress(MarvinError, OSError):
            run = engine.state.policy_state.run
            if run and not engine.dry_run and self._is_for_good():
                engine.runs.stop(run.id)


def _can_be_taken_up(project: Project) -> bool:
    """Whether what now stands at the project's path has a good config, and no watcher."""
    with suppress(MarvinError, OSError):
        if project.home.config.is_file() and not is_watched(project.home):
            return not config_in_force(project.root).project.config_fault
    return False
