"""Sending one notification to one destination."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping

import anyio

from marvin_watch.alerts.destinations import Destination
from marvin_watch.alerts.failure import Blame, Failure
from marvin_watch.alerts.wording import Notification
from marvin_watch.base.errors import describe

SECONDS_TO_SEND = 60


async def send(destination: Destination, notification: Notification, reached: tuple[str, ...] = ()) -> Failure | None:
    """None once it is delivered. `reached` are the targets that an earlier try got it to."""
    request = {"url": destination.url, "storage": destination.storage and str(destination.storage), "reached": reached}
    now = time.time_ns()
    buttons = destination.buttons.under(notification, now) if destination.buttons else ""
    extras = {"priority": notification.priority, "link": destination.link, "buttons": buttons}
    text = {"title": notification.title, "body": notification.body_at(now), "tone": notification.tone}
    return await _ask({**request, **text, "extras": extras})


async def check(destination: Destination) -> str | None:
    """What is wrong with the URL, if anything. Sends nothing."""
    failure = await _ask({"url": destination.url})
    return failure.why if failure else None


async def _ask(request: Mapping[str, object]) -> Failure | None:
    command = [sys.executable, "-P", "-m", "marvin_watch.alerts.sender"]
    try:
        with anyio.fail_after(SECONDS_TO_SEND):
            # Apprise cannot be imported in a folder that was deleted, as ours may have been.
            done = await anyio.run_process(command, input=json.dumps(request).encode(), cwd=os.sep)
        if (failure := json.loads(done.stdout.splitlines()[-2])) is None:
            return None
        why, blame, reached = failure
        return Failure(why, Blame(blame), tuple(reached))
    except TimeoutError:
        return Failure(f"no answer within {SECONDS_TO_SEND}s", Blame.SILENCE)
    except OSError as error:
        return Failure(f"the sending process could not be started ({describe(error)})")
    except subprocess.CalledProcessError as error:
        # Only the exception's name: its message can quote the URL.
        raised = re.findall(rb"(?m)^[\w.]+(?:Error|Exception)\b", error.stderr)
        how = raised[-1].decode() if raised else f"exit code {error.returncode}"
        return Failure(f"the sending process failed ({how})", Blame.NOTIFICATION)
    except (anyio.BrokenResourceError, ValueError, IndexError):
        return Failure("the sending process failed", Blame.NOTIFICATION)
