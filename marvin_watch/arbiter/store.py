"""What we need of an arbiter, and reading and swapping signed claims there."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple, Protocol

from marvin_watch.arbiter.claims import EMPTY, VERSION, Claim, Reading, Standing
from marvin_watch.base.errors import MarvinError
from marvin_watch.ferryman import codec
from marvin_watch.ferryman.codec import compact
from marvin_watch.ferryman.names import shown
from marvin_watch.ferryman.signatures import Signature, Signer
from marvin_watch.ferryman.timestamps import Instant
from marvin_watch.project.arbiter_address import GitAddress, parse_address
from marvin_watch.project.config import ArbiterConfig
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import local_keys, read_membership
from marvin_watch.system import native

SECONDS = 10
NO_ANSWER = ("did not answer in time", "Check this machine's network, and the server.")
NO_ROUTE = ("cannot be reached", "Check this machine's network, the server, and lease.arbiter.")

PREFIX = "arbiter."


class ArbiterError(MarvinError):
    """No answer, or none that settles anything. Its words never hold the address.

    A swap that ends so may have landed, and may still land for as long as the version is the one that it expected.
    """

    def __init__(self, cause: str = "", remedy: str = "") -> None:
        super().__init__(f"The arbiter {cause}.", remedy)


class Stored(NamedTuple):
    version: str  # Never given twice, not even by a store that was restored from a copy.
    content: bytes


class Store(Protocol):
    """One small value, and a swap that only one of two racers can win.

    Both calls block, end within the time limit, and raise ArbiterError. One thread at a time may call.
    """

    def read(self) -> Stored | None:
        """What is there now, never a cached answer. None if nothing is."""

    def swap(self, expected: str | None, content: bytes) -> str | None:
        """The new version, or None if `expected` is not the version there. Expect None of an empty store."""


def open_store(arbiter: ArbiterConfig, home: Home, seconds: float = SECONDS, suffix: str = "") -> Store:
    """Does not touch the network. `seconds` is the time limit of each call. A `suffix` names a value beside ours."""
    try:
        address = parse_address(arbiter.address)
    except ValueError as error:
        raise ArbiterError(f"has an address that cannot be read: lease.arbiter: {error}") from None
    place = place_of(arbiter.name) + suffix
    if isinstance(address, GitAddress):
        from marvin_watch.arbiter.git import GitStore

        return GitStore(address, place, home.scratch, seconds)
    try:
        from marvin_watch.arbiter.etcd import EtcdStore
    except ImportError:
        remedy = "Install marvin-watch with its extra, as `marvin-watch[etcd]`."
        raise ArbiterError("is etcd, whose client is not installed", remedy) from None
    return EtcdStore(address, place, seconds)


def place_of(name: str) -> str:
    """The branch, or the start of the keys. Any name makes a valid one, whatever its letter case."""
    spelled = re.sub(rb"[^a-z0-9_-]", lambda byte: b"%%%02x" % byte[0][0], name.lower().encode(errors="replace"))
    return f"marvin-watch/{spelled.decode()}"


def explain(said: str, known: Mapping[str, tuple[str, str]], otherwise: tuple[str, str]) -> ArbiterError:
    """In words of our own: a client's or a server's would give the address away."""
    return ArbiterError(*next((words for sign, words in known.items() if re.search(sign, said, re.I)), otherwise))


# Reading and swapping claims: signed on the way out, and believed only if a trusted name signed them.


class Exchange:
    """Every call waits for the network."""

    def __init__(self, project: Project, seconds: float) -> None:
        assert project.arbiter
        self._project, self._name = project, place_of(project.arbiter.name)
        self._store = open_store(project.arbiter, project.home, seconds)

    def read(self) -> Reading:
        asked, stored = native.elapsed(), self._store.read()
        claim, stranger = self._judged(stored.content) if stored else (None, "")
        return Reading(stored.version if stored else EMPTY, claim, asked, native.elapsed(), stranger)

    def swap(self, expected: str, claim: Claim, signer: Signer) -> tuple[Reading, bool]:
        """What is there afterwards, and whether it is this claim. Raises ArbiterError if nothing has moved."""
        asked, claim = native.elapsed(), signer.sign(claim._replace(name=self._name))
        try:
            if version := self._store.swap(None if expected == EMPTY else expected, codec.encode(claim)):
                return Reading(version, claim, asked, native.elapsed()), True
            failure = ArbiterError("refuses a write that it should accept", "Run `marvin-watch doctor`.")
        except ArbiterError as error:
            failure = error  # It may have landed all the same.
        if (reading := self.read()).version == expected:
            raise failure
        return reading, reading.claim == claim

    def _judged(self, content: bytes) -> tuple[Claim | None, str]:
        """The claim, if it is to be believed. Or else its signer, if that is a stranger."""
        with suppress(ValueError):
            claim, keyring = codec.decode(Claim, content), read_membership(self._project).keyring
            signature = keyring.verify(claim)
            if claim.name == self._name and signature is Signature.UNKNOWN_SIGNER:
                return None, shown(claim.signed_by or "")
            trusted = keyring.trusts(claim.signed_by) or claim.signed_by in local_keys(self._project)
            fits = (claim.version, claim.name) == (VERSION, self._name) and claim.standing in tuple(Standing)
            if trusted and fits and claim.number and signature is Signature.VALID:
                return claim, ""
        return None, ""


# Telling whether two machines use one arbiter, with no word of its address.
#
# Addresses would not do anyway: one store has many. So a random id lies beside the lease, and each watcher says in the
# channel which id it finds there.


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
