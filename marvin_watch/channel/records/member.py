"""The one record of the fleet that every heartbeat reads."""

from typing import NamedTuple

from marvin_watch.channel.codec import Names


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
