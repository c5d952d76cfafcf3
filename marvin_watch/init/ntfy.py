"""A topic on an ntfy server that nobody will guess. A topic is not registered, so making one sends nothing."""

import re
import secrets
from typing import NamedTuple

PUBLIC_SERVER = "https://ntfy.sh"
_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # None that is taken for another when it is typed on a phone.
_LENGTH = 26  # 128 bits.


class Topic(NamedTuple):
    name: str
    address: str  # For the phone.
    url: str  # For Apprise.


def new_topic(server: str) -> Topic:
    found = re.fullmatch(r"(?:(https?)://)?((?:[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::\d{1,5})?)/?", server.lower())
    if not found:
        raise ValueError("Give only the server's address, as in https://ntfy.example.org")
    scheme, host = found[1] or "https", found[2]
    name = "marvin-" + "".join(secrets.choice(_LETTERS) for _ in range(_LENGTH))
    # Without the mode, Apprise takes a host that it dislikes for a topic of the public server.
    return Topic(name, f"{scheme}://{host}/{name}", f"{scheme.replace('http', 'ntfy')}://{host}/{name}?mode=private")
