"""Where a preset's commands may write, and what in there is not theirs to change."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from marvin_watch import agents
from marvin_watch.agents.interface import user_home
from marvin_watch.system.git import Git, GitFailed

# What the watcher runs, where it looks, who it is, what it has spent and what the human said.
_OURS = (
    *("config.toml", "config.last-good.toml", "bridge.toml", "keys", "human"),
    *("watcher.db", "inbox/runs", "logs"),
)
# What git and the agent CLIs would later run, outside any sandbox.
_GITS = ("config", "config.worktree", "hooks", "commondir")
_GIT_SECONDS = 1
_CACHES = (".cache", ".npm", "Library/Caches")


def confine(own: Sequence[Path], cwd: Path | None, env: Mapping[str, str]) -> tuple[list[Path], list[Path]]:
    """The writable folders, and the guarded paths in them.

    `own` is what `marvin-watch` and `ferry` write to. `cwd` is given for a successor that works there.
    """
    writable = [path.resolve() for path in own]
    guarded = [path / name for path in writable for name in _OURS]
    if cwd:
        cwd, gits = cwd.resolve(), _git_folders(cwd)
        writable += [cwd, *gits, *(path.resolve() for path in _scratch(env) if path.is_dir())]
        guarded += [*(git / name for git in gits for name in _GITS), *(cwd / name for name in _settings())]
        guarded += [cwd / ".git"] * (cwd / ".git").is_file()  # In a worktree it says which folders we open.
    # A sandbox would make an empty file of a path that is missing.
    return list(dict.fromkeys(writable)), [path for path in guarded if path.exists()]


def _git_folders(cwd: Path) -> list[Path]:
    """A worktree's own, and the repository's."""
    with suppress(GitFailed):
        answer = Git.careful(cwd, time.monotonic() + _GIT_SECONDS).text("rev-parse", "--git-dir", "--git-common-dir")
        return [(cwd / line).resolve() for line in answer.splitlines()]
    return []


def _settings() -> list[str]:
    return [f".{cli.name}/{cli.hooks.file}" for cli in agents.built_in() if cli.hooks]


def _scratch(env: Mapping[str, str]) -> Iterator[Path]:
    """Compilers and test runners fail without these."""
    yield Path(env.get("TMPDIR") or "/tmp")
    yield from (user_home(env) / name for name in _CACHES)
    if cache := env.get("XDG_CACHE_HOME"):
        yield Path(cache)
