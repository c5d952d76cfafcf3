"""Saying in the channel which arbiter this watcher uses, for `doctor` on the other machines."""

import time
from contextlib import suppress
from functools import partial

import anyio
from anyio import to_thread

from marvin_watch.arbiter.identity import InUse, id_of, id_store, path_of, read_or_make
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND
from marvin_watch.memory.own_records import write_record
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership
from marvin_watch.state.records import VERSION
from marvin_watch.watcher.engine import Engine


async def keep_naming(engine: Engine, scope: anyio.CancelScope) -> None:
    """For as long as the setting stays. It asks again in each quiet window, as an emptied arbiter gets a new id."""
    project, said = engine.project, None
    in_thread = partial(to_thread.run_sync, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
    with scope:
        while project.arbiter:
            found = await in_thread(_find, project)
            with suppress(MarvinError, OSError):  # The ticks report a channel or a key that cannot be used.
                if said != (named := found or said or ""):
                    await in_thread(_say, project, named)
                    said = named
            await anyio.sleep(engine.settings.watch.quiet_after / SECOND / (1 if found and said == found else 10))
        with suppress(OSError):
            await in_thread((project.channel / path_of(project.agent)).unlink)


def _find(project: Project) -> str:
    assert project.arbiter
    with suppress(MarvinError):  # And they alert of an arbiter that is lost.
        return id_of(read_or_make(id_store(project.arbiter, project.home)))
    return ""


def _say(project: Project, arbiter: str) -> None:
    record = InUse(VERSION, project.ferryman_id or "", project.agent, time.time_ns(), arbiter)
    write_record(record, project, read_membership(project).keyring)
