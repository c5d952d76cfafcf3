"""The Healthchecks convention: a URL that is fetched for as long as all is well."""

_SECONDS_TO_ANSWER = 10
# Healthchecks answers these with 200 too, though it has not counted the ping.
_IGNORED = {
    b"OK (not found)": "the server knows no such check; check the URL",
    b"OK (rate limited)": "the server ignored the ping as one too many; raise ping_every",
}


def ping(url: str) -> str | None:
    """Why it failed, without the URL. Blocks."""
    from marvin_watch.alerts.fetching import Lost, fetched  # Not loaded for those who set no ping_url.

    try:
        with fetched(url, _SECONDS_TO_ANSWER) as body:
            return _IGNORED.get(body.read(64).strip())
    except Lost as error:
        return str(error)
    except OSError:
        return "the server's answer broke off"
