"""`run`: an orchestrator in this terminal, whose end is recorded at once."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import IO, NamedTuple

import psutil

from marvin_watch.agents import vendor_of
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.text import one_line
from marvin_watch.hooks.activity import load_activity
from marvin_watch.hooks.sessions import load_sessions
from marvin_watch.memory.ending import Ending, How, died
from marvin_watch.memory.terms import SUPERVISED_VARIABLE, TOKEN_VARIABLE, new_token
from marvin_watch.memory.writer import Writer, writing
from marvin_watch.project.locate import Project
from marvin_watch.successors import processes
from marvin_watch.successors.environment import run_variables, without_agent_run
from marvin_watch.successors.following import followed
from marvin_watch.successors.own_hooks import with_our_hooks
from marvin_watch.successors.runner import note_runner
from marvin_watch.system import native

# A command that ends this soon after Ctrl-C was ended by it, whatever its exit code.
_SECONDS_TO_OBEY = 5
_PROCESSES_NAMED = 10


class Start(NamedTuple):
    command: list[str]
    env: dict[str, str]
    input: Path | None = None  # In place of our own standard input.


class Opening:
    """What comes before the command."""

    env: Mapping[str, str] = {}
    seconds_on_trial = 0  # A command that fails within these has not died: the human is still there.

    def check(self, command: list[str], env: dict[str, str]) -> None:
        """Raises, before anything has changed, if the program could not be given its arguments."""
        native.to_start(command, env)

    def take(self, writer: Writer, *, force: bool) -> None:
        writer.take(force=force, command="run")

    def prepare(self, start: Start, scratch: Path) -> Start:
        """Once the lease is taken. `scratch` lasts as long as the command."""
        return start


def run_in_terminal(
    project: Project, agent: str, command: list[str], *, force: bool, opening: Opening | None = None
) -> int:
    """The command's exit code, as a shell would report it."""
    opening = opening or Opening()
    env = without_agent_run(os.environ) | dict(opening.env)
    if not native.find_program(command[0], env):
        raise MarvinError(f"Cannot run {command[0]}: no such program. Check the name, and that it is on the PATH.")
    opening.check(command, env)
    token = new_token()
    env |= run_variables(project, agent, token, env.get("PATH", os.defpath))
    env.pop(SUPERVISED_VARIABLE, None)
    terminal = _Terminal()
    with writing(project, agent, token) as writer:
        terminal.catch_signals()  # From here on, no signal may leave the lease taken.
        opening.take(writer, force=force)
        note_runner(project.home)

    ending = died(Death(Cause.LAUNCH_FAILED))
    try:
        with TemporaryDirectory(prefix="marvin-watch-", ignore_cleanup_errors=True) as scratch:
            command, env, given = opening.prepare(Start(command, env), Path(scratch))
            command, env = followed(project, with_our_hooks(command, env, Path.cwd(), Path(scratch)), env)
            with given.open("rb") if given else nullcontext() as stdin:
                trial_ends = time.monotonic() + opening.seconds_on_trial
                code = terminal.run(command, env, stdin)
        crashed = died(Death(Cause.CRASHED, vendor=vendor_of(command)))
        failed = Ending(How.BY_HAND) if time.monotonic() < trial_ends else crashed
        ending = _clean_ending(terminal, code, _is_in_turn(project, token)) or failed
        ended = _end_what_is_left(project, token, died=ending.how is How.DIED)
    except OSError as error:
        raise MarvinError(f"Cannot run {describe(error)}. Check that it is a program for this machine.") from None
    finally:
        with writing(project, agent, token) as writer:
            # A release that is there already knows more: a hook has seen the cause.
            if writer.holds:
                writer.release(ending)
    _say_what_was_ended(ended)
    return code


class _Terminal:
    """Runs the command on our terminal, and notes what the human does to it."""

    def __init__(self) -> None:
        self.interactive = os.isatty(0)
        self._child: subprocess.Popen[bytes] | None = None
        self._caught: dict[int, float] = {}  # When each signal last came.
        self._owed: list[int] = []

    @property
    def closed(self) -> bool:
        # The command may meet the dead terminal, and fail, before the shell has sent us the signal.
        return native.HANG_UP in self._caught or (self.interactive and not os.isatty(0))

    @property
    def interrupted(self) -> bool:
        return signal.SIGINT in self._caught and time.monotonic() - self._caught[signal.SIGINT] < _SECONDS_TO_OBEY

    def catch_signals(self) -> None:
        for number in native.signals_to_pass_on():
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._catch)

    def run(self, command: list[str], env: dict[str, str], stdin: IO[bytes] | None) -> int:
        native.adopt_orphans()
        if self._caught:
            return 128 + next(iter(self._caught))
        self._child = subprocess.Popen(**native.to_start(command, env), stdin=stdin, close_fds=False)
        self._pass_on()
        native.reap_orphans_until(self._child.pid)
        return native.exit_code(self._child.wait())

    def _catch(self, number: int, frame: FrameType | None) -> None:
        self._caught[number] = time.monotonic()
        if not native.came_from_keyboard(number):
            self._owed.append(number)
            self._pass_on()

    def _pass_on(self) -> None:
        # Not by `send_signal`, which may reap the child from under the wait that it interrupts.
        with suppress(IndexError, OSError):
            while self._child and self._child.returncode is None:
                os.kill(self._child.pid, self._owed.pop(0))


def _clean_ending(terminal: _Terminal, code: int, in_turn: bool) -> Ending | None:
    """Nothing if it was a death."""
    if terminal.closed or code - 128 == native.HANG_UP:
        return None if in_turn else Ending(How.BY_HAND)
    if terminal.interrupted or code - 128 == signal.SIGINT or (code == 0 and terminal.interactive):
        return Ending(How.BY_HAND)
    return Ending() if code == 0 else None


def _is_in_turn(project: Project, token: str) -> bool:
    """Only hooks can show it."""
    bound = any(session.token == token for session in load_sessions(project.home)[:1])
    return bound and load_activity(project.home).in_turn


def _end_what_is_left(project: Project, token: str, *, died: bool) -> list[str]:
    """The command may have been only a script or a launcher, whose agent must not work beside a successor."""

    def left(spare: tuple[str, ...]) -> set[psutil.Process]:
        members = processes.Family({TOKEN_VARIABLE: token}, adopter=os.getpid(), spare=spare, attended=True).members()
        # After a release, what has left the terminal's job was meant to stay, as a server is.
        return {each for each in members - _watchers(members) if died or native.in_our_group(each.pid)}

    if not left(()):
        return []
    from marvin_watch.project.in_force import config_in_force  # Slow, and the release is waiting.
    from marvin_watch.project.settings import Launch

    launch = Launch()
    with suppress(MarvinError, OSError):
        launch = config_in_force(project.root).settings.launch
    return processes.end_all(lambda: left(launch.spare))


def _say_what_was_ended(names: list[str]) -> None:
    if not names:
        return
    listed = ", ".join(one_line(name) for name in names[:_PROCESSES_NAMED])
    if len(names) > _PROCESSES_NAMED:
        listed += f" and {len(names) - _PROCESSES_NAMED} more"
    remedy = "To keep a program running next time, add its name to `launch.spare` in the config."
    with suppress(OSError):  # The terminal may be gone.
        print(f"marvin-watch: Ended what the agent had left running: {listed}. {remedy}", file=sys.stderr)


def _watchers(among: set[psutil.Process]) -> set[psutil.Process]:
    """One that a start script began, with all that it runs: nobody else would start the successor."""
    found = set()
    for process in among:
        with suppress(psutil.Error):
            words = [os.path.basename(word).removesuffix(".exe").replace("_", "-") for word in process.cmdline()]
            if ("marvin-watch" in words[:4] and "watch" in words) or processes.is_keeper(process):
                found |= {process, *process.children(recursive=True)}
    return found
