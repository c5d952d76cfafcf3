"""Claude Code's sandbox, set so that editing, testing and committing still work under it."""

import os
import re
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from marvin_watch.agents.interface import LaunchSpec, user_home
from marvin_watch.agents.records import Record, strings_at, table_at
from marvin_watch.base.git_config import config_variables, literal_pattern
from marvin_watch.system.git import Git, GitFailed

# Where one of these is missing, the sandbox mounts a device in its place, on which `git add -A` fails.
_PLACEHOLDERS = (
    *(".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshrc", ".gitconfig", ".gitmodules"),
    *(".idea", ".vscode", ".mcp.json", ".ripgreprc"),
)
_PATIENCE = 2
# Its sockets go there. Past this their paths do not fit: one command fails, and the rest run with no sandbox.
_LONGEST_TMPDIR = 74


def obstacle(env: Mapping[str, str]) -> str | None:
    """Why the sandbox would not work on this machine."""
    if sys.platform != "linux":
        return None if sys.platform == "darwin" else "this system has none"
    if len(os.fsencode(env.get("TMPDIR", "").rstrip("/"))) > _LONGEST_TMPDIR:
        return f"its sockets need a TMPDIR of at most {_LONGEST_TMPDIR} bytes"
    bwrap, socat = (shutil.which(name, path=env.get("PATH", os.defpath)) for name in ("bwrap", "socat"))
    if not (bwrap and socat):
        return "it needs bubblewrap and socat installed"
    # Installed is not enough: in most containers every command would fail.
    trial = [bwrap, "--unshare-net", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", socat, "-V"]
    try:
        subprocess.run(trial, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE, check=True)
    except (OSError, subprocess.SubprocessError):
        return "bubblewrap may not make its namespaces here"
    return None


def settings(launch: LaunchSpec, users: Record) -> Record:
    """Lists of all layers are joined and our switches win, so we open nothing on which the user has ruled."""
    network = {"allowedDomains": ["*"], "allowLocalBinding": True, "allowAllUnixSockets": True}
    theirs = table_at(users, "sandbox", "network")
    ruled = {key for key in network if key in theirs and theirs[key] not in (True, ["*"])}
    if "allowUnixSockets" in theirs:
        ruled.add("allowAllUnixSockets")
    return {
        "enabled": True,
        "allowUnsandboxedCommands": False,
        "network": {key: value for key, value in network.items() if key not in ruled},
        "filesystem": {
            "allowWrite": list(map(str, launch.writable)),
            "denyWrite": list(map(str, launch.guarded)),
            "allowRead": list(map(str, (launch.folder, *launch.keys))),  # Git's rules are in the run's folder.
        },
    }


def hides(launch: LaunchSpec, users: Record, path: Path) -> bool:
    rules = (re.fullmatch(r"Read\((.+)\)", rule) for rule in strings_at(users, "permissions", "deny"))
    # In a rule, one slash stands for the project and two for the root.
    patterns = [rule[1].removeprefix("/") for rule in rules if rule]
    for pattern in (*patterns, *strings_at(users, "sandbox", "filesystem", "denyRead")):
        place = user_home(launch.env) / pattern[2:] if pattern.startswith("~") else launch.cwd / pattern
        glob = os.path.realpath(place).removesuffix("/**").replace("/**/", "/*")
        if any(str(each) == glob or fnmatch(str(each), glob) for each in (path.resolve(), *path.resolve().parents)):
            return True
    return False


def hide_placeholders(launch: LaunchSpec) -> dict[str, str]:
    """Variables that make git ignore them, beside what the user has it ignore everywhere."""
    usual = Path(launch.env.get("XDG_CONFIG_HOME") or user_home(launch.env) / ".config", "git", "ignore")
    named, users = "", b""
    with suppress(GitFailed):  # It is not set.
        git = Git(launch.cwd, time.monotonic() + _PATIENCE, launch.env)
        named = git.text("config", "--path", "core.excludesFile").strip()
    with suppress(OSError):
        users = (launch.cwd / (named or usual)).read_bytes()
    here = "" if (launch.cwd / ".git").exists() else f"**/{literal_pattern(launch.cwd.name)}"
    names = [".claude/", *(name for name in _PLACEHOLDERS if not (launch.cwd / name).exists())]
    file = launch.folder / "git-ignore"
    file.write_bytes(users + os.fsencode("".join(f"\n{here}/{name}" for name in names)))
    return config_variables(launch.env, [("core.excludesFile", str(file))])


def remove_placeholders(cwd: Path) -> bool:
    """After SIGKILL they stay, as empty read-only files, and the next `git add -A` would commit them."""
    removed = False
    for path in (*(cwd / name for name in _PLACEHOLDERS), *cwd.glob(".claude/*")):
        with suppress(OSError):
            status = path.lstat()
            if stat.S_ISREG(status.st_mode) and not status.st_size and not status.st_mode & stat.S_IWUSR:
                path.unlink()
                removed = True
    return removed
