"""A throwaway repository and project, and a successor turned towards it."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from marvin_watch.base.errors import MarvinError
from marvin_watch.project.config import ENV_PREFIX
from marvin_watch.project.home import CONFIG_VARIABLE, STATE_VARIABLE
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Successor
from marvin_watch.project.setup import set_up
from marvin_watch.successors.command import working_folder
from marvin_watch.successors.environment import among
from marvin_watch.system import native
from marvin_watch.system.files import real_path
from marvin_watch.system.git import Git, GitFailed

FILE, FIRST_TEXT = "rehearsal.txt", "not yet\n"
# They could lead our commands, git or ferry back to the real project.
_LEAD_AWAY = (
    *(f"{ENV_PREFIX}*", "FERRYMAN_*", "PWD", "OLDPWD"),
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"),
)
# What decides whether a commit can be made, and may be set for the real repository alone.
_COMMIT_KEYS = (
    *("user.name", "user.email", "user.signingkey", "commit.gpgsign", "gpg.format"),
    *("gpg.program", "gpg.openpgp.program", "gpg.x509.program", "gpg.ssh.program", "gpg.ssh.defaultKeyCommand"),
)
_SECONDS_FOR_GIT = 60


@contextmanager
def scratch_project(like: Path) -> Iterator[Project]:
    """It has one commit, and commits as the repository of the folder `like` would."""
    if not native.find_program("git", os.environ):
        raise MarvinError("A rehearsal needs git, which is not on the PATH.", "Install it.")
    with TemporaryDirectory(prefix="marvin-watch-", ignore_cleanup_errors=True) as folder, _variables_hidden():
        (root := real_path(folder) / "rehearsal").mkdir()
        (root / FILE).write_text(FIRST_TEXT, encoding="utf-8")
        git(root, "init", "--quiet")
        git(root, "add", "--force", FILE)
        author = ("-c", "user.name=marvin-watch", "-c", "user.email=rehearsal@localhost")
        git(root, *author, "commit", "--quiet", "--no-gpg-sign", "--message", "Begin the rehearsal")
        for key in _COMMIT_KEYS:
            with suppress(GitFailed):  # It is not set.
                git(root, "config", key, git(like, "config", "--get", key))
        # The user's own config may name a real shared folder, an arbiter or a check.
        (own := root.with_name("user")).mkdir(0o700)
        os.environ.update({STATE_VARIABLE: str(own), CONFIG_VARIABLE: str(own)})
        try:
            yield set_up(root, "rehearsal")[0]
        finally:
            del os.environ[STATE_VARIABLE], os.environ[CONFIG_VARIABLE]


def moved(successor: Successor, real: Project, scratch: Project) -> Successor:
    """Where its command names the project's folder or a file in it, it gets the scratch one or a copy."""
    folder = real_path(working_folder(real, successor))

    def word(text: str) -> str:
        flag, equals, value = text.partition("=") if text.startswith("-") else ("", "", text)
        if value and real_path(folder / value) in (folder, real.root):
            return f"{flag}{equals}{scratch.root}"
        if not os.path.isfile(file := Path(os.path.normpath(folder / value))):
            return text
        if file.is_relative_to(real.root) and not file.is_symlink():  # As a virtual environment's python is.
            (copy := scratch.root / "copied" / file.relative_to(real.root)).parent.mkdir(parents=True, exist_ok=True)
            file = Path(shutil.copy(file, copy))
        return f"{flag}{equals}{file}"

    # A bare program is looked for on the PATH, whatever files the folder has.
    program = [word(each) if os.path.dirname(each) else each for each in successor.command[:1]]
    changes = {
        "command": (*program, *map(word, successor.command[1:])),
        "args": tuple(map(word, successor.args)),
        "env": {name: value for name, value in successor.env.items() if not among(name, _LEAD_AWAY)},
    }
    return successor.model_copy(update=changes | {"cwd": None, "agent": None, "writable": ()})


def git(folder: Path, *words: str) -> str:
    return Git.careful(folder, time.monotonic() + _SECONDS_FOR_GIT).text(*words).strip()


@contextmanager
def _variables_hidden() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if among(name, _LEAD_AWAY)}
    try:
        yield
    finally:
        os.environ.update(hidden)
