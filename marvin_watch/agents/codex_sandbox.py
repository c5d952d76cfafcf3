"""Codex's sandbox: the permission profile of a run, which keeps the limits of the user's own profile."""

import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from marvin_watch.agents.interface import LaunchSpec, user_home, with_value_apart
from marvin_watch.agents.records import Record, field, merged, table_at, text_at
from marvin_watch.base.access import Access
from marvin_watch.base.errors import MarvinError

_HIDDEN = ("deny", "none")
_PROJECT = (":workspace_roots", ":project_roots")
_SCAN_DEPTH = "glob_scan_max_depth"


def read_config(file: Path) -> Record:
    with suppress(OSError, ValueError):  # Codex has better words for a broken config.
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    return {}


def users_config(launch: LaunchSpec, config_folder: Path) -> Record:
    """As Codex lays it together: the system's, the user's, the profile's, the project's, then `args`."""
    words = list(pairwise(with_value_apart(with_value_apart(launch.args, "--config"), "--profile")))
    files = [Path("/etc/codex/config.toml"), config_folder / "config.toml"]
    files += [config_folder / f"{name}.config.toml" for flag, name in words if flag in ("-p", "--profile")]
    config: Record = {}
    for layer in map(read_config, [*files, *_project_files(launch)]):
        config = merged(config, layer)
    for flag, setting in words:
        if flag in ("-c", "--config"):
            with suppress(ValueError):
                config = merged(config, tomllib.loads(setting))
    return config


def _project_files(launch: LaunchSpec) -> list[Path]:
    folders = [launch.cwd, *launch.cwd.parents]
    top = next((at for at, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    return [folder / ".codex/config.toml" for folder in reversed(folders[: top + 1])]


def profile(launch: LaunchSpec, config_folder: Path) -> Record | None:
    """None where no sandbox is needed: at `full`, unless the user has hidden something."""
    config = users_config(launch, config_folder)
    users = _users_profile(config)
    rules = _rules(users, launch)
    hidden = {path: "deny" for path, access in rules.items() if access in _HIDDEN and path != ":root"}
    if launch.access is Access.FULL:
        if not hidden:
            return None
        paths = {":root": "write"}
    else:
        paths = _readable(launch, users, rules) | _writable(launch, rules)
        paths |= {str(path.resolve()): "read" for path in launch.guarded if not _is_hidden(path, rules, launch)}
    # Ours names only the folders that a run needs, and so may open one inside a hidden folder.
    filesystem: Record = paths | {path: "deny" for path in hidden if paths.get(path) != "write"}
    if depth := field(users, "filesystem", _SCAN_DEPTH):
        filesystem[_SCAN_DEPTH] = depth
    if launch.access is Access.ORCHESTRATE:
        return {"filesystem": filesystem}
    # Without the network, a test cannot even listen on loopback.
    offline = not users and field(config, "sandbox_workspace_write", "network_access") is False
    return {"filesystem": filesystem, "network": {"enabled": not offline} | table_at(users, "network")}


def hides(launch: LaunchSpec, config_folder: Path, path: Path) -> bool:
    return _is_hidden(path, _rules(_users_profile(users_config(launch, config_folder)), launch), launch)


def _users_profile(config: Record) -> Record:
    """With all that it extends. `extends` is left with the built-in profile at the end of that chain, if any."""
    name, seen = text_at(config, "default_permissions"), set()
    found: Record = {}
    while (table := table_at(config, "permissions", name)) and name not in seen:
        seen.add(name)
        found, name = merged(table, found), text_at(table, "extends")
    return found | {"extends": name} if found else {}


def _rules(users: Record, launch: LaunchSpec) -> dict[str, str]:
    """The access to each path or pattern, spelled in full."""

    def full(path: str) -> str:
        return str(user_home(launch.env) / path[2:]) if path == "~" or path.startswith("~/") else path

    roots = [str(launch.cwd.resolve()), *map(full, table_at(users, "workspace_roots"))]
    rules: dict[str, str] = {}
    for key, value in table_at(users, "filesystem").items():
        below = value if isinstance(value, dict) else {".": value}
        for base in roots if key in _PROJECT else [full(key)]:
            rules |= {str(Path(base, path)): access for path, access in below.items() if isinstance(access, str)}
    return rules


def _is_hidden(path: Path, rules: Mapping[str, str], launch: LaunchSpec) -> bool:
    """The rule for the nearest folder counts."""
    by_place = {Path(name).resolve(): access for name, access in rules.items() if not name.startswith(":")}
    by_place.setdefault(launch.cwd.resolve(), "read")
    path = path.resolve()
    return next((by_place[place] for place in (path, *path.parents) if place in by_place), "") in _HIDDEN


def _readable(launch: LaunchSpec, users: Record, rules: Mapping[str, str]) -> dict[str, str]:
    """What the user's profile lets it read, and what our own commands need."""
    root = rules.get(":root") or ("read" if not users or users["extends"] else "deny")
    if root not in _HIDDEN and not any(access in _HIDDEN for access in rules.values()):
        return {":root": "read"}
    paths = [] if root in _HIDDEN else [":root"]
    paths += [path for path, access in rules.items() if access not in _HIDDEN]
    paths += map(str, (launch.cwd.resolve(), launch.folder, sys.prefix, sys.base_prefix, Path(__file__).parents[1]))
    return dict.fromkeys(paths, "read")


def _writable(launch: LaunchSpec, rules: Mapping[str, str]) -> dict[str, str]:
    if odd := next((path for path in launch.writable if re.search(r"[][*?]", str(path))), None):
        raise MarvinError(f"Codex's sandbox would read {odd} as a pattern.", "Rename it without [, ], * and ?.")
    paths = {str(path): "write" for folder in launch.writable for path in _opened(folder, launch)}
    # What the user keeps read-only in these folders stays so.
    for path, access in rules.items():
        is_inside = any(map(Path(path).is_relative_to, launch.writable))
        if access == "read" and is_inside and Path(path).exists():
            paths[str(Path(path).resolve())] = "read"
    return paths


def _opened(folder: Path, launch: LaunchSpec) -> Iterator[Path]:
    """It makes each folder's .git read-only unless told otherwise, and every command fails if that is a link."""
    link = folder / ".git"
    if not link.is_symlink():
        yield folder
    elif link.exists() and link.resolve() not in launch.writable:  # Opening the link would open the repository.
        yield from (path for path in folder.iterdir() if path.is_dir() and path != link)
    else:
        yield from (folder, link)
