"""`run`: an orchestrator in this terminal, whose end is recorded at once."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import IO, NamedTuple

import psutil

from marvin_watch import agents
from marvin_watch.agents.accounts import account_of
from marvin_watch.agents.dialect import dialect_of
from marvin_watch.agents.interface import Invocation
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.text import one_line
from marvin_watch.hooks.install import with_lasting_hooks
from marvin_watch.hooks.witness import with_transcript
from marvin_watch.memory.ending import Facts, How, ending_of, with_task
from marvin_watch.memory.session_notes import Source
from marvin_watch.memory.task_store import has_fleet, keep_tasks, read_tasks
from marvin_watch.memory.tasks import Tasks
from marvin_watch.memory.terms import (
    SUPERVISED_VARIABLE,
    TOKEN_VARIABLE,
    Agent,
    StartedBy,
    Term,
    load_terms,
    new_token,
    note_start,
)
from marvin_watch.memory.writer import Writer, writing
from marvin_watch.project.locate import PROJECT_VARIABLE, Project
from marvin_watch.successors.environment import run_variables, without_agent_run
from marvin_watch.successors.follower import Follower
from marvin_watch.successors.keeper_guard import is_keeper
from marvin_watch.system import native, process_tree
from marvin_watch.system.process import ref_to

# A command that ends this soon after Ctrl-C was ended by it, whatever its exit code.
_SECONDS_TO_OBEY = 5
_SECONDS_TO_BEGIN = 60  # An agent CLI that fails later had a session, though no hook told us.
_OF_A_TERM = (PROJECT_VARIABLE, TOKEN_VARIABLE, SUPERVISED_VARIABLE)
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
    _require_program(command[0], env)
    opening.check(command, env)
    token = new_token()
    env |= run_variables(project, agent, token, env.get("PATH", os.defpath))
    env.pop(SUPERVISED_VARIABLE, None)
    terminal = _Terminal()
    with writing(project, agent, token) as writer:
        terminal.catch_signals()  # From here on, no signal may leave the lease taken.
        opening.take(writer, force=force)
        term = Term(writer.term, agent, writer.began, _agent_of(project, command, env), token)
        note_start(project.home, term)

    ending, code = ending_of(Facts(took_over=False)), 1
    try:
        with TemporaryDirectory(prefix="marvin-watch-", ignore_cleanup_errors=True) as scratch:
            command, env, given = opening.prepare(Start(command, env), Path(scratch))
            with (
                _followed(project, term, *with_lasting_hooks(command, env, Path.cwd(), Path(scratch))) as (
                    command,
                    env,
                ),
                given.open("rb") if given else nullcontext() as stdin,
            ):
                began = time.monotonic()
                code = terminal.run(command, env, stdin)
        ending = ending_of(_facts(project, term, terminal, code, time.monotonic() - began, opening))
        ended = _end_what_is_left(project, token, died=ending.how is How.DIED)
    except OSError as error:
        raise MarvinError(f"Cannot run {describe(error)}. Check that it is a program for this machine.") from None
    finally:
        with writing(project, agent, token) as writer:
            # A release that is there already knows more: a hook has seen the cause.
            if writer.holds:
                writer.release(ending)
            elif writer.owns_term and ending.how is How.LEFT and terminal.was_left(code):
                keep_tasks(project.home, writer.tasks.left_by(writer.term, writer.now))
    _say_what_was_ended(ended)
    return code


def makes_its_own_worktree(project: Project, command: list[str]) -> bool:
    """Its session then takes that worktree's lease at its first prompt, which only an interactive one does."""
    if not (cli := agents.vendor_of(command)) or project.is_shared or has_fleet(project):
        return False
    dialect = dialect_of(cli)
    has_flag = any(word.partition("=")[0] in dialect.worktree_flags for word in command[1:])
    return has_flag and os.isatty(0) and dialect.is_interactive(command, os.environ, piped=False)


def run_with_hooks_alone(project: Project, agent: str, command: list[str], opening: Opening) -> int:
    """It takes no lease here."""
    env = without_agent_run(os.environ)
    _require_program(command[0], env)
    env |= run_variables(project, agent, "", env.get("PATH", os.defpath))
    env = {name: text for name, text in env.items() if name not in _OF_A_TERM}
    terminal = _Terminal()
    terminal.catch_signals()
    with TemporaryDirectory(prefix="marvin-watch-", ignore_cleanup_errors=True) as scratch:
        command, env, _ = opening.prepare(Start(command, env), Path(scratch))
        return terminal.run(*with_lasting_hooks(command, env, Path.cwd(), Path(scratch)), None)


def _require_program(name: str, env: Mapping[str, str]) -> None:
    if not native.find_program(name, env):
        raise MarvinError(f"Cannot run {name}: no such program. Check the name, and that it is on the PATH.")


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

    @property
    def terminated(self) -> bool:
        return signal.SIGTERM in self._caught

    def was_left(self, code: int) -> bool:
        """By `/exit` or Ctrl-C."""
        return not (self.closed or self.terminated) and (code in (0, 128 + signal.SIGINT) or self.interrupted)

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


def _agent_of(project: Project, command: list[str], env: dict[str, str]) -> Agent:
    agent = Agent(runner=ref_to(os.getpid()), folder=os.getcwd(), started_by=StartedBy.RUN)
    if not (cli := agents.vendor_of(command)):
        return agent
    interactive = os.isatty(0) and dialect_of(cli).is_interactive(command, env, piped=False)
    account = str(account_of(agents.named(cli), env, command))
    return agent._replace(cli=cli, account=account, attended=interactive and not has_fleet(project))


def _facts(project: Project, term: Term, terminal: _Terminal, code: int, seconds: float, opening: Opening) -> Facts:
    closed = terminal.closed or code - 128 == native.HANG_UP
    facts = Facts(
        term.agent.spends,
        by_hand=not closed and (terminal.interrupted or code - 128 == signal.SIGINT),
        closed=closed,
        exit_code=code,
        at_terminal=terminal.interactive,
        on_trial=seconds < opening.seconds_on_trial,
    )
    tasks = Tasks()
    with suppress(MarvinError, OSError):
        tasks = read_tasks(project, time.time_ns())
    # Its hooks may have begun later terms, and may have given way to another session since.
    term = next((each for each in load_terms(project.home) if each.token == term.token), term)
    task = with_transcript(tasks, term).current
    if not (term.agent.session or (task and task.term == term.id and task.spoke >= term.began)):
        failed_at_once = 0 < code < 128 and seconds < _SECONDS_TO_BEGIN and not (facts.by_hand or closed)
        was_quit = term.agent.attended and (code == 0 or facts.by_hand)  # Before its first prompt.
        return facts._replace(began=not (term.agent.cli and failed_at_once), attended=was_quit)
    if term.agent.attended:
        terminated = terminal.terminated or code - 128 == signal.SIGTERM or (term.closed and code != 0)
        facts = facts._replace(attended=True, closed=closed or terminated)
    return with_task(facts, task, term.id)


def _end_what_is_left(project: Project, token: str, *, died: bool) -> list[str]:
    """The command may have been only a script or a launcher, whose agent must not work beside a successor."""

    def left(spare: tuple[str, ...]) -> set[psutil.Process]:
        members = process_tree.Family(
            {TOKEN_VARIABLE: token}, adopter=os.getpid(), spare=spare, attended=True
        ).members()
        # After a release, what has left the terminal's job was meant to stay, as a server is.
        return {each for each in members - _watchers(members) if died or native.in_our_group(each.pid)}

    if not left(()):
        return []
    from marvin_watch.project.in_force import config_in_force  # Slow, and the release is waiting.
    from marvin_watch.project.settings import Launch

    launch = Launch()
    with suppress(MarvinError, OSError):
        launch = config_in_force(project.root).settings.launch
    return process_tree.end_all(lambda: left(launch.spare))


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
            if ("marvin-watch" in words[:4] and "watch" in words) or is_keeper(process):
                found |= {process, *process.children(recursive=True)}
    return found


@contextmanager
def _followed(project: Project, term: Term, command: list[str], env: dict[str, str]) -> Iterator[Invocation]:
    """The command and environment to run. Where no flag can give a CLI our hooks, we follow its transcript."""
    cli = term.agent.cli
    how = agents.named(cli).follow(command, env) if cli else None
    start = Invocation(how.argv, env | how.env) if how else Invocation(command, env)
    if not how or not how.session:
        yield start
        return
    follower = Follower(project, term, command, Source(term.began, cli, how.session, pattern=how.transcripts))
    with follower.following():
        yield start
