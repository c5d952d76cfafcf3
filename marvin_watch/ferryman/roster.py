"""The roster, the keys that Ferryman has pinned, and where it keeps a project's folders."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.ferryman import folder
from marvin_watch.ferryman.codec import Names
from marvin_watch.ferryman.folder import Problem
from marvin_watch.ferryman.names import NAME_RULE, canonical, is_safe
from marvin_watch.system.files import read_regular, real_path

BRIDGE = Path(".ferryman", "bridge.toml")


class Bridge(NamedTuple):
    project: str
    channel: Path


def read_bridge(file: Path) -> Bridge:
    """Despite its name the file is not TOML: it has no escapes, and Windows paths hold bare backslashes."""
    remedy = 'Write each line as key = "value", with nothing after it, or attach the project again with `ferry`.'
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise MarvinError(f"{file} is not UTF-8 text.", "Save it as UTF-8.") from None
    values = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            key, equals, value = line.partition("=")
            if not equals:
                raise MarvinError(f"{file}, line {number}: it has no `=`.", remedy)
            values[key.strip()] = value.strip().strip('"')
    if not is_safe(values.get("project", "")):
        raise MarvinError(f"{file}: `project` must be {NAME_RULE}.", remedy)
    channel = Path(values.get("communications", ""))
    if not channel.is_absolute() or any(character in str(channel) for character in '"\0'):
        raise MarvinError(f"{file}: `communications` must be the channel's absolute path.", remedy)
    return Bridge(values["project"], channel)


def state_folder() -> Path:
    if named := os.environ.get("FERRYMAN_STATE_DIR"):
        return Path(named)
    if os.name == "nt":
        return Path(os.environ.get("LOCALAPPDATA", ""), "Ferryman")
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "ferryman")


def handins_folder(channel: Path) -> Path:
    """The manifest's word if it has one; else the place that the channel's layout implies."""
    for root in _roots(channel):
        for project in _manifest(root):
            with suppress(MarvinError, ValueError, LookupError, TypeError):
                if real_path(root / project["channel"]) == real_path(channel):
                    return real_path(root / project["handins"])
    in_layout_2 = channel.name == "comms" and channel.parent.parent.name == "projects"
    return (channel.parent if in_layout_2 else channel) / "handins"


def _manifest(root: Path) -> list[Any]:
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        return list(json.loads((root / ".ferry").read_text(encoding="utf-8-sig"))["projects"])
    return []


def _roots(channel: Path) -> list[Path]:
    roots = [Path(named)] if (named := os.environ.get("FERRYMAN_ROOT")) else list(channel.parents)
    with suppress(OSError, ValueError):
        roots.append(Path((state_folder() / "ferry-root").read_text(encoding="utf-8-sig").strip()))
    return roots


class Member(NamedTuple):
    """A roster entry. Unsigned: anyone who can write to the folder can add one."""

    name: str
    role: str
    capabilities: Names = ()
    public_key: str | None = None
    encryption_key: str | None = None

    def author(self) -> str:
        return self.name

    def path(self) -> str:
        return f"agents/{self.name}.json"


def read_roster(agents: Path) -> tuple[dict[str, Member], list[Problem]]:
    """Members by canonical name, and the entries that could not be read."""
    found, problems = [], folder.not_folders(agents)
    for entry in folder.children(agents):
        try:
            if folder.is_record_file(entry.name):
                found.append((_read_member(entry.path), entry.name))
        except FileNotFoundError:
            continue
        except ValueError as error:
            problems.append(Problem.at(f"agents/{entry.name}", str(error)))

    def rank(item: tuple[Member, str]) -> tuple[str, bool, bool, bool]:
        member, file_name = item
        name = canonical(member.name)
        return name, not member.public_key, member.name != name, file_name != f"{name}.json"

    roster: dict[str, Member] = {}
    for member, _ in sorted(found, key=rank):
        roster.setdefault(canonical(member.name), member._replace(name=canonical(member.name)))
    return roster, problems


def _read_member(file: str) -> Member:
    member = folder.read(Member, file)
    if not is_safe(canonical(member.name)):
        raise ValueError("the name in it is not safe")
    if member.public_key and not re.fullmatch("[0-9a-fA-F]{64}", member.public_key):
        raise ValueError("the key in it is not 64 hex digits")
    return member


def ferryman_pin(channel: Path, name: str) -> str | None:
    for suffix in (".pub", ".key"):
        with suppress(OSError, ValueError):
            return read_regular(channel.parent / "agents-pinned" / (name + suffix), 1024).decode("utf-8-sig").strip()
    return None
