"""Signed commits in a sandbox, which hides the user's keys and in which gpg cannot start its agent."""

import os
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from marvin_watch.agents.interface import user_home
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import one_line
from marvin_watch.project.config import ENV_PREFIX
from marvin_watch.successors.repositories import Repository
from marvin_watch.system import native
from marvin_watch.system.git import Git, GitFailed, GitHung

_SECONDS = 10
# The agent signs, so the private keys stay hidden.
_GPG_FILES = ("S.gpg-agent", "S.keyboxd", "pubring.kbx", "pubring.gpg", "trustdb.gpg", "gpg.conf", "common.conf")
_WAYS_TO_ASK = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "GPG_TTY", "SSH_ASKPASS")


def signs(repository: Repository) -> bool:
    return repository.setting("commit.gpgsign").lower() in ("true", "yes", "on", "1")


def key_files(repository: Repository, env: Mapping[str, str]) -> list[Path]:
    """What a command must be able to read, to sign a commit there."""
    if not signs(repository):
        return []
    if repository.setting("gpg.format") == "ssh":
        key = repository.path_in("user.signingkey", env)  # The key itself may stand there, and is then no file.
        files = [key, Path(str(key).removesuffix(".pub"))] if key else []
        files += [Path(env["SSH_AUTH_SOCK"])] if env.get("SSH_AUTH_SOCK") else []
    else:
        home = Path(env.get("GNUPGHOME") or user_home(env) / ".gnupg")
        files = [home / name for name in _GPG_FILES]
        sockets = _output(["gpgconf", "--list-dirs", "socketdir"], env)
        files += [Path(sockets, name) for name in _GPG_FILES[:2]] if sockets else []
    return [file for file in dict.fromkeys(files) if os.path.exists(file)]


def start_agent(repository: Repository, env: Mapping[str, str]) -> None:
    """As gpg would at the first signature."""
    if signs(repository) and repository.setting("gpg.format") != "ssh":
        _output(["gpg", "--batch", "--list-secret-keys"], env)


def signing_fault(repository: Repository, env: Mapping[str, str]) -> str | None:
    """Why no commit can be signed there with nobody to ask. The trial leaves nothing in the repository."""
    if not signs(repository):
        return None
    unattended = {name: value for name, value in _not_the_runs(env).items() if name not in _WAYS_TO_ASK}
    with TemporaryDirectory() as objects:
        git = Git(repository.top, time.monotonic() + _SECONDS, unattended)
        git = git.with_variables(GIT_OBJECT_DIRECTORY=objects, SSH_ASKPASS_REQUIRE="never", LC_ALL="C")
        try:
            answer = git.run("commit-tree", "-S", "-m", "Trial", git.text("mktree").strip())
        except GitHung:
            return f"the signing program gave no answer within {_SECONDS} seconds"
        except GitFailed as error:
            return error.cause
    return (one_line(answer.errors, 200).rstrip(".") or "git failed") if answer.code else None


def _not_the_runs(env: Mapping[str, str]) -> dict[str, str]:
    """The agent is the user's, and outlives the run."""
    return {name: value for name, value in env.items() if not name.startswith(ENV_PREFIX)}


def _output(argv: list[str], env: Mapping[str, str]) -> str:
    with suppress(OSError, MarvinError, subprocess.SubprocessError):  # `doctor` says why signing fails.
        start = native.to_start(argv, _not_the_runs(env))
        ran = subprocess.run(**start, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
        return os.fsdecode(ran.stdout).strip()
    return ""
