"""Codex's sandbox: the permission profile of a run, which keeps the limits of the user's own profile."""

import os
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
    if launch.access is Access.FULL:
        hidden = {path: access for path, access in rules.items() if access == "deny" and path != ":root"}
        if not hidden:
            return None
        filesystem: Record = {":root": "write", **hidden}
    else:
        filesystem = _confined(launch, rules)
    if depth := field(users, "filesystem", _SCAN_DEPTH):
        filesystem[_SCAN_DEPTH] = depth
    if launch.access is Access.ORCHESTRATE:
        return {"filesystem": filesystem}
    # Without the network, a test cannot even listen on loopback.
    offline = not users and field(config, "sandbox_workspace_write", "network_access") is False
    return {"filesystem": filesystem, "network": {"enabled": not offline} | table_at(users, "network")}


def hides(launch: LaunchSpec, config_folder: Path, path: Path) -> bool:
    return _access(path, _rules(_users_profile(users_config(launch, config_folder)), launch)) == "deny"


def _users_profile(config: Record) -> Record:
    """With all that it extends. `extends` is left with the built-in profile at the end of that chain, if any."""
    name, seen = text_at(config, "default_permissions"), set()
    found: Record = {}
    while (table := table_at(config, "permissions", name)) and name not in seen:
        seen.add(name)
        found, name = merged(table, found), text_at(table, "extends")
    return found | {"extends": name} if found else {}


def _rules(users: Record, launch: LaunchSpec) -> dict[str, str]:
    """The user's "read", "write" or "deny" for each path or pattern, spelled in full."""
    special = {":tmpdir": launch.env.get("TMPDIR") or "/tmp", ":slash_tmp": "/tmp"}

    def full(path: str) -> str:
        if path == "~" or path.startswith("~/"):
            return str(user_home(launch.env) / path[2:])
        return special.get(path, path)

    roots = [str(launch.cwd), *map(full, table_at(users, "workspace_roots"))]
    # A profile that extends none of Codex's own lists all that may be read.
    rules = {":root": "read" if not users or users["extends"] else "deny"}
    for key, value in table_at(users, "filesystem").items():
        below = value if isinstance(value, dict) else {".": value}
        for base in roots if key in _PROJECT else [full(key)]:
            for name, access in below.items():
                if isinstance(access, str):
                    path = base if base.startswith(":") else os.path.realpath(Path(base, name))
                    rules[path] = "deny" if access == "none" else access
    return rules


def _access(path: Path, rules: Mapping[str, str]) -> str:
    """The rule for the nearest folder counts."""
    path = path.resolve()
    return next((rules[str(place)] for place in (path, *path.parents) if str(place) in rules), rules[":root"])


def _confined(launch: LaunchSpec, rules: Mapping[str, str]) -> dict[str, str]:
    """The user's rules without their right to write, and then what a run needs."""
    if odd := next((path for path in launch.writable if re.search(r"[][*?]", str(path))), None):
        raise MarvinError(f"Codex's sandbox would read {odd} as a pattern.", "Rename it without [, ], * and ?.")
    opened = {str(path): "write" for folder in launch.writable for path in _opened(folder, launch)}
    paths = {":root": rules[":root"].replace("write", "read"), **opened}
    for path, access in sorted(rules.items()):  # A folder comes before what is in it.
        if path in (":root", str(launch.cwd.resolve())) or (access == "deny" and path in opened):
            continue
        if access == "write" and any(map(Path(path).is_relative_to, launch.writable)):
            if _access(Path(path), paths) != "write":
                paths[path] = access
        elif access == "deny" or path.startswith(":") or os.path.exists(path):
            paths[path] = access.replace("write", "read")
    program = (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1])
    ours = (launch.cwd, *launch.state, launch.folder, *program)
    paths |= {str(path.resolve()): "read" for path in ours if _access(path, paths) == "deny"}
    paths |= {str(path.resolve()): "read" for path in launch.guarded if _access(path, paths) == "write"}
    return {path: access for path, access in paths.items() if (path, access) != (":root", "deny")}


def _opened(folder: Path, launch: LaunchSpec) -> Iterator[Path]:
    """It makes each folder's .git read-only unless told otherwise, and every command fails if that is a link."""
    link = folder / ".git"
    if not link.is_symlink():
        yield folder
    elif link.exists() and link.resolve() not in launch.writable:  # Opening the link would open the repository.
        yield from (path for path in folder.iterdir() if path.is_dir() and path != link)
    else:
        yield from (folder, link)
