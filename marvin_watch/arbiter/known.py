"""What this machine knows of the arbiter, on disk. The watcher and the commands share it."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from marvin_watch.arbiter.claims import Claim, Known, Plea, Promise
from marvin_watch.arbiter.permit import Permit
from marvin_watch.base.errors import MarvinError
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.system.files import locked


def load_known(where: Home) -> Known:
    """With the file lost or damaged this is a new machine, which waits for its own last term as for another's."""
    with suppress(MarvinError):
        return home.load(where.arbiter, _known_from, remedy="") or Known()
    return Known()


def update_known(where: Home, change: Callable[[Known], Known]) -> Known:
    """The lock is its own, because the home's may be held by a command that waits for the network."""
    where.create()
    with locked(where.arbiter_lock):
        before = load_known(where)
        known = change(before if before.machine else Known(os.urandom(8).hex()))
        if known != before:
            home.save(where.arbiter, known._asdict())
            if where.owner and where.owner.left_runs:  # An older release's keeper reads its permit there.
                home.save(where.former(where.arbiter), known._asdict())
        return known


def _known_from(document: dict[str, Any]) -> Known:
    known = Known(**document)._replace(
        claim=Claim(*document["claim"]),
        permit=Permit(*document["permit"]),
        plea=document["plea"] and Plea(*document["plea"]),
        promises=tuple(Promise(Plea(*plea), int(until)) for plea, until in document["promises"]),
    )
    for found, empty in ((known[:-2], Known()), (known.claim[:-2], Claim(standing="")), (known.permit, Permit())):
        if any(type(value) is not type(default) for value, default in zip(found, empty, strict=False)):
            raise TypeError
    return known
