"""What we need of an arbiter: one small value, and a swap that only one of two racers can win."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from marvin_watch.base.errors import MarvinError
from marvin_watch.project.arbiter_address import GitAddress, parse_address
from marvin_watch.project.config import ArbiterConfig
from marvin_watch.project.home import Home

SECONDS = 10
NO_ANSWER = ("did not answer in time", "Check this machine's network, and the server.")
NO_ROUTE = ("cannot be reached", "Check this machine's network, the server, and lease.arbiter.")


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
    """Both calls block, end within the time limit, and raise ArbiterError. One thread at a time may call."""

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
