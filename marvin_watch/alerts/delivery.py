"""Sending one letter to one destination."""

import json
import os
import re
import subprocess
import sys
import time

import anyio

from marvin_watch.alerts.destinations import Destination
from marvin_watch.alerts.wording import Notification
from marvin_watch.base.errors import describe

SECONDS_TO_SEND = 30


async def send(destination: Destination, letter: Notification) -> str | None:
    """Why it failed, or None once it is delivered."""
    body = letter.body_at(time.time_ns())
    return await _ask({"url": destination.url, "title": letter.title, "body": body, "tone": letter.tone})


async def check(destination: Destination) -> str | None:
    """What is wrong with the URL, if anything. Sends nothing."""
    return await _ask({"url": destination.url})


async def _ask(request: dict[str, str]) -> str | None:
    command = [sys.executable, "-P", "-m", "marvin_watch.alerts.sender"]
    try:
        with anyio.fail_after(SECONDS_TO_SEND):
            # Apprise cannot be imported in a folder that was deleted, as ours may have been.
            done = await anyio.run_process(command, input=json.dumps(request).encode(), cwd=os.sep)
        failure: str | None = json.loads(done.stdout.splitlines()[-1])
    except TimeoutError:
        return f"no answer within {SECONDS_TO_SEND}s"
    except OSError as error:
        return f"the sending process could not be started ({describe(error)})"
    except subprocess.CalledProcessError as error:
        # Only the exception's name: its message can quote the URL.
        raised = re.findall(rb"(?m)^[\w.]+(?:Error|Exception)\b", error.stderr)
        return f"the sending process failed ({raised[-1].decode() if raised else f'exit code {error.returncode}'})"
    except (anyio.BrokenResourceError, ValueError, IndexError):
        return "the sending process failed"
    return failure
