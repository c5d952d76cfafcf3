"""The Healthchecks convention: a URL that is fetched for as long as all is well."""

_SECONDS_TO_ANSWER = 10


def ping(url: str) -> str | None:
    """Why it failed, without the URL. Blocks."""
    from http.client import HTTPException  # Not loaded for those who set no ping_url.
    from urllib.error import HTTPError
    from urllib.request import urlopen

    try:
        urlopen(url, timeout=_SECONDS_TO_ANSWER).close()
    except HTTPError as error:
        return f"the server answered {error.code}"
    except (OSError, HTTPException, ValueError):
        return "could not reach the server"
    return None
