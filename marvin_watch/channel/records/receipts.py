"""Receipts, presence and the ledger. They decide no state and are no evidence, so no scan reads them."""

from typing import NamedTuple

from marvin_watch.channel.codec import REQUIRED
from marvin_watch.channel.signatures import lines
from marvin_watch.channel.timestamps import Instant, as_signed


class Delivered(NamedTuple):
    order_id: str
    agent: str
    machine: str
    delivered_at: Instant
    ferry_version: str
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-delivered-v1",
            self.order_id,
            self.agent,
            self.machine,
            as_signed(self.delivered_at),
            self.ferry_version,
        )

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"tasks/{self.order_id}/delivered.{self.agent}.json"


class Read(NamedTuple):
    order_id: str
    agent: str
    read_at: Instant
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines("ferryman-read-v1", self.order_id, self.agent, as_signed(self.read_at))

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"tasks/{self.order_id}/read.{self.agent}.json"


class Hold(NamedTuple):
    order_id: str
    agent: str
    reason: str
    at: Instant
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines("ferryman-hold-v1", self.order_id, self.agent, self.reason, as_signed(self.at))

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"tasks/{self.order_id}/hold.{self.agent}.json"


class Presence(NamedTuple):
    agent: str
    machine: str
    seen_at: Instant
    ferry_version: str
    paused: bool
    held: str | None = None
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-presence-v1",
            self.agent,
            self.machine,
            as_signed(self.seen_at),
            self.ferry_version,
            self.paused,
            self.held,
        )

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"presence/{self.agent}.json"


class LedgerLine(NamedTuple):
    kind: str
    actor: str
    summary: str
    reference: str | None = None
    created_at: Instant = REQUIRED
    prev: str = REQUIRED
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return lines(
            "ferryman-ledger-v1",
            self.kind,
            self.actor,
            self.summary,
            self.reference,
            as_signed(self.created_at),
            self.prev,
        )
