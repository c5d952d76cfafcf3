"""The one way to run git: in limited time, with no terminal, and leaving no process behind."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.git_config import config_variables
from marvin_watch.base.text import one_line
from marvin_watch.system import native
from marvin_watch.system.files import read_regular
from marvin_watch.system.threads import meanwhile

# The rest of git's variables could point it at another repository, or name a program.
_PASSED_ON = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_ALLOW_PROTOCOL": "",  # A partial clone would fetch what it lacks, by a command of the config's choice.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
}
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
_RUN_NOTHING = [("core.fsmonitor", ""), ("core.hooksPath", os.devnull)]


class GitFailed(MarvinError):
    pass


class GitHung(GitFailed):
    pass


class Answer(NamedTuple):
    code: int
    output: bytes
    errors: str


class Git(NamedTuple):
    folder: Path
    deadline: float  # By the monotonic clock.
    env: Mapping[str, str]

    @classmethod
    def careful(cls, folder: Path, deadline: float) -> "Git":
        """For a repository that an agent could write to: it takes no lock to read, and runs no hook."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name in _PASSED_ON or not name.upper().startswith(("GIT_", "MARVIN_WATCH_"))
        }
        return cls(folder, deadline, inherited | _VARIABLES).with_config(_RUN_NOTHING)

    def with_config(self, settings: Iterable[tuple[str, str]]) -> "Git":
        return self.with_variables(**config_variables(self.env, list(settings)))

    def with_variables(self, **variables: str) -> "Git":
        return self._replace(env={**self.env, **variables})

    def without_filters(self) -> "Git":
        """For a command that reads the files. Git has no switch for all filters, so we name each."""
        keys = self.text("config", "--list", "--name-only", "-z").split("\0")
        drivers = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
        off = {"clean": "", "smudge": "", "process": "", "required": "false"}
        return self.with_config((f"{driver}.{key}", value) for driver in drivers for key, value in off.items())

    def ask(self, *words: str) -> Future[str]:
        """As `text`, but it returns at once."""
        return meanwhile(lambda: self.text(*words))

    def text(self, *words: str, given: bytes = b"") -> str:
        return os.fsdecode(self.output(*words, given=given))

    def output(self, *words: str, given: bytes = b"") -> bytes:
        """Raises GitFailed unless git succeeds."""
        answer = self.run(*words, given=given)
        if answer.code:
            said = answer.errors.strip().partition("\n")[0]
            raise GitFailed(f"git exited with code {answer.code}: {one_line(said)}")
        return answer.output

    def run(self, *words: str, given: bytes = b"") -> Answer:
        try:
            # Into a file, since an ssh that stays to share its connection would hold a pipe open.
            with tempfile.TemporaryFile() as errors:
                git = subprocess.Popen(
                    **native.to_start(["git", *words], self.env, self.folder),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    **native.DETACHED,
                )
                try:
                    output, _ = git.communicate(given, self.deadline - time.monotonic())
                finally:
                    _end(git)
                errors.seek(0)
                return Answer(git.returncode, output, errors.read().decode(errors="replace"))
        except subprocess.TimeoutExpired:
            raise GitHung("git did not answer in time") from None
        except (OSError, MarvinError) as error:
            raise GitFailed(f"git could not be run ({describe(error)})") from None


def revisions(wanted: Iterable[str], but_not: Iterable[str] = ()) -> bytes:
    """As git takes a list of objects on its standard input."""
    return "".join([*(f"{id}\n" for id in wanted), *(f"^{id}\n" for id in but_not)]).encode()


def open_operation(git: Git, git_folder: Path) -> str | None:
    """A merge or the like that is not finished."""
    if found := next((name for file, name in _OPERATIONS.items() if (git_folder / file).exists()), None):
        return found
    if (git_folder / "reftable").is_dir():  # These two are refs, so they have no files there.
        for ref in ("CHERRY_PICK_HEAD", "REVERT_HEAD"):
            if not git.run("show-ref", "--verify", "--quiet", ref).code:
                return _OPERATIONS[ref]
    with suppress(OSError, ValueError):  # Between two commits of a series, only the list of the rest shows it.
        steps = read_regular(git_folder / "sequencer/todo", 2**20)
        return "revert" if steps.startswith(b"revert") else "cherry-pick"
    return None


def _end(git: "subprocess.Popen[bytes]") -> None:
    """Its helpers get the signal on which a receiver on this machine still removes its locks."""
    if git.poll() is None:
        import psutil  # Slow to load, and seldom needed.

        with suppress(psutil.Error):
            for helper in psutil.Process(git.pid).children(recursive=True):
                with suppress(psutil.Error):
                    helper.terminate()
        git.kill()
        git.wait()
