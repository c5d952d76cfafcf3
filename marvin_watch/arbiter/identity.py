"""Telling whether two machines use one arbiter, with no word of its address.

Addresses would not do anyway: one store has many. So a random id lies beside the lease, and each watcher says in the
channel which id it finds there.
"""

import os
from hashlib import sha256
from typing import NamedTuple

from marvin_watch.arbiter.store import ArbiterError, Store, Stored, open_store
from marvin_watch.channel.strict_json import compact
from marvin_watch.channel.timestamps import Instant
from marvin_watch.project.config import ArbiterConfig
from marvin_watch.project.home import Home

PREFIX = "arbiter."


class InUse(NamedTuple):
    """Written by a machine's watcher, and only while it has an arbiter."""

    version: int
    project: str
    agent: str
    at: Instant
    arbiter: str  # Empty until it has answered.
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-arbiter-in-use", *self[:-2]])

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return path_of(self.agent)


def path_of(agent: str) -> str:
    return f"marvin/watch/{PREFIX}{agent}.json"


def id_store(arbiter: ArbiterConfig, home: Home) -> Store:
    return open_store(arbiter, home, suffix=".id")


def read_or_make(store: Store) -> Stored:
    if not (stored := store.read()):
        content = os.urandom(16).hex().encode()
        stored = Stored(version, content) if (version := store.swap(None, content)) else store.read()
    if not stored:
        raise ArbiterError("refused a first write, yet holds nothing", "Check that it takes writes.")
    return stored


def id_of(stored: Stored) -> str:
    """Whatever was put there, only these digits reach the channel."""
    return sha256(stored.content).hexdigest()[:32]
