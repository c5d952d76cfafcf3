"""The roster, and the keys that Ferryman has pinned beside the channel."""

from contextlib import suppress
from pathlib import Path

from marvin_watch.channel import folder
from marvin_watch.channel.folder import Problem
from marvin_watch.channel.names import canonical, is_safe
from marvin_watch.channel.records.fleet import Member
from marvin_watch.system.files import entries, read_regular


def read_roster(agents: Path) -> tuple[dict[str, Member], list[Problem]]:
    """Members by canonical name, and the entries that could not be read."""
    members, problems = [], []
    for name in sorted(entry.name for entry in entries(agents) if folder.is_record_file(entry.name)):
        try:
            member = folder.read(Member, agents / name)
            if not is_safe(canonical(member.name)):
                raise ValueError("the name in it is not safe")
            members.append(member)
        except FileNotFoundError:
            continue
        except ValueError as error:
            problems.append(Problem.at(f"agents/{name}", str(error)))

    roster: dict[str, Member] = {}
    for member in sorted(members, key=lambda m: (canonical(m.name), not m.public_key, m.name != canonical(m.name))):
        roster.setdefault(canonical(member.name), member._replace(name=canonical(member.name)))
    return roster, problems


def ferryman_pin(channel: Path, name: str) -> str | None:
    for suffix in (".pub", ".key"):
        with suppress(OSError, ValueError):
            return read_regular(channel.parent / "agents-pinned" / (name + suffix), 1024).decode("utf-8-sig").strip()
    return None
