"""Who gets in. Every request passes `Gate.admit` before anything is read or done."""

import re
import secrets
from collections.abc import Collection
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from marvin_watch.base.errors import MarvinError
from marvin_watch.system.files import write_atomic

LONGEST_ADDRESS = 2_000
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HOST = re.compile(r"([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d{1,5})?")
_COOKIE_SECONDS = 90 * 24 * 3600
_NO_TOKEN = "Paste the address that `marvin-watch web` printed, or only its token."
_WRONG_TOKEN = f"That token is wrong. It changes at each start, unless there is a `--token-file`. {_NO_TOKEN}"


class Gate:
    def __init__(self, token: str, port: int, hosts: Collection[str]) -> None:
        self._token, self._hosts = token, hosts
        self._names = {*_LOOPBACK, *map(_without_port, hosts)}
        self._cookie = f"marvin-watch-{port}"  # A browser shares cookies among all ports.

    def admit(self, request: Request) -> Response | None:
        """Raises to refuse. Returns an answer if the token came in the address, which then has to go."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        reads = request.method in ("GET", "HEAD")
        if len(request.scope["raw_path"]) + len(request.scope["query_string"]) > LONGEST_ADDRESS:
            raise HTTPException(414, "That address is too long.")
        if _without_port(host) not in self._names:
            raise HTTPException(400, "This host name is not allowed. If it is yours, start with --allow-host NAME.")
        if origin is not None and not self._is_own(origin.lower(), host):
            raise HTTPException(403, "This request came from another site.")
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            self._check(bearer.strip())
            return None
        if reads and "token" in request.query_params:
            pasted = request.query_params["token"].rpartition("token=")[2]  # It may be the whole address.
            self._check(pasted.partition("&")[0].strip(), _WRONG_TOKEN)
            return self._swap_for_cookie(request)
        self._check(request.cookies.get(self._cookie, ""))
        if not reads and origin is None:
            raise HTTPException(403, "With the cookie, a change needs an Origin header.")
        return None

    def _is_own(self, origin: str, host: str) -> bool:
        """The port counts: a browser sends our cookie from any other port of the same host."""
        scheme, _, place = origin.partition("://")
        return scheme in ("http", "https") and (place == host or place in self._hosts)

    def _check(self, given: str, words: str = _NO_TOKEN) -> None:
        if not secrets.compare_digest(given.encode(errors="replace"), self._token.encode()):
            raise HTTPException(401, words, {"WWW-Authenticate": "Bearer"})

    def _swap_for_cookie(self, request: Request) -> Response:
        query = request.url.remove_query_params("token").query
        path = "/" + request.scope["raw_path"].decode("latin-1").lstrip("/\\")  # Two slashes would name another host.
        answer = RedirectResponse(f"{path}?{query}" if query else path, 303)
        secure = request.headers.get("x-forwarded-proto") == "https"
        # With SameSite=Strict, a link that is opened from an alert would come without the cookie.
        answer.set_cookie(self._cookie, self._token, _COOKIE_SECONDS, secure=secure, httponly=True, samesite="lax")
        return answer


def host_name(text: str) -> str:
    """As a browser sends it. A whole address is taken too."""
    name = re.sub(r"^https?://|(:443|:80)?/?$", "", text.strip().lower())
    if not _HOST.fullmatch(name):
        raise ValueError("give one exact name, such as laptop.example.org or laptop.example.org:8443")
    return name


def token_in(file: Path | None) -> str:
    """With no file it is new, and on no disk where an agent could read it."""
    token = secrets.token_urlsafe(24)
    if file is None:
        return token
    if not file.exists():
        write_atomic(file, f"{token}\n".encode(), 0o600)
    token = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch(r"[A-Za-z0-9_-]{20,200}", token):
        cause = f"{file} holds no token of 20 to 200 letters, digits, dashes and underscores."
        raise MarvinError(cause, "Name a file that does not exist yet, and one is made.")
    return token


def _without_port(host: str) -> str | None:
    return match[1] if (match := _HOST.fullmatch(host)) else None
