"""How the last term that began on this machine came about. A take overwrites the holding that said so."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

from marvin_watch.base.death import Cause
from marvin_watch.base.shapes import rebuilt
from marvin_watch.memory.ending import How
from marvin_watch.memory.lease import Lease
from marvin_watch.project import home
from marvin_watch.project.home import Home

RELEASED, SILENT = "released", "silent"


class Handover(NamedTuple):
    term: str = ""
    work_began: int = 0  # The start of the first term in this chain of successors.
    previous_agent: str = ""
    previous_began: int = 0
    previous_end: str = ""  # A cause of death, RELEASED or SILENT.
    finished: int = 0  # The last `done` before this term.
    finished_by: str = ""
    forced: bool = False  # It was taken from a holder that had not let go.


def handover_of(where: Home, lease: Lease | None) -> Handover:
    if lease is None:
        return Handover()
    saved = home.recall(where.handover, partial(rebuilt, Handover))
    return saved if saved and saved.term == lease.term else Handover(lease.term, lease.start)


def record_handover(where: Home, previous: Lease | None, term: str, start: int, *, to_successor: bool) -> None:
    if previous is not None:
        with suppress(OSError):
            home.save(where.handover, next_handover(where, previous, term, start, to_successor=to_successor)._asdict())


def next_handover(where: Home, previous: Lease, term: str, start: int, *, to_successor: bool) -> Handover:
    before = handover_of(where, previous)
    end = RELEASED if previous.released else SILENT
    if previous.death:
        end = previous.death.cause
    began = start if end == RELEASED and not to_successor else before.work_began
    # A successor that never began is no predecessor.
    never_began = previous.starting or end == Cause.LAUNCH_FAILED
    handover = before._replace(term=term) if never_began else Handover(term, began, previous.agent, previous.start, end)
    finished, by = last_done(before, previous)
    return handover._replace(finished=finished, finished_by=by, forced=False)


def note_forced(where: Home) -> None:
    """Of the term that has just begun."""
    with suppress(OSError):
        if saved := home.recall(where.handover, partial(rebuilt, Handover)):
            home.save(where.handover, saved._replace(forced=True)._asdict())


def last_done(handover: Handover, lease: Lease) -> tuple[int, str]:
    """When a holder last said `done`, and who."""
    if lease.released_at is not None and lease.ended(How.DONE):
        return lease.released_at, lease.agent
    return handover.finished, handover.finished_by
