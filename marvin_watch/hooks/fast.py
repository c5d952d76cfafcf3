"""The quick way out. A pass says for which tool calls the full hook would do nothing, and for how long.

The agent waits for this twice in each tool call. So it imports little, and on any doubt it leaves the call to the
full hook. `issuing.py` writes the passes.
"""

import json
import os
import stat
import time
from binascii import crc32

from marvin_watch import __version__
from marvin_watch.hooks.gate import named_projects, upwards

TYPE_CHECKING = False  # As in `typing`, which is slow to import.
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import Any

    from marvin_watch.agents.events import Gauge

# As in the table of `project/home.py`, which is too slow to import here.
LINK, FOLDER = os.path.join(".marvin-watch", "state.json"), "passes"
PROGRAMS = ("marvin", "ferry")  # A command that mentions neither calls neither.
SLIP = 50_000_000  # Nanoseconds. If the two clocks part by more, one was set or the machine slept.
_VERSION = 1
_MOST_BYTES = 8 * 2**20
_TAIL_BYTES, _LINES_PARSED = 2**17, 8
_LOW_AT, _RECOVERED_BELOW = 90, 75  # Percent.


def has_pass(content: bytes, cli: str | None) -> bool:
    try:
        record = record_of(content)
        name = file_name(record)
        links = (os.path.join(folder, LINK) for folder in _likely_roots(record))
        states = (json.loads(_read(link))["folder"] for link in links if os.path.isfile(link))
        files = (os.path.join(state, FOLDER, name) for state in states)
        passes = (_unpacked(_read(file)) for file in files if os.path.isfile(file))
        given = next((each for each in passes if _admits(each, record, cli)), None)
        if given and given["calls"] and (call := call_name(record)):
            note_call(given["calls"], call, opens=record["hook_event_name"] in given["opens"])
        return given is not None
    except Exception:  # Whatever is wrong with the payload or the pass, the full hook knows what to do.
        return False


def call_name(record: "dict[str, Any]") -> str:
    """Alike before and after one tool call. Empty if the record is of none."""
    if not record.get("tool_name"):
        return ""
    return f"{checksum(record.get('tool_use_id') or [record['tool_name'], record.get('tool_input')]):08x}"


def note_call(folder: str, call: str, *, opens: bool) -> None:
    """An empty file stands for an open call, so the watcher can tell a long one from silence."""
    try:
        if opens:
            os.makedirs(folder, exist_ok=True)
            os.close(os.open(os.path.join(folder, call), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
        else:
            os.unlink(os.path.join(folder, call))
    except OSError:  # The call goes ahead without it.
        return


def record_of(content: bytes) -> "Any":
    return json.loads(content.decode(errors="replace").removeprefix("\ufeff"))


def _admits(given: "dict[str, Any]", record: "dict[str, Any]", cli: str | None) -> bool:
    now, command = time.time_ns(), str(record.get("tool_input", {}).get("command"))
    age = now - given["issued"]
    span, gauges, warned = given["events"][record["hook_event_name"]]
    return (
        0 <= age < span
        and abs(time.monotonic_ns() - given["monotonic"] - age) < SLIP
        and record.get("tool_name", "").lower() not in given["special_tools"]
        and not any(program in command for program in PROGRAMS)
        and given["caller"] == caller(record, given["call_fields"], cli)
        and given["stamp"] == checksum([stamp(path, whole) for path, whole in given["inputs"]])
        and (not gauges or _reads_the_same(record["transcript_path"], gauges, warned, now))
    )


def _reads_the_same(transcript: str, gauges: "list[Any]", warned: str, now: int) -> bool:
    return warned_after(warned, percent_used(transcript, gauges, now))[0] == warned


def caller(record: "dict[str, Any]", call_fields: "Iterable[str]", cli: str | None) -> int:
    """All that a hook is given, but for the tool call itself. A field or a variable that we do not know counts too."""
    fields = sorted(item for item in record.items() if item[0] not in call_fields)
    return checksum([__version__, cli, fields, sorted(os.environ.items()), os.getcwd()])


def stamp(path: str, whole: bool) -> object:
    """A file's includes its content, since a file that changes twice in a moment may keep its dates.

    A folder's includes its date and its names only if `whole`, since those round a project change all the time.
    """
    try:
        status = os.lstat(path)
        if is_link := stat.S_ISLNK(status.st_mode):
            status = os.stat(path)
        found: list[object] = [is_link, status.st_mode, status.st_ino]
        if stat.S_ISREG(status.st_mode):
            found += status.st_size, status.st_mtime_ns, status.st_ctime_ns, crc32(_read(path, status.st_size))
        elif whole:
            found += status.st_mtime_ns, sorted(os.listdir(path))
    except OSError as error:
        return error.errno
    return found


def checksum(value: object) -> int:
    return crc32(ascii(value).encode())


def file_name(record: "dict[str, Any]") -> str:
    """Each session and each subagent has its own."""
    return f"{checksum([record['session_id'], record.get('agent_id')]):08x}"


def packed(given: "dict[str, Any]") -> bytes:
    """With a checksum, because damage can leave valid JSON."""
    body = json.dumps({"version": _VERSION, **given}).encode()
    return b"%08x%b" % (crc32(body), body)


def _unpacked(content: bytes) -> "dict[str, Any]":
    given: dict[str, Any] = json.loads(body := content[8:])
    if int(content[:8], 16) != crc32(body) or given["version"] != _VERSION:
        raise ValueError
    return given


def _likely_roots(record: "dict[str, Any]") -> "Iterator[str]":
    """Only a guess at the project. A pass holds wherever it is found, for its stamp covers the search for the root."""
    yield from upwards(record.get("cwd") or ".")
    for start in (*named_projects(), "."):
        yield from upwards(start)
    for folder in upwards(record.get("cwd") or "."):
        if os.path.isfile(marker := os.path.join(folder, ".git")):  # A linked worktree names its repository.
            yield from upwards(os.path.join(folder, os.fsdecode(_read(marker)).removeprefix("gitdir: ").strip()))


def _read(path: str, size: int = 2**18) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(min(size, _MOST_BYTES))


def percent_used(transcript: str, gauges: "Sequence[Gauge]", now: int) -> dict[str, float]:
    """Of the holder's "context" and "allowance", by the last figures in its transcript."""
    lines = _tail(transcript).rsplit(b"\n", 8 * _LINES_PARSED) if gauges else []
    for line in [line for line in reversed(lines) if b'tokens"' in line][:_LINES_PARSED]:
        try:
            row = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue
        used: dict[str, float] = {}
        for what, parts, size, unless, until in gauges:
            amount, whole = sum(_number(row, part) for part in parts), _number(row, size)
            if amount and whole and not _at(row, unless):
                has_reset = 0 < _number(row, until) * 10**9 < now
                used[what] = max(used.get(what, 0), 0 if has_reset else 100 * amount / whole)
        if used:
            return used
    return {}


def warned_after(warned: str, used: dict[str, float]) -> tuple[str, list[str]]:
    """What the holder will then have been warned of, and which of that is new.

    A compaction or a reset makes room for another warning.
    """
    still = [what for what in warned.split() if used.get(what, _LOW_AT) >= _RECOVERED_BELOW]
    low = [what for what, percent in used.items() if percent >= _LOW_AT and what not in still]
    return " ".join(still + low), low


def _tail(transcript: str) -> bytes:
    if not os.path.isfile(transcript):
        return b""
    try:
        with open(transcript, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            return file.read(_TAIL_BYTES)
    except OSError:
        return b""


def _at(row: object, path: str) -> object:
    for key in path.split("."):
        row = row.get(key) if isinstance(row, dict) else None
    return row


def _number(row: object, source: str | int) -> float:
    value = _at(row, source) if isinstance(source, str) else source
    return value if isinstance(value, int | float) and 0 < value < 1e15 else 0
