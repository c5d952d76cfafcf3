"""The agent CLIs, unattended: the handoff on standard input, and leave to run `marvin-watch` and `ferry`.

Everything is said in flags, variables and files of the run's own, so the user's settings stay as they are.
"""

import json
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.memory.terms import TOKEN_VARIABLE
from marvin_watch.project.locate import PROJECT_VARIABLE
from marvin_watch.successors.environment import AGENT_VARIABLE

_ALLOWED = ("marvin-watch", "ferry")
_NEEDED = ("PATH", PROJECT_VARIABLE, AGENT_VARIABLE, TOKEN_VARIABLE)
# What the watcher runs, where it looks, who it is and what it has spent: none is a successor's to change.
_GUARDED = ("config.toml", "bridge.toml", "keys", "watcher.db")
_MAX_TURNS = 200
_MAX_DOLLARS = 20


class Invocation(NamedTuple):
    argv: list[str]
    env: dict[str, str]  # To add to the successor's environment.


class _Run(NamedTuple):
    folder: Path
    env: Mapping[str, str]
    cwd: Path
    writable: Sequence[Path]


def prepare(
    preset: str,
    extra_args: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    cwd: Path,
    writable: Sequence[Path] = (),
) -> Invocation:
    """How to start a preset in `cwd`. Policy files go into `folder`.

    `env` is the successor's finished environment, with its PATH and its token. `writable` names the folders
    that `marvin-watch` and `ferry` write to, for the CLIs that confine commands instead of refusing them.
    """
    folder.mkdir(parents=True, exist_ok=True)
    argv, additions = PRESETS[preset](_Run(folder.absolute(), env, cwd.absolute(), writable))
    return Invocation([*argv, *extra_args], additions)


def vendor_of(command: Sequence[str]) -> str | None:
    """The preset whose program this command starts."""
    # A Windows path splits at either kind of slash, and its stem drops ".exe" and ".cmd".
    name = PureWindowsPath(command[0]).stem.lower() if command else None
    return name if name in PRESETS else None


def _claude(run: _Run) -> Invocation:
    argv = ["claude", "-p", "--permission-mode", "dontAsk"]
    argv += ["--allowedTools", *(f"Bash({program} *)" for program in _ALLOWED)]
    argv += ["--max-turns", str(_MAX_TURNS), "--max-budget-usd", str(_MAX_DOLLARS)]
    return Invocation([*argv, "--output-format", "stream-json", "--verbose"], {})


def _codex(run: _Run) -> Invocation:
    # Codex reads allow rules only from the user's own folders, so we open its sandbox just far enough.
    access = {":root": "read"}
    for folder in map(Path.resolve, run.writable):
        access[str(folder)] = "write"
        access |= {str(folder / name): "read" for name in _GUARDED if (folder / name).exists()}
    table = ", ".join(f"{_toml(path)} = {_toml(mode)}" for path, mode in access.items())
    settings = [
        'default_permissions="marvin-watch"',
        f"permissions.marvin-watch.filesystem={{{table}}}",
        'approval_policy="never"',
        "allow_login_shell=false",  # A login shell resets PATH.
        *(f"shell_environment_policy.{setting}" for setting in _codex_variables(run)),
    ]
    argv = ["codex", "exec", "--json", "--skip-git-repo-check", "--disable", "unbounded_connection_retries"]
    return Invocation([*argv, *(f"--config={setting}" for setting in settings)], {})


def _codex_variables(run: _Run) -> Iterator[str]:
    """Settings that carry our variables, and no others, past the user's filters."""
    yield from (f"set.{name}={_toml(run.env[name])}" for name in _NEEDED if name in run.env)
    config = Path(run.env.get("CODEX_HOME") or _home(run) / ".codex", "config.toml")
    with suppress(OSError, ValueError):  # Codex has better words for a broken config.
        match tomllib.loads(config.read_text(encoding="utf-8")):
            case {"shell_environment_policy": {"include_only": [*names]}} if names:
                yield f"include_only={_toml([*names, *_NEEDED])}"


def _gemini(run: _Run) -> Invocation:
    policy = run.folder / "gemini-policy.toml"
    rule = f'toolName = "run_shell_command"\ncommandPrefix = {_toml(_ALLOWED)}\ndecision = "allow"'
    policy.write_text(f"[[rule]]\n{rule}\npriority = 100\n", encoding="utf-8")
    # The flag splits at commas, so keep the project's own path out of it.
    ours = policy.relative_to(run.cwd) if policy.is_relative_to(run.cwd) else policy
    # The flag also replaces the user's policies, unless we name them too.
    users = Path(run.env.get("GEMINI_CLI_HOME") or _home(run), ".gemini", "policies")
    argv = ["gemini", "--skip-trust", f"--policy={ours}", f"--policy={users}"]
    return Invocation([*argv, "--output-format", "stream-json"], {})


def _opencode(run: _Run) -> Invocation:
    shell = {"*": "deny", **{f"{program} *": "allow" for program in _ALLOWED}}
    # An agent's rules come after the global ones and win. Reading keeps opencode's own rules.
    permission = {"edit": "deny", "task": "deny", "webfetch": "deny", "websearch": "deny", "bash": shell}
    agent = {"mode": "primary", "steps": _MAX_TURNS, "permission": permission}
    config = json.dumps({"agent": {"marvin-watch": agent}})
    argv = ["opencode", "run", "--agent", "marvin-watch", "--dir", str(run.cwd), "--format", "json"]
    argv += ["--print-logs", "--log-level", "ERROR"]  # Otherwise it waits out a limit without a word.
    # The file is better: the project's opencode.json is read after it, and can allow more.
    if not run.env.get("OPENCODE_CONFIG"):
        path = run.folder / "opencode.json"
        path.write_text(config, encoding="utf-8")
        return Invocation(argv, {"OPENCODE_CONFIG": str(path)})
    if not run.env.get("OPENCODE_CONFIG_CONTENT"):
        return Invocation(argv, {"OPENCODE_CONFIG_CONTENT": config})
    raise MarvinError("The opencode preset needs OPENCODE_CONFIG or OPENCODE_CONFIG_CONTENT. Unset one.")


def _home(run: _Run) -> Path:
    return Path(run.env.get("HOME") or Path.home())


def _toml(value: str | Sequence[str]) -> str:
    """TOML has no surrogate pairs, so what is not ASCII stays as it is."""
    return json.dumps(value, ensure_ascii=False)


PRESETS: Mapping[str, Callable[[_Run], Invocation]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
}
