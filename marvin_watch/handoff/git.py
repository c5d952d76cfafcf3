"""Asking git about a repository that an agent could write to: in limited time, with no lock, and running nothing."""

import os
import subprocess
import time
from concurrent.futures import Future
from pathlib import Path

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.text import one_line
from marvin_watch.project.config import without_our_variables
from marvin_watch.system import native
from marvin_watch.system.threads import meanwhile

# The rest of git's variables could point it at another repository, or name a program.
_PASSED_ON = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_ALLOW_PROTOCOL": "",  # A partial clone would fetch what it lacks, by a command of the config's choice.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
    "NOTHING": "",
}


class GitFailed(MarvinError):
    pass


class Git:
    def __init__(self, folder: Path, deadline: float) -> None:
        """`deadline` is by the monotonic clock."""
        self._folder, self._deadline = folder, deadline
        self._argv = ["git", "--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}"]
        inherited = without_our_variables().items()
        self._env = {name: value for name, value in inherited if not name.startswith("GIT_") or name in _PASSED_ON}

    def turn_filters_off(self) -> None:
        """Call before a question that reads the files. Git has no switch for all filters, so we name each."""
        keys = self.ask("config", "--list", "--name-only", "-z").result().split("\0")
        for driver in {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}:
            # Unlike -c, this takes a name with "=" in it.
            self._argv += [f"--config-env={driver}.{key}=NOTHING" for key in ("clean", "smudge", "process", "required")]

    def ask(self, *words: str) -> Future[str]:
        argv = [*self._argv, *words]
        return meanwhile(lambda: self._output(argv))

    def _output(self, argv: list[str]) -> str:
        try:
            done = subprocess.run(
                **native.to_start(argv, self._env | _VARIABLES, self._folder),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._deadline - time.monotonic(),
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise GitFailed("git did not answer in time") from None
        except (OSError, MarvinError) as error:
            raise GitFailed(f"git could not be run ({describe(error)})") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise GitFailed(f"git exited with code {done.returncode}: {one_line(said)}")
        return os.fsdecode(done.stdout)
