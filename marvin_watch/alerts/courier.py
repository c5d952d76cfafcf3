"""Emptying an outbox: each destination on its own, in order, with retries."""

import json
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

import anyio
from anyio.abc import TaskGroup

from marvin_watch.alerts.failure import Blame, Failure
from marvin_watch.alerts.outbox import GIVE_UP_AFTER, Destination, Outbox
from marvin_watch.alerts.wording import Notification
from marvin_watch.base.errors import describe
from marvin_watch.base.times import SECOND

SECONDS_TO_SEND = 60

LONGEST_WAIT = 300
_WAIT_AFTER_SILENCE = 30
_TRIES_IN_ORDER = 3

Report = Callable[[Notification, Destination, str | None], None]


# Sending one notification to one destination.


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


class Lanes:
    """One sending process at a time for each URL, however many projects share it."""

    def __init__(self) -> None:
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._checked: dict[str, str | None] = {}
        self._checking = anyio.Lock()

    async def send(
        self, destination: Destination, notification: Notification, reached: tuple[str, ...] = ()
    ) -> Failure | None:
        async with self._locks[destination.id]:
            return await send(destination, notification, reached)

    async def check(self, destination: Destination) -> str | None:
        async with self._checking:
            if destination.id not in self._checked:
                self._checked[destination.id] = await check(destination)
        return self._checked[destination.id]


class Courier:
    def __init__(self, outbox: Outbox, lanes: Lanes, tasks: TaskGroup, report: Report) -> None:
        self._outbox, self._lanes, self._tasks, self._report = outbox, lanes, tasks, report
        self._busy: dict[Destination, tuple[Notification, anyio.Event]] = {}

    def look(self) -> None:
        """Start on whatever is new in the outbox."""
        for destination in self._outbox.destinations:
            if pending := self._outbox.pending(destination):
                if destination not in self._busy:
                    self._busy[destination] = (pending[-1], anyio.Event())
                    self._tasks.start_soon(self._deliver, destination)
                elif self._busy[destination][0] != pending[-1]:
                    self._busy[destination][1].set()  # A new notification is worth a try now.

    async def _deliver(self, destination: Destination) -> None:
        wait = 1
        while pending := self._outbox.pending(destination):
            news = anyio.Event()
            self._busy[destination] = (pending[-1], news)
            if not (blamed := await self._round(destination, pending)):
                wait = 1
                continue
            # An unanswered try may still have delivered a copy, so the wait after one grows past LONGEST_WAIT.
            wait = max(wait, _WAIT_AFTER_SILENCE) if Blame.SILENCE in blamed else min(wait, LONGEST_WAIT)
            with anyio.move_on_after(wait):
                await news.wait()
            wait = min(wait * 2, GIVE_UP_AFTER // SECOND)
        del self._busy[destination]

    async def _round(self, destination: Destination, pending: list[Notification]) -> set[Blame]:
        """What stood in the way of those that were not delivered."""
        outbox, blamed = self._outbox, set()
        for notification in pending:
            if notification not in outbox.pending(destination):
                continue  # Outdated while an earlier one was on its way.
            failure = await self._lanes.send(destination, notification, outbox.reached(notification, destination))
            if failure is None:
                outbox.mark_sent(notification, destination)
                self._report(notification, destination, None)
                continue
            tries = outbox.mark_failed(notification, destination, failure.reached)
            self._report(notification, destination, str(failure))
            blamed.add(failure.blame)
            if _holds_up_the_rest(failure, tries):
                break
        return blamed


def _holds_up_the_rest(failure: Failure, tries: int) -> bool:
    """The order is kept, unless that could cost the human the later notifications."""
    if failure.reached or failure.blame is Blame.SILENCE:
        return False
    return failure.blame is Blame.DESTINATION or tries <= _TRIES_IN_ORDER
