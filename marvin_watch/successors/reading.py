"""A run's log as a person reads it: replies, tool calls, denials and errors, whatever its CLI."""

import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from marvin_watch.agents.events import Event, Kind
from marvin_watch.agents.feed import Line
from marvin_watch.agents.other import OTHER
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.run_ids import is_run_id, is_run_of
from marvin_watch.base.secrets import masked
from marvin_watch.base.text import one_line, plain
from marvin_watch.project.home import Home
from marvin_watch.successors.output import RunOutput
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.system.files import entries, is_locked

BYTES_READ, LINES_READ, ENTRIES_SHOWN, LONGEST_ENTRY = 4 * 2**20, 20_000, 2_000, 4_000
_SECONDS_BETWEEN_LOOKS = 0.2


class Entry(NamedTuple):
    kind: str  # "reply", "tool", "denied", "error", "todo", "output", or "cut" for what is left out.
    text: str


_CUT = Entry("cut", "Earlier output is left out.")


def logged_runs(where: Home) -> list[str]:
    """The oldest first."""
    names = (entry.name.removesuffix(".log") for entry in entries(where.logs) if entry.name.endswith(".log"))
    return sorted(filter(is_run_id, names))


def runs_of(successor: str, runs: list[str]) -> list[str]:
    return [run for run in runs if is_run_of(run, successor)]


def open_log(where: Home, wanted: str | None) -> "tuple[str, LogReader]":
    run = _find_run(where, wanted)
    return run, LogReader(RunFolder(where, run))


def _find_run(where: Home, wanted: str | None) -> str:
    """By its name or the start of it. A successor's name stands for its latest run, and nothing for the latest."""
    if not (runs := logged_runs(where)):
        raise MarvinError("No run has a log here.", "A successor's log appears when the watcher launches it.")
    if not wanted:
        return runs[-1]
    name = wanted.removesuffix(".log")
    if found := runs_of(name, runs)[-1:] or [r for r in runs if r.startswith(name)]:
        if found[1:] and name not in found:
            raise MarvinError(f"{len(found)} runs begin with {name}.", "Give more of the name.")
        return found[0]
    raise MarvinError(
        f"No run named {one_line(wanted, 80)!r} has a log here.",
        f"The latest are: {', '.join(runs[-3:])}. `marvin-watch report` also knows runs whose logs are gone.",
    )


class LogReader(RunOutput):
    """Begins near the end of a long log."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder)
        self.file = str(folder.log)
        self._cut = False
        self._reply = ""  # The pieces so far.

    @property
    def running(self) -> bool:
        return is_locked(self._folder.lock)

    def read(self, last: int = ENTRIES_SHOWN, *, to_the_end: bool = True) -> list[Entry]:
        """What is new. `to_the_end`: also a line or a reply that is not finished."""
        found = deque(self._entries(to_the_end), last + 1)
        cut, self._cut = self._cut or len(found) > last, False
        shown = [Entry(kind, _safe(text)) for kind, text in list(found)[-last:]]
        return [_CUT, *shown] if cut else shown

    def follow(self) -> Iterator[Entry]:
        while self.running:
            yield from self.read(to_the_end=False)
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        yield from self.read()

    def _new_lines(self, to_the_end: bool) -> list[Line]:
        lines = deque(self.feed.read(last=BYTES_READ), LINES_READ + 1)
        self._cut |= self.feed.skipped or len(lines) > LINES_READ
        shown = list(lines)[-LINES_READ:]
        # Half a record says nothing yet.
        if to_the_end and (not self.feed.unfinished.text.startswith("{") or not self.running):
            shown.append(self.feed.unfinished)
        return [line for line in shown if line.text.strip()]

    def _entries(self, to_the_end: bool) -> Iterator[Entry]:
        for line in self._new_lines(to_the_end):
            events = self.feed.events_in(line)
            if events is None or (line.record and not events and self.cli is OTHER):
                yield from self._whole_reply()
                yield Entry("output", self._key_lines.masked(line.text.rstrip()))
            for event in events or ():
                yield from self._of_event(event)
                self._note(event)
        if to_the_end:
            yield from self._whole_reply()

    def _of_event(self, event: Event) -> Iterator[Entry]:
        if event.kind is Kind.REPLY and event.partial:
            self._reply = (self._reply + event.text)[: 2 * LONGEST_ENTRY]
            return
        yield from self._whole_reply()
        match event.kind:
            case Kind.REPLY if event.text.strip():
                yield Entry("reply", event.text)
            case Kind.TOOL_CALL:
                yield Entry("tool", event.text)
            case Kind.DENIAL:
                yield Entry("denied", self.open_calls.get(event.id) or event.text)
            case Kind.ERROR if event.text and event.text != self._last_error:
                yield Entry("error", event.text)
            case Kind.TODOS if event.todos:
                items = (f"[{'x' if status == 'completed' else ' '}] {text}" for _, text, status in event.todos)
                yield Entry("todo", "\n".join(items))

    def _whole_reply(self) -> Iterator[Entry]:
        reply, self._reply = self._reply, ""
        if reply.strip():
            yield Entry("reply", reply)


def _safe(text: str) -> str:
    # Masked before the last cut, which could leave half a key that no longer looks like one.
    text = masked(plain(text[: 2 * LONGEST_ENTRY])).strip("\n")
    return text if len(text) <= LONGEST_ENTRY else text[: LONGEST_ENTRY - 1] + "…"
