"""The one reader of what an agent writes as it works: its transcript, or its output."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from marvin_watch import agents
from marvin_watch.agents.dialect import HookEvent, Payload
from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.events import ASIDES, Event
from marvin_watch.agents.interface import OTHER, AgentCli
from marvin_watch.agents.records import Record, record_in, text_at
from marvin_watch.base.death import Death
from marvin_watch.base.times import SECOND
from marvin_watch.system.files import open_without_waiting

_CHUNK_BYTES = 2**18
_LONGEST_LINE = 2**24  # Of a longer one only the end is kept.
_TAIL_BYTES = 2**16
_RECENT_BYTES = 2**18

_PRECISION = SECOND // 1000  # Of a transcript's dates.


class Line(NamedTuple):
    text: str
    record: Record | None  # None unless it is a JSON object.
    at: int  # Its own date, or else the latest one before it. Zero if there was none.


class _Unread(NamedTuple):
    file: BinaryIO
    inode: int
    start: int
    size: int


class Feed:
    """A file that grows at its end. Each `read` goes on where the last one stopped, and never raises."""

    def __init__(
        self,
        path: str | Path,
        cli: AgentCli = OTHER,
        *,
        is_output: bool = False,
        older: Path | None = None,
        offset: int = 0,
    ) -> None:
        """`older` is the name that a full log is given. `offset` is that of an earlier feed of this file."""
        self._path, self._older, self._cli, self._is_output = path, older, cli, is_output
        self._inode: int | None = None
        self._position = offset
        self._rest = b""  # The last line, until it has its end.
        self._mid_line = False  # The beginning of this line was skipped.
        self._tail = b""
        self._at = 0
        # These speak of the last read.
        self.grew_at = 0
        self.has_news = False
        self.restarted = False  # The file had shrunk, so it was read from its beginning.
        self.skipped = False
        self.problem: Exception | None = None

    @property
    def offset(self) -> int:
        """Just after the last whole line."""
        return max(self._position - len(self._rest), 0)

    @property
    def unfinished(self) -> Line:
        """The last line, if it has no end yet. `read` gives it once it has."""
        return self._line(self._rest)

    @property
    def tail(self) -> str:
        """The end of what was read, as it was written. It may begin in the middle of a line."""
        return self._tail.decode(errors="replace")

    def read(self, *, first: int = 0, last: int | None = None) -> Iterator[Line]:
        """The new whole lines. If `last` is given, only those in the `first` and the `last` bytes of what is new."""
        self.has_news = self.restarted = self.skipped = False
        self.problem = None
        with ExitStack() as files:
            try:
                yield from self._read(self._unread(files), first, last)
            except OSError as error:
                self.problem = error

    def events_in(self, line: Line) -> list[Event] | None:
        """None for plain words."""
        if line.record is None:
            return self._cli.log_events(line.text.strip()) if self._is_output else None
        events = self._cli.output_events if self._is_output else self._cli.transcript_events
        return list(events(line.record))

    def _unread(self, files: ExitStack) -> list[_Unread]:
        parts = []
        try:
            parts.append(self._open(self._path, files))
        except (OSError, ValueError) as error:
            self.problem = error
        inodes = [part.inode for part in parts]
        if self._older and self._inode not in inodes:
            with suppress(OSError, ValueError):
                older = self._open(self._older, files)
                if older.inode not in inodes:  # Else it was renamed between the two looks.
                    parts.insert(0, older)
        return parts

    def _open(self, path: str | Path, files: ExitStack) -> _Unread:
        file = files.enter_context(open_without_waiting(path))
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        self.grew_at = max(self.grew_at, status.st_mtime_ns)
        start = self._position if self._inode in (None, status.st_ino) else 0
        if start > status.st_size:
            start, self._rest, self._mid_line, self.restarted = 0, b"", False, True
        return _Unread(file, status.st_ino, start, status.st_size)

    def _read(self, parts: list[_Unread], first: int, last: int | None) -> Iterator[Line]:
        total = sum(part.size - part.start for part in parts)
        middle = range(0) if last is None else range(first, total - last)
        done = 0  # Of `total`, as `middle` is.
        for part in parts:
            self._inode, self._position = part.inode, part.start
            while (left := part.size - self._position) > 0:
                if done in middle:
                    step = min(left, middle.stop - done)
                    self._rest, self._mid_line, self.skipped = b"", True, True
                    lines = []
                else:
                    step = min(left, _CHUNK_BYTES)
                    if middle and done < middle.start:
                        step = min(step, middle.start - done)
                    part.file.seek(self._position)
                    lines = self._split(part.file.read(step))
                self._position += step
                done += step
                self.has_news = True
                for raw in lines:
                    line = self._line(raw)
                    self._at = line.at
                    yield line

    def _split(self, chunk: bytes) -> list[bytes]:
        self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
        if self._mid_line:
            _, line_end, chunk = chunk.partition(b"\n")
            self._mid_line = not line_end
        *lines, rest = (self._rest + chunk).split(b"\n")
        self._rest = rest[-_LONGEST_LINE:]
        return lines

    def _line(self, raw: bytes) -> Line:
        text = raw.decode(errors="replace").removeprefix("\ufeff")
        record = record_in(text.strip())
        return Line(text, record, written_at(record) or self._at)


def recent_records(transcript: str) -> list[Record]:
    """Those at a transcript's end. None of them has to exist."""
    feed = Feed(transcript)
    lines = [*feed.read(last=_RECENT_BYTES), feed.unfinished]
    return [line.record for line in lines if line.record]


def written_at(record: Record | None) -> int | None:
    try:
        return round(datetime.fromisoformat(text_at(record, "timestamp")).timestamp() * 1000) * SECOND // 1000
    except (ValueError, OverflowError, OSError):
        return None


# A death at the end of a CLI's transcript.


def transcript_death(records: Sequence[Record], now: int, cli: AgentCli | None = None) -> Death | None:
    """The error that the last turn ended in. None if we do not know it, or the session carried on after it."""
    for record in reversed(records):
        for author in [cli] if cli else agents.built_in():
            for event in author.transcript_events(record):
                if event.kind in ASIDES:
                    continue
                # "Try again at 2:38 PM" means the first one after it was written, however late we read it.
                written = min((written_at(record) or now) // SECOND * SECOND, now)
                death = event.error.death(written) if event.error else None
                return death and death._replace(until=death.until and max(death.until, now), vendor=author.name)
    return None


def death_at_the_end(cli: str, transcript: str, now: int, since: int = 0) -> Death | None:
    """The error that the transcript ends in, unless it was written before `since`."""
    later: list[Record] = []
    for record in recent_records(transcript):
        if (written_at(record) or since) + _PRECISION < since:
            later.clear()
        else:
            later.append(record)
    return transcript_death(later, now, agents.find(cli))


def death_of(payload: Payload, now: int, last_word: int) -> Death | None:
    """What a failed turn or an ended session died of, if it said."""
    death = death_at_the_end(payload.vendor, payload.transcript, now, since=last_word)
    if payload.moment is HookEvent.FAILURE:  # The transcript has the exact reset, but may not be written yet.
        death = death or CliError(payload.output, payload.why, 429 if payload.why == "rate_limit" else None).death(now)
    elif not death:
        older = death_at_the_end(payload.vendor, payload.transcript, now)
        death = older if older and older.until and older.until > now else None
    return death and death._replace(vendor=payload.vendor or None)
