"""Claude Code's sandbox, set so that editing, testing and committing still work under it."""

import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from marvin_watch.agents.interface import LaunchSpec, user_home
from marvin_watch.agents.records import Record
from marvin_watch.base.git_config import config_variables, literal_pattern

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
    return None if _output(trial, env) else "bubblewrap may not make its namespaces here"


def settings(launch: LaunchSpec) -> Record:
    return {
        "enabled": True,
        "allowUnsandboxedCommands": False,
        "network": {"allowedDomains": ["*"], "allowLocalBinding": True, "allowAllUnixSockets": True},
        "filesystem": {"allowWrite": list(map(str, launch.writable)), "denyWrite": list(map(str, launch.guarded))},
    }


def hide_placeholders(launch: LaunchSpec) -> dict[str, str]:
    """Variables that make git ignore them, beside what the user has it ignore everywhere."""
    usual = Path(launch.env.get("XDG_CONFIG_HOME") or user_home(launch.env) / ".config", "git", "ignore")
    named = _output(["git", "-C", str(launch.cwd), "config", "--path", "core.excludesFile"], launch.env)
    users = b""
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


def _output(argv: list[str], env: Mapping[str, str]) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        ran = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE, check=True
        )
        return os.fsdecode(ran.stdout).strip()
    return ""
