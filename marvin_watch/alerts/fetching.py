"""The watcher's own requests to a server: a ping, and the stream of the buttons' topic."""

import io
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
import urllib3

from marvin_watch.alerts.failure import UNREACHABLE, from_error, from_status


class Lost(Exception):
    """Why the server cannot be read, without its URL."""


@contextmanager
def fetched(url: str, seconds: float, authorization: str = "") -> Iterator[io.BufferedReader]:
    """The answer's body, as it arrives. Raises Lost, and reading it raises OSError."""

    def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = authorization  # As a plain header it would lose to ~/.netrc.
        return request

    with requests.Session() as session:
        session.mount("https://", _TrustingTheSystem())
        session.headers["Accept-Encoding"] = "identity"
        try:
            answer = session.get(url, timeout=seconds, stream=True, auth=authorize if authorization else None)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise Lost((from_error(str(error)) or UNREACHABLE).why) from None
        with answer:
            if not answer.ok:
                raise Lost(from_status(answer.status_code).why)
            yield io.BufferedReader(_Body(answer))


class _TrustingTheSystem(requests.adapters.HTTPAdapter):
    """By itself, requests knows neither the system's authorities nor those in SSL_CERT_FILE."""

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        return host, {**pool, "ssl_context": ssl.create_default_context()}


class _Body(io.RawIOBase):
    """Gives what has arrived. A plain read would wait for a full buffer, and so hold back a tap."""

    def __init__(self, answer: requests.Response) -> None:
        self._answer = answer

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._answer.raw.read1(len(buffer))
        except urllib3.exceptions.HTTPError as error:
            raise OSError(str(error)) from None
        buffer[: len(data)] = data
        return len(data)
