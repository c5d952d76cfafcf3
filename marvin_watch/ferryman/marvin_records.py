"""The two files that each holder keeps under `marvin/`."""

from typing import NamedTuple

from marvin_watch.ferryman.codec import REQUIRED
from marvin_watch.ferryman.signatures import lines
from marvin_watch.ferryman.timestamps import Instant, as_signed

SECTIONS = (
    "objective",
    "deadline",
    "constraints",
    "in_flight",
    "decided",
    "rejected",
    "waiting_on_human",
    "next",
)


class Brief(NamedTuple):
    agent: str
    objective: str
    deadline: str | None = None
    constraints: str = ""
    in_flight: str = ""
    decided: str = ""
    rejected: str = ""
    waiting_on_human: str = ""
    next: str = ""
    updated_at: Instant = REQUIRED
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(self.agent, *self.sections().values(), as_signed(self.updated_at))

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"marvin/brief.{self.agent}.json"

    def sections(self) -> dict[str, str]:
        return {section: getattr(self, section) or "" for section in SECTIONS}


class Holding(NamedTuple):
    agent: str
    taken_at: Instant
    touched_at: Instant
    note: str = ""
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(self.agent, as_signed(self.taken_at), as_signed(self.touched_at), self.note)

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"marvin/holding.{self.agent}.json"
