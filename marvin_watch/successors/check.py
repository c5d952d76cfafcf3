"""The project's check, which `done` runs as the agent's own child: in its sandbox, with the output for it to read."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.text import plain
from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.handoff.worktree import begin_look, checkout_used
from marvin_watch.hooks.news import deliver
from marvin_watch.memory.ending import Ending, How
from marvin_watch.memory.task_store import Checked, note_checked
from marvin_watch.memory.tasks import FAILED, NO_CHECK, PASSED
from marvin_watch.memory.terms import load_terms, new_token
from marvin_watch.memory.writer import writing
from marvin_watch.policy.state import Run
from marvin_watch.project import home
from marvin_watch.project.in_force import config_in_force
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Check
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.system import native, process_tree

MOST_OUTPUT, OUTPUT_SHOWN = 100 * 10**6, 8_000  # In bytes.
_MARK = "MARVIN_WATCH_CHECKING"
_SECONDS_BETWEEN_SIGNS = 60  # Gemini CLI ends a command that prints nothing for five minutes.
_EXCUSE = 2 * _SECONDS_BETWEEN_SIGNS * SECOND
_BE_PATIENT = "If your tool cuts this command short, run it again with a longer timeout."
_GIVE_UP = 'If you cannot make it pass, give up with: marvin-watch done --failing --summary "why"'


class Result(NamedTuple):
    failure: str | None  # What the check did, if it did not pass.
    output: str = ""  # The end of it.


def pin(project: Project, run: Run, check: Check) -> Check:
    """At a launch, where the successor can change it neither by the config nor by a variable.

    One with no sandbox could edit the config for the next, so within a night only an edit between runs counts.
    """
    earlier = (term.launch.run for term in load_terms(project.home) if term.launch and term.launch.run != run.id)
    if run.night not in ("", run.id) and (last := next(earlier, None)):
        with suppress(OSError):
            folder = RunFolder(project.home, last)
            configs = filter(Path.exists, (project.home.config, home.user_config_file()))
            if all(file.stat().st_ctime_ns <= folder.ended.stat().st_mtime_ns for file in configs):
                check = _pinned(folder) or check
    home.save(RunFolder(project.home, run.id).check, {"command": check.command, "timeout": check.timeout / SECOND})
    return check


def warnings_of_an_edit(run: RunFolder, check: Check) -> list[dict[str, str]]:
    """If the run was held to another check than this one. Only the human knows whose edit that was."""
    with suppress(MarvinError, OSError):
        if (pinned := _pinned(run)) and (pinned.command, pinned.timeout) != (check.command, check.timeout):
            remedy = "If the edit is yours, save the config again while no successor works"
            return [{"kind": "check-changed", "text": f"went by the [check] as it was before an edit. {remedy}"}]
    return []


def in_the_opening(check: Check) -> str:
    return (
        f"\n`marvin-watch done` first runs the project's check, `{check}`, and fails if that does. Give it a timeout "
        f"of {format_duration(check.timeout)}, or the longest that your tool allows, and wait for its end. {_GIVE_UP}\n"
    )


def _pinned(run: RunFolder) -> Check | None:
    return home.load(run.check, lambda saved: Check(**saved), "Delete it.")


def finish(project: Project, agent: str, token: str | None, summary: str, say: Callable[[str], None]) -> None:
    """`done`. Raises, and leaves the task open, unless the work may count as finished."""
    launch = next((term.launch for term in load_terms(project.home) if term.launch and term.token == token), None)
    pinned = _pinned(RunFolder(project.home, launch.run)) if launch else None
    check, folder = pinned or config_in_force(project.root).settings.check, checkout_used(project.root, Path.cwd())

    def beat(excuse: int, result: str | None = None) -> None:
        with writing(project, agent, token) as writer:
            writer.refuse_to_finish_for_another()
            if writer.holds:
                writer.beat(excuse)
            if result:
                note_checked(project.home, Checked(result, writer.now))

    def still_running(duration: int) -> None:
        beat(_EXCUSE)
        say(f"The check has run for {format_duration(duration)}.")

    can_mend = launch is None or launch.edits
    if can_mend and (operation := _open_operation(folder)):
        beat(0)
        remedy = f"Finish it or abort it, and run `marvin-watch done` again. {_GIVE_UP}"
        raise MarvinError(f"Not done: a {operation} is still open in {folder}.\n", remedy)
    result = NO_CHECK
    if can_mend and check.command:
        beat(_EXCUSE)
        say(f"Running the check, for up to {format_duration(check.timeout)}: {check}\n{_BE_PATIENT}")
        failure, output = run_check(check, folder, still_running)
        if failure:
            beat(0, FAILED)
            remedy = f"Mend the cause, not the check, and run `marvin-watch done` again. {_GIVE_UP}"
            raise MarvinError(f"Not done: the check `{check}` {failure}.\n{output}".strip() + "\n", remedy)
        say("The check passed.")
        result = PASSED
    _refuse_if_told(project, agent, token)
    with writing(project, agent, token) as writer:
        writer.refuse_to_finish_for_another()
        note_checked(project.home, Checked(result, writer.now))
        writer.finish(Ending(How.DONE, summary))


def _refuse_if_told(project: Project, agent: str, token: str | None) -> None:
    """Messages end with the work, so one that came during the check would never be heard."""
    with writing(project, agent, token) as writer:
        is_told = writer.holds and writer.tasks.open and writer.tasks.open.told
    if is_told and (words := deliver(project, writer.term)):
        raise MarvinError(f"Not done yet.\n{words}\n", "Act on that, and run `marvin-watch done` again.")


def give_up(project: Project, agent: str, token: str | None, summary: str) -> None:
    """`done --failing`."""
    tree = begin_look(checkout_used(project.root, Path.cwd()), None, [project.channel])()
    is_untidy = tree is not None and bool(tree.change_count or tree.operation or tree.problem)
    with writing(project, agent, token) as writer:
        writer.refuse_to_finish_for_another()
        failed = writer.tasks.current is not None and writer.tasks.current.check == FAILED
        note_checked(project.home, Checked(FAILED if failed else NO_CHECK, writer.now, is_untidy))
        writer.finish(Ending(How.GAVE_UP, summary))


def _open_operation(folder: Path) -> str | None:
    tree = begin_look(folder, None)()
    return tree.operation if tree and tree.operation != "bisect" else None


def run_check(check: Check, folder: Path, still_running: Callable[[int], None]) -> Result:
    """Nothing that it started outlives this. `still_running` is called each minute, with the time so far."""
    mark, began = {_MARK: new_token()}, time.monotonic()
    try:
        # In our own process group, so that whatever kills `done` as a whole kills it too.
        child = subprocess.Popen(
            **native.to_start(check.command, os.environ | mark, folder),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
    except (OSError, ValueError, MarvinError) as error:
        return Result(f"could not be started ({describe(error)})")
    assert child.stdout
    output = _Output(child.stdout)
    with child, _ended_with_us():
        try:
            output.start()
            failure = _wait(child, output, began, check.timeout / SECOND, still_running)
        finally:
            process_tree.end_all(process_tree.Family(mark, leader=child.pid).members)
            child.kill()
        output.join(timeout=1)
    return Result(failure, output.shown())


def _wait(
    child: "subprocess.Popen[bytes]", output: "_Output", began: float, limit: float, sign: Callable[[int], None]
) -> str | None:
    signs = 0
    while child.poll() is None:
        seconds = time.monotonic() - began
        if output.size > MOST_OUTPUT:
            return f"was stopped after it printed {MOST_OUTPUT // 10**6} MB"
        if seconds > limit:
            return f"was stopped at its timeout of {format_duration(round(limit * SECOND))}"
        if seconds // _SECONDS_BETWEEN_SIGNS > signs:
            signs += 1
            sign(round(seconds) * SECOND)
        time.sleep(0.05)
    return f"failed with exit code {native.exit_code(child.returncode)}" if child.returncode else None


@contextmanager
def _ended_with_us() -> Iterator[None]:
    """SIGTERM, as a CLI sends at its own timeout, would otherwise end us and leave the check running."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    is_ours = threading.current_thread() is threading.main_thread() and not signal.getsignal(signal.SIGTERM)
    if is_ours:
        signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        if is_ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


class _Output(threading.Thread):
    """Keeps only the end, where test runners sum up."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._stream, self._tail, self.size = stream, b"", 0

    def run(self) -> None:
        with suppress(OSError, ValueError):
            while chunk := self._stream.read(2**16):
                self._tail = (self._tail + chunk)[-OUTPUT_SHOWN:]
                self.size += len(chunk)

    def shown(self) -> str:
        text = plain(self._tail.decode(errors="replace")).strip("\n")
        left_out = self.size - len(self._tail)
        return f"[The first {left_out:,} bytes are left out.]\n{text}" if left_out else text
