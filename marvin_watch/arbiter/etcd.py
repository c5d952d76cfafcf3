"""etcd as the arbiter, through its JSON gateway. Only this file needs the `etcd` extra.

The version is a random value in a key of its own, since etcd gives its revisions again after a restore. It also lets a
swap be sent to a second member when the first gave no answer: if it did land, the version there is ours.
"""

import os
import time
from base64 import b64decode, b64encode
from functools import partial
from typing import Any

from etcd3gw import Etcd3Client
from etcd3gw.exceptions import Etcd3Exception

from marvin_watch.arbiter.store import NO_ROUTE, Stored, explain
from marvin_watch.project.arbiter_address import EtcdAddress
from marvin_watch.system.threads import meanwhile

_NO_QUORUM = ("did not answer in time, or has no quorum", "Check this machine's network, and that most members are up.")
_STALE_TOKEN = ("invalid auth token", "revision of auth store is old")
_FAULTS = {
    r"CommonName of client": (
        "takes no client certificate with a common name while its logins are on",
        "Use a certificate without one, and add user:password@ to the address.",
    ),
    r"authentication is not enabled": ("has no logins", "Take user:password@ out of the address."),
    r"authentication failed|user name is empty|auth token": (
        "refuses the login",
        "Check its user:password@.",
    ),
    r"permission denied": ("refuses this user the keys", "Grant its role readwrite on the prefix marvin-watch/."),
    r"space exceeded": ("is full", "Compact and defragment it, disarm its alarm, and turn on auto-compaction."),
    r"certificate|SSL": (
        "and this machine do not agree on TLS",
        "Check etcds://, ca=, cert= and key=.",
    ),
    r"no leader|leader changed|timed? ?out": _NO_QUORUM,
    r"ConnectionFailed": NO_ROUTE,
}
_UNKNOWN = ("gave an answer that is not etcd's", "Check the port, and whether it takes etcd:// or etcds://.")


class EtcdStore:
    def __init__(self, address: EtcdAddress, prefix: str, seconds: float) -> None:
        self._members = [_Member(address, host, port) for host, port in address.members]
        self._version, self._record = _coded(f"{prefix}/version"), _coded(f"{prefix}/lease")
        self._seconds = seconds

    def read(self) -> Stored | None:
        _, found = self._ask({"success": [{"request_range": {"key": key}} for key in (self._version, self._record)]})
        if self._version not in found:
            return None
        return Stored(found[self._version].decode("latin-1"), found.get(self._record, b""))

    def swap(self, expected: str | None, content: bytes) -> str | None:
        version = os.urandom(16).hex()
        there = {"target": "CREATE"} if expected is None else {"target": "VALUE", "value": _coded(expected)}
        values = {self._version: _coded(version), self._record: b64encode(content).decode()}
        won, found = self._ask(
            {
                "compare": [{"key": self._version, "result": "EQUAL", **there}],
                "success": [{"request_put": {"key": key, "value": value}} for key, value in values.items()],
                "failure": [{"request_range": {"key": self._version}}],
            }
        )
        return version if won or found.get(self._version) == version.encode() else None

    def _ask(self, transaction: dict[str, Any]) -> tuple[bool, dict[str, bytes]]:
        """Each member in turn, with an equal share of the time that is left. One that fails goes last."""
        deadline, faults = time.monotonic() + self._seconds, []
        for left in range(len(self._members), 0, -1):
            seconds = max(deadline - time.monotonic(), 0.01) / left
            try:  # In a thread, since a socket's time limit covers neither a name's look-up nor a trickle.
                return meanwhile(partial(self._members[0].ask, transaction, seconds)).result(seconds)
            except TimeoutError:
                faults.append("timeout")
            except (Etcd3Exception, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
                faults.append(f"{type(error).__name__} {getattr(error, 'detail_text', error)}")
            self._members.append(self._members.pop(0))
        raise explain("\n".join(faults), _FAULTS, _UNKNOWN)


class _Member:
    def __init__(self, address: EtcdAddress, host: str, port: int) -> None:
        ca, key, cert = map(address.files.get, ("ca", "key", "cert"))
        self._client = Etcd3Client(host, port, "https" if address.tls else "http", ca, key, cert, api_path="/v3/")
        # Or REQUESTS_CA_BUNDLE would win over ca=, and a web proxy would be sent the login.
        self._client.session.trust_env = False
        self._login, self._token = address.login, ""

    def ask(self, transaction: dict[str, Any], seconds: float) -> tuple[bool, dict[str, bytes]]:
        """Whether its comparison held, and the values that it read."""
        self._client.timeout = seconds
        try:
            answer = self._post(transaction)
        except Etcd3Exception as error:
            if not any(sign in (error.detail_text or "") for sign in _STALE_TOKEN):
                raise
            self._token = ""
            answer = self._post(transaction)
        # etcd leaves out what is false or empty, so only the header tells its answer from any other server's.
        if "revision" not in answer["header"]:
            raise ValueError
        pairs = (pair for each in answer["responses"] for pair in each.get("response_range", {}).get("kvs", ()))
        return answer.get("succeeded", False), {pair["key"]: b64decode(pair.get("value", "")) for pair in pairs}

    def _post(self, transaction: dict[str, Any]) -> Any:
        client = self._client
        if self._login and not self._token:
            login = {"name": self._login.user, "password": self._login.password}
            self._token = client.post(client.get_url("/auth/authenticate"), json=login)["token"]
        headers = {"Authorization": self._token} if self._token else {}
        return client.post(client.get_url("/kv/txn"), json=transaction, headers=headers)


def _coded(text: str) -> str:
    return b64encode(text.encode("latin-1")).decode()
