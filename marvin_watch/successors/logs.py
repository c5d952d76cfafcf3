"""A run's log as a person reads it: replies, tool calls, denials and errors, whatever its CLI."""

import time
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from marvin_watch.agents.events import Event, Kind
from marvin_watch.agents.feed import Feed, Line, written_at
from marvin_watch.agents.interface import OTHER
from marvin_watch.agents.records import record_in
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.run_ids import is_run_id, is_run_of
from marvin_watch.base.secrets import masked
from marvin_watch.base.text import one_line, plain
from marvin_watch.base.times import SECOND
from marvin_watch.project.home import Home
from marvin_watch.successors.output import RunOutput
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.system.files import entries, is_locked

BYTES_READ, LINES_READ, ENTRIES_SHOWN, LONGEST_ENTRY = 4 * 2**20, 20_000, 2_000, 4_000
_SECONDS_BETWEEN_LOOKS = 0.2
# A page is read from this far before its start, to know which calls are open and whether a key is being printed.
_BYTES_OF_CONTEXT = 2**17


class Entry(NamedTuple):
    kind: str  # "reply", "tool", "failed", "denied", "error", "todo", "output", or "cut" for what is left out.
    text: str


class Placed(NamedTuple):
    place: int  # Where in the run's output it is. It stays the same while the log grows.
    at: datetime | None  # To the minute.
    kind: str
    text: str


class LogPage(NamedTuple):
    run: str
    running: bool
    entries: tuple[Placed, ...]
    earlier: int | None  # The `before` of the page before this one.
    later: int | None  # The `start` of the page after it.
    dropped: bool  # Output before this page was deleted, to keep the log small.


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
        self._reply, self._reply_place = "", 0  # The pieces so far, and where the first is.

    @property
    def running(self) -> bool:
        return is_locked(self._folder.lock)

    def read(self, last: int = ENTRIES_SHOWN, *, to_the_end: bool = True) -> list[Entry]:
        """What is new. `to_the_end`: also a line or a reply that is not finished."""
        lines = ((0, line) for line in self._new_lines(to_the_end))
        found = deque((entry for _, entry in self._entries(lines, to_the_end)), last + 1)
        cut, self._cut = self._cut or len(found) > last, False
        shown = [Entry(kind, _safe(text)) for kind, text in list(found)[-last:]]
        return [_CUT, *shown] if cut else shown

    def follow(self) -> Iterator[Entry]:
        while self.running:
            yield from self.read(to_the_end=False)
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        yield from self.read()

    def page(self, most: int, start: int | None = None, before: int | None = None) -> LogPage:
        """The first entries from `start` on, or else the last ones before `before` or the end."""
        running, stamps = self.running, _stamps(self._folder)
        parts = _parts(self._folder, stamps)
        first, end = (parts[0].start, parts[-1].end) if parts else (0, 0)
        stop = end if before is None else min(before, end)
        begin = max(first, stop - BYTES_READ if start is None else min(start, end) - _BYTES_OF_CONTEXT)
        lines = _lines(parts, begin, running)
        later = None if stop == end else stop
        if start is None:
            lines = [line for line in lines if line[0] < stop]
            has_earlier = begin > first or len(lines) > LINES_READ
            lines = lines[-LINES_READ:]
            found = [each for each in self._entries(_parsed(lines), True) if each[0] < stop]
            has_earlier, found = has_earlier or len(found) > most, found[-most:]
        else:
            wanted = (each for each in self._entries(_parsed(lines), True) if each[0] >= start)
            found = list(islice(wanted, most + 1))
            has_earlier, later, found = start > first, found[most][0] if found[most:] else None, found[:most]
        earlier = (found[0][0] if found else begin) if has_earlier else None
        # Where no keeper noted the times, a record may still have its own.
        own = {} if stamps else dict(lines)
        shown = (Placed(place, _time_at(place, stamps, own), kind, _safe(text)) for place, (kind, text) in found)
        return LogPage(self._folder.path.name, running, tuple(shown), earlier, later, first > 0 and not has_earlier)

    def _new_lines(self, to_the_end: bool) -> list[Line]:
        lines = deque(self.feed.read(last=BYTES_READ), LINES_READ + 1)
        self._cut |= self.feed.skipped or len(lines) > LINES_READ
        shown = list(lines)[-LINES_READ:]
        # Half a record says nothing yet.
        if to_the_end and (not self.feed.unfinished.text.startswith("{") or not self.running):
            shown.append(self.feed.unfinished)
        return [line for line in shown if line.text.strip()]

    def _entries(self, lines: Iterable[tuple[int, Line]], to_the_end: bool) -> Iterator[tuple[int, Entry]]:
        """Each with its place, which is within its line."""
        for place, line in lines:
            events = self.feed.events_in(line)
            if events is None or (line.record and not events and self.cli is OTHER):
                yield from self._whole_reply()
                yield place, Entry("output", self._key_lines.masked(line.text.rstrip()))
            for number, event in enumerate(events or ()):
                if event.kind is Kind.REPLY and event.partial:
                    self._reply_place = self._reply_place if self._reply else place + number
                    self._reply = (self._reply + event.text)[: 2 * LONGEST_ENTRY]
                else:
                    yield from self._whole_reply()
                    if entry := self._entry_of(event):
                        yield place + number, entry
                self._note(event)
        if to_the_end:
            yield from self._whole_reply()

    def _entry_of(self, event: Event) -> Entry | None:
        match event.kind:
            case Kind.REPLY if event.text.strip():
                return Entry("reply", event.text)
            case Kind.TOOL_CALL if event.text:
                return Entry("tool", event.text)
            case Kind.TOOL_RESULT if event.has_failed and event.id in self.open_calls:  # A denial has closed its call.
                return Entry("failed", self.open_calls[event.id])
            case Kind.DENIAL:
                return Entry("denied", self.open_calls.get(event.id) or event.text)
            case Kind.ERROR if event.text and event.text != self._last_error:
                return Entry("error", event.text)
            case Kind.TODOS if event.todos:
                items = (f"[{'x' if status == 'completed' else ' '}] {text}" for _, text, status in event.todos)
                return Entry("todo", "\n".join(items))
        return None

    def _whole_reply(self) -> Iterator[tuple[int, Entry]]:
        reply, self._reply = self._reply, ""
        if reply.strip():
            yield self._reply_place, Entry("reply", reply)


class _Part(NamedTuple):
    """One of a log's two files, and its place in all that the run has printed."""

    file: Path
    start: int
    end: int


class _Stamp(NamedTuple):
    place: int
    at: int
    begins_file: bool


def _stamps(folder: RunFolder) -> list[_Stamp]:
    stamps = []
    for line in Feed(folder.times).read():
        match line.record:
            case {"place": int(place), "at": int(at), "begins_file": bool(begins_file)}:
                stamps.append(_Stamp(place, at, begins_file))
    return stamps


def _parts(folder: RunFolder, stamps: list[_Stamp]) -> list[_Part]:
    sizes = {}
    for file in (folder.older_log, folder.log):
        with suppress(OSError):
            if size := file.stat().st_size:
                sizes[file] = size
    before_last = sum(list(sizes.values())[:-1])
    place = max([before_last, *(stamp.place for stamp in stamps if stamp.begins_file)]) - before_last
    parts = []
    for file, size in sizes.items():
        parts.append(_Part(file, place, place + size))
        place += size
    return parts


def _lines(parts: list[_Part], begin: int, running: bool) -> list[tuple[int, bytes]]:
    """Each with its place. No more is read than a keeper keeps."""
    content = b""
    for part in (part for part in parts if part.end > begin):
        with suppress(OSError), open(part.file, "rb") as file:
            file.seek(skipped := max(begin - part.start, 0))
            content += file.read(min(part.end - part.start - skipped, 2 * BYTES_READ))
    lines, place = [], begin
    for raw in content.split(b"\n"):
        lines.append((place, raw))
        place += len(raw) + 1
    if running and lines[-1][1].startswith(b"{"):
        lines.pop()  # Half a record says nothing yet.
    return lines[1:] if begin else lines


def _parsed(lines: list[tuple[int, bytes]]) -> Iterator[tuple[int, Line]]:
    for place, raw in lines:
        text = raw.decode(errors="replace")
        if text.strip():
            yield place, Line(text, record_in(text.strip()), 0)


def _time_at(place: int, stamps: list[_Stamp], lines: dict[int, bytes]) -> datetime | None:
    at: int | None
    if passed := bisect_right(stamps, place, key=lambda stamp: stamp.place):
        at = stamps[passed - 1].at
    else:
        at = written_at(record_in(lines.get(place, b"").decode(errors="replace")))
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(at // SECOND, UTC) if at else None
    return None


def _safe(text: str) -> str:
    # Masked before the last cut, which could leave half a key that no longer looks like one.
    text = masked(plain(text[: 2 * LONGEST_ENTRY])).strip("\n")
    return text if len(text) <= LONGEST_ENTRY else text[: LONGEST_ENTRY - 1] + "…"
