"""The roster, and the keys that Ferryman has pinned beside the channel."""

import re
from contextlib import suppress
from pathlib import Path

from marvin_watch.channel import folder
from marvin_watch.channel.folder import Problem
from marvin_watch.channel.names import canonical, is_safe
from marvin_watch.channel.records.member import Member
from marvin_watch.system.files import read_regular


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
