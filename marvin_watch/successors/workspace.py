"""Where a preset's commands may write, what in there is not theirs to change, and how they sign."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from marvin_watch import agents
from marvin_watch.agents.interface import user_home
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import one_line
from marvin_watch.ferryman.roster import BRIDGE
from marvin_watch.project.config import ENV_PREFIX
from marvin_watch.project.home import Home, user_config_file
from marvin_watch.successors.repositories import Repository, hook_folders, run_by_git
from marvin_watch.system import native
from marvin_watch.system.git import Git, GitFailed, GitHung

_CACHES = (".cache", ".npm", "Library/Caches")

_SECONDS = 10
# The agent signs, so the private keys stay hidden.
_GPG_FILES = ("S.gpg-agent", "S.keyboxd", "pubring.kbx", "pubring.gpg", "trustdb.gpg", "gpg.conf", "common.conf")
_WAYS_TO_ASK = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "GPG_TTY", "SSH_ASKPASS")


# Where a preset's commands may write, and what in there is not theirs to change.


class _Tool(NamedTuple):
    """A build tool that keeps its downloads in one folder with its programs and its config."""

    variable: str  # It moves that folder.
    home: str
    used_with: tuple[str, ...]  # The files of a project that is built with it.
    caches: tuple[str, ...]
    programs: str = ""  # A pattern for the copies of itself that lie in those caches.


_TOOLS = (
    _Tool("CARGO_HOME", ".cargo", ("Cargo.toml",), ("registry", "git")),
    _Tool("MAVEN_USER_HOME", ".m2", ("pom.xml",), ("repository", "wrapper"), "wrapper/dists/*/*/"),
    _Tool(
        "GRADLE_USER_HOME",
        ".gradle",
        ("gradlew", "build.gradle", "build.gradle.kts"),
        ("caches", "wrapper", "daemon", "native", "notifications", "workers", ".tmp"),
        "wrapper/dists/*/*/*/",
    ),
    _Tool("GOPATH", "go", ("go.mod", "go.work"), ("pkg/mod", "pkg/sumdb")),
)


class Work(NamedTuple):
    """Where a successor edits."""

    cwd: Path
    repositories: Sequence[Repository]  # That folder's, then its submodules.


def confine(own: Sequence[Path], work: Work | None, env: Mapping[str, str]) -> tuple[list[Path], list[Path]]:
    """The writable folders, and the guarded paths in them. `own` is what `marvin-watch` and `ferry` write to."""
    writable = [path.resolve() for path in own]
    guarded = [path.resolve() for folder in own for path in _guarded_with(folder)]
    if work:
        cwd = work.cwd.resolve()
        scratch = [temporary_folder(env), *_caches(cwd, env)]
        writable += [cwd, *work.repositories[0].folders, *(path.resolve() for path in scratch if path.is_dir())]
        guarded += [path for repository in work.repositories for path in run_by_git(repository, env)]
        guarded += [cwd / name for cli in agents.built_in() for name in cli.project_settings]
        for tool in _TOOLS:
            guarded += sorted(_home_of(tool, env).resolve().glob(tool.programs)) if tool.programs else []
    # A sandbox would make an empty file of a path that is missing.
    return list(dict.fromkeys(writable)), [path for path in dict.fromkeys(guarded) if path.exists()]


def _guarded_with(folder: Path) -> list[Path]:
    """The state folder is named too, as it can lie below one that is writable, such as the temporary folder."""
    home = Home(folder)
    state = [home.link, home.user_state, user_config_file().parent] if home.link.exists() else []
    return [home.config, *state, folder / BRIDGE.name, folder / "keys"]  # The last two are Ferryman's.


def make_missing_folders(work: Work, env: Mapping[str, str]) -> None:
    """A sandbox can open or guard only a folder that is there."""
    hooks = [folder for repository in work.repositories for folder in hook_folders(repository, env)]
    inside = [work.cwd.resolve(), *work.repositories[0].folders]
    for folder in [*(each for each in hooks if any(map(each.is_relative_to, inside))), *_tool_caches(work.cwd, env)]:
        with suppress(OSError):  # Then the successor cannot make it either.
            folder.mkdir(parents=True, exist_ok=True)


def temporary_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("TMPDIR") or env.get("TEMP") or "/tmp")


def _caches(cwd: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Compilers and test runners fail without these."""
    yield from (user_home(env) / name for name in _CACHES)
    yield from (Path(env[name]) for name in ("XDG_CACHE_HOME", "GOMODCACHE") if env.get(name))
    yield from _tool_caches(cwd, env)


def _tool_caches(cwd: Path, env: Mapping[str, str]) -> Iterator[Path]:
    for tool in _TOOLS:
        home = _home_of(tool, env)
        if home.is_dir() or any((cwd / name).exists() for name in tool.used_with):
            yield from (home / name for name in tool.caches)


def _home_of(tool: _Tool, env: Mapping[str, str]) -> Path:
    moved = env.get(tool.variable, "").split(os.pathsep)[0]  # GOPATH is a list.
    return Path(moved) if os.path.isabs(moved) else user_home(env) / tool.home


# Signed commits in a sandbox, which hides the user's keys and in which gpg cannot start its agent.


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
