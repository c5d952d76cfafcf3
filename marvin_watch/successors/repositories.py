"""The repositories in which a successor works: what git would run there, and how its git is kept from pushing."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from marvin_watch.agents.interface import user_home
from marvin_watch.base.git_config import NO_PUSH, NO_PUSH_FILE, literal_pattern
from marvin_watch.system.git import Git, GitFailed

_SECONDS_FOR_GIT = 3
_RUN_BY_GIT = ("config", "config.worktree", "hooks", "commondir")
_SCRATCH_URLS = (
    "./",
    "../",
    *(f"{scheme}://{host}:" for scheme in ("git", "http") for host in ("127.0.0.1", "localhost")),
)


class Repository(NamedTuple):
    top: Path
    folders: tuple[Path, ...] = ()  # The worktree's own git folder, then the repository's. None outside git.
    settings: tuple[tuple[str, str], ...] = ()
    config_files: tuple[Path, ...] = ()

    def setting(self, key: str) -> str:
        return dict(self.settings).get(key, "")

    def path_in(self, key: str, env: Mapping[str, str]) -> Path | None:
        value = self.setting(key)
        if value.startswith("~/"):
            return user_home(env) / value[2:]
        return self.top / value if value else None

    @property
    def remote_urls(self) -> list[str]:
        return [url for key, url in self.settings if url and re.fullmatch(r"remote\..+\.(?:push)?url", key)]


def repository_at(folder: Path, env: Mapping[str, str]) -> Repository:
    """As a git with that environment sees it. Neither question runs anything that a config names."""
    folder = folder.resolve()
    git = Git(folder, time.monotonic() + _SECONDS_FOR_GIT, env)
    listed = git.ask("config", "--list", "--show-origin", "-z")
    try:
        *folders, top = git.text("rev-parse", "--git-dir", "--git-common-dir", "--show-toplevel").splitlines()
    except GitFailed:  # A git that hangs must not leave the usual place unguarded.
        folders, top = [".git"] if (folder / ".git").is_dir() else [], "."
    found = Repository((folder / top).resolve(), tuple((folder / each).resolve() for each in folders))
    try:
        fields = listed.result().split("\0")
    except GitFailed:
        return found
    origins, entries = fields[:-1:2], [entry.partition("\n") for entry in fields[1::2]]
    files = dict.fromkeys(found.top / origin[5:] for origin in origins if origin.startswith("file:"))
    # A key with no value is true.
    settings = tuple((key, value if has_value else "true") for key, has_value, value in entries)
    return found._replace(settings=settings, config_files=tuple(file.resolve() for file in files))


def with_submodules(repository: Repository, env: Mapping[str, str]) -> Iterator[Repository]:
    yield repository
    listing = ""
    with suppress(OSError):
        listing = os.fsdecode((repository.top / ".gitmodules").read_bytes())
    for path in re.findall(r'(?mi)^\s*path\s*=\s*"?(.*?)"?\s*$', listing):
        if (repository.top / path / ".git").exists():
            inner = repository_at(repository.top / path, env)
            if repository.top in inner.top.parents:
                yield from with_submodules(inner, env)


def hook_folders(repository: Repository, env: Mapping[str, str]) -> list[Path]:
    folders = [folder / "hooks" for folder in repository.folders[-1:]]
    named = repository.path_in("core.hookspath", env)
    # To guard the whole working tree would leave nothing to work on.
    if named and repository.folders and not repository.top.is_relative_to(named.resolve()):
        folders.append(named.resolve())
    return folders


def run_by_git(repository: Repository, env: Mapping[str, str]) -> Iterator[Path]:
    """The files through which the human's next git command would run a program, outside any sandbox."""
    for folder in _git_folders(repository.folders):
        yield from (folder / name for name in _RUN_BY_GIT)
    yield from hook_folders(repository, env)
    yield from repository.config_files
    if (pointer := repository.top / ".git").is_file():  # It says where the config is, and which folders we open.
        yield pointer


def _git_folders(folders: Iterable[Path]) -> Iterator[Path]:
    """With those of their other worktrees, and of submodules that are not checked out."""
    for folder in folders:
        if (folder / "HEAD").is_file():
            yield folder
            yield from _git_folders(sorted([*folder.glob("modules/*/"), *folder.glob("worktrees/*/")]))
        elif not folder.is_symlink():  # A submodule's name may have slashes.
            yield from _git_folders(sorted(folder.glob("*/")))


def forbid_pushes(
    folder: Path, repositories: Sequence[Repository], scratch: Sequence[Path], channel: Repository | None
) -> tuple[str, str]:
    """Write git's rules into `folder`, and return the setting that makes it read them.

    In the project's repositories every push fails. Any other repository can push only to `scratch` or to loopback,
    as a test suite does, and never to a remote of the project's. A channel that is a repository can push to its own.
    """
    # Only `git push` and `git send-pack` read these keys. They stop at a value that they cannot parse, before any
    # flag or later setting counts, and the error quotes the first value.
    never = _write(folder / "never-push.gitconfig", [("push", "followTags", NO_PUSH), ("push", "gpgSign", NO_PUSH)])
    rules = []
    for repository in repositories:
        rules += _included_in(repository.folders or [repository.top], never)
    if channel:
        own = _write(folder / "channel.gitconfig", _unchanged(channel.remote_urls))
        rules += _included_in(channel.folders, own)
    # Of these prefixes, the longest that fits an address counts.
    remotes = [prefix for repository in repositories for prefix in _spellings(repository)]
    rules += [(_section("url", f"{NO_PUSH}::"), "pushInsteadOf", prefix) for prefix in ("", *remotes)]
    rules.append((_section("protocol", NO_PUSH), "allow", "never"))
    places = [spelling for path in scratch for spelling in (f"{path.as_posix()}/", f"file://{path.as_posix()}/")]
    rules += _unchanged([*places, *_SCRATCH_URLS])
    return "include.path", _write(folder / NO_PUSH_FILE, rules)


def _spellings(repository: Repository) -> Iterator[str]:
    for url in repository.remote_urls:
        short = url.rstrip("/").removesuffix(".git")
        yield short
        path = short.removeprefix("file://")
        if os.path.isabs(path) or ":" not in path:
            for place in (os.path.normpath(repository.top / path), (repository.top / path).resolve()):
                yield from (Path(place).as_posix(), f"file://{Path(place).as_posix()}")


_Rule = tuple[str, str, str]  # Section, key and value.


def _included_in(folders: Iterable[Path], file: str) -> list[_Rule]:
    patterns = dict.fromkeys(literal_pattern(folder.as_posix()) + end for folder in folders for end in ("", "/"))
    return [(_section("includeIf", f"gitdir/i:{pattern}"), "path", file) for pattern in patterns]


def _unchanged(prefixes: Iterable[str]) -> list[_Rule]:
    return [(_section("url", prefix), "pushInsteadOf", prefix) for prefix in prefixes]


def _section(name: str, subsection: str) -> str:
    return f"{name} {_quoted(subsection)}"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _write(file: Path, rules: Iterable[_Rule]) -> str:
    lines = (f"[{section}] {key} = {_quoted(value)}\n" for section, key, value in dict.fromkeys(rules))
    file.write_bytes(os.fsencode("".join(lines)))
    return file.as_posix()
