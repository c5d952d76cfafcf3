"""Why something could not be sent, in our own words: those of a server or a library can quote the URL."""

from enum import StrEnum
from typing import NamedTuple

_HINTS = {
    401: "; check the login or token",
    403: "; check the login or token, and its rights",
    429: " (too many requests)",
}
# These statuses are not about the notification, so the next one would be refused too.
_REFUSES_ALL = {401, 403, 404, 408, 429, 502, 503, 504}


class Blame(StrEnum):
    DESTINATION = "destination"  # It takes no notification at present.
    NOTIFICATION = "notification"  # Another might get through.
    SILENCE = "silence"  # The notification may have arrived.


class Failure(NamedTuple):
    why: str
    blame: Blame = Blame.DESTINATION
    reached: tuple[str, ...] = ()  # Of a URL with several targets, those that did take it.

    def __str__(self) -> str:
        return f"only some of its targets have it: {self.why}" if self.reached else self.why


UNREACHABLE = Failure("could not connect to the server")


def from_status(status: int) -> Failure:
    blame = Blame.DESTINATION if status in _REFUSES_ALL else Blame.NOTIFICATION
    return Failure(f"the server answered {status}{_HINTS.get(status, '')}", blame)


def from_error(said: str) -> Failure | None:
    """Read from the text, since that is all that Apprise keeps of an exception."""
    if "CERTIFICATE_VERIFY_FAILED" in said:
        if "mismatch" in said:
            return Failure("the server's certificate is for another name")
        if "has expired" in said or "not yet valid" in said:
            return Failure("the server's certificate is out of date, or this machine's clock is wrong")
        return Failure("the server's certificate is not trusted; name its authority's file in SSL_CERT_FILE")
    if "TLS CA certificate bundle" in said:
        return Failure("the certificates in REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE cannot be read")
    if "[SSL" in said:
        return Failure("TLS failed; check the scheme and the port")
    if "Read timed out" in said:
        return Failure("the server did not answer in time", Blame.SILENCE)
    return None
