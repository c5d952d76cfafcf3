"""The Healthchecks convention: a URL that is fetched for as long as all is well."""

from marvin_watch.alerts.failure import from_error, from_status

_SECONDS_TO_ANSWER = 10
# Healthchecks answers these with 200 too, though it has not counted the ping.
_IGNORED = {
    b"OK (not found)": "the server knows no such check; check the URL",
    b"OK (rate limited)": "the server ignored the ping as one too many; raise ping_every",
}


def ping(url: str) -> str | None:
    """Why it failed, without the URL. Blocks."""
    from http.client import HTTPException  # Not loaded for those who set no ping_url.
    from urllib.error import HTTPError
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_SECONDS_TO_ANSWER) as answer:
            return _IGNORED.get(answer.read(64).strip())
    except HTTPError as error:
        return from_status(error.code).why
    except (OSError, HTTPException, ValueError) as error:
        return failure.why if (failure := from_error(str(error))) else "could not reach the server"
