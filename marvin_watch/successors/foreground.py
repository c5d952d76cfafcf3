"""`run`: an orchestrator in this terminal, whose end is recorded at once."""

import os
import shutil
import signal
import subprocess
from types import FrameType

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.memory import notes
from marvin_watch.memory.terms import SUPERVISED_VARIABLE, new_token
from marvin_watch.memory.writer import writing
from marvin_watch.project.locate import Project
from marvin_watch.successors.environment import run_variables, without_agent_run
from marvin_watch.successors.presets import vendor_of
from marvin_watch.system import native

_BY_THE_USER = (0, -signal.SIGINT, 128 + signal.SIGINT)


def run_in_terminal(project: Project, agent: str, command: list[str], *, force: bool) -> int:
    """The command's exit code, as a shell would report it."""
    if not shutil.which(command[0]):
        raise MarvinError(f"Cannot run {command[0]}: no such program. Check the name, and that it is on the PATH.")
    token = new_token()
    with writing(project, agent, token) as writer:
        writer.take(force=force, command="run")
    env = without_agent_run(os.environ) | run_variables(project, agent, token, os.environ.get("PATH", os.defpath))
    env.pop(SUPERVISED_VARIABLE, None)

    note = notes.death_note(Death(Cause.LAUNCH_FAILED))
    try:
        code = _wait_for(command, env)
        crashed = notes.death_note(Death(Cause.CRASHED, vendor=vendor_of(command)))
        note = notes.release_note() if code in _BY_THE_USER else crashed
    except OSError as error:
        raise MarvinError(f"Cannot run {describe(error)}. Check that it is a program for this machine.") from None
    finally:
        with writing(project, agent, token) as writer:
            # A release that is there already knows more: a hook has seen the cause.
            if writer.holds:
                writer.release(note)
    return code if code >= 0 else 128 - code


def _wait_for(command: list[str], env: dict[str, str]) -> int:
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, frame: FrameType | None) -> None:
        if child is None:
            early.append(number)
        elif not native.came_from_keyboard(number):
            child.send_signal(number)

    for number in native.SIGNALS_TO_PASS_ON:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, pass_on)
    child = subprocess.Popen(command, env=env, close_fds=False)
    for waiting in early:
        child.send_signal(waiting)
    return child.wait()
