"""After a tool call's full hook: rehearse the session's next calls, and leave a pass for those that need nothing.

What the rehearsal reads is found by watching it, so that nobody has to keep a list of the hook's inputs.
"""

import os
import sys
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from marvin_watch import agents
from marvin_watch.agents.dialect import TOOL_EVENTS, HookEvent, Payload, dialect_of
from marvin_watch.agents.records import Record
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import MINUTE, SECOND
from marvin_watch.hooks import fast
from marvin_watch.hooks.respond import is_idle, look, project_of
from marvin_watch.memory.terms import load_terms, own_token
from marvin_watch.project.locate import Project
from marvin_watch.project.presence import look_for_pass
from marvin_watch.system.files import entries, remove_file, write_atomic

_LONGEST = MINUTE
_STEP = SECOND // 10
_KEPT = 200
# It gives orders and it edits. Where this is let through in silence, so is any ordinary call.
_WORST_CALL: Record = {"tool": "mcp__ferry__order", "command": "ferry order; rm -r .", "files": (".",)}
_NO_PASS = 0, (), ""
_READS = ("open", "os.scandir", "os.listdir")
# No file shows how these came out.
_UNSTAMPABLE = ("fcntl.flock", "msvcrt.locking", "socket.connect", "sqlite3.connect", "subprocess.Popen")
# These raise no audit event. On Windows, `os.path` does not go through `os.stat`.
_PROBES = {os: ("stat", "lstat", "readlink"), os.path: ("exists", "lexists", "isdir", "isfile", "islink", "realpath")}


def issue_pass(payload: Payload, content: bytes, cli: str | None) -> None:
    # Another package's dialect may read a tool call in ways that we do not know.
    if payload.moment in (*TOOL_EVENTS, HookEvent.LISTEN) and payload.vendor in ("", *agents.BUILT_IN):
        with suppress(MarvinError, OSError, ValueError):  # Without one, the next call is only slower.
            _issue(payload, fast.record_of(content), cli)


def _issue(payload: Payload, record: Record, cli: str | None) -> None:
    dialect, inputs = dialect_of(payload.vendor), Inputs()
    now, monotonic = time.time_ns(), time.monotonic_ns()
    with traced(inputs):
        if not (project := project_of(payload)) or not project.home.exists():
            return
        look_for_pass(project.home)
        inputs.dated = project.channel
        moments = TOOL_EVENTS if payload.moment in TOOL_EVENTS else (payload.moment,)
        names = {name: moment for name, moment in dialect.events.items() if moment in moments}
        blank = {field: value for field, value in record.items() if field not in dialect.call_fields}
        calls = {
            moment: dialect.parse(blank | {"hook_event_name": name}, payload.vendor) for name, moment in names.items()
        }
        grants = {moment: _rehearse(call, project, now) if call else _NO_PASS for moment, call in calls.items()}
    if inputs.complete and any(span for span, _, _ in grants.values()):
        given = {
            "issued": now,
            "monotonic": monotonic,
            "events": {name: grants[moment] for name, moment in names.items()},
            "calls": str(project.home.calls) if load_terms(project.home).bound_to(payload.session) else "",
            "opens": [name for name, moment in names.items() if moment is HookEvent.BEFORE_TOOL],
            "special_tools": [tool.lower() for tool in dialect.special_tools()],
            "call_fields": dialect.call_fields,
            "caller": fast.caller(record, dialect.call_fields, cli),
            "inputs": [(path, whole) for path, (whole, _) in inputs.stamps.items()],
            "stamp": fast.checksum([stamp for _, stamp in inputs.stamps.values()]),
        }
        folder = project.home.passes
        write_atomic(folder / fast.file_name(record), fast.packed(given), 0o600)
        _prune(folder)


def _rehearse(call: Payload, project: Project, now: int) -> tuple[int, tuple[object, ...], str]:
    """For how long such a call needs nothing, which gauges have to be read for it, and what was warned of."""
    if call.moment is HookEvent.LISTEN:
        from marvin_watch.hooks.news import waits_for_run

        has_news = any(waits_for_run(project, own_token(), at) for at in (now, now + _LONGEST))
        return _NO_PASS if has_news else (_LONGEST, (), "")

    # The transcript grows with every call, so the quick way out reads its gauges itself.
    worst = call._replace(gauges=(), **_WORST_CALL)
    hook_input = look(worst, project, now)
    term = hook_input.terms.of_session(call.session)
    if (term and term.prompts) or not is_idle(hook_input, project):  # Only one particular call closes a prompt.
        return _NO_PASS
    # What falls due stays due, so the first such moment can be found by halving.
    times = range(now, now + _LONGEST, _STEP)
    last = times[bisect_left(times, True, key=lambda at: not is_idle(hook_input._replace(now=at), project)) - 1]
    if not is_idle(look(worst, project, last), project):  # The look depends on the time too.
        return _NO_PASS
    is_gauged = hook_input.percent_used is not None and call.transcript
    return max(last - now - fast.SLIP, 0), call.gauges if is_gauged else (), hook_input.activity.warned


def _prune(folder: Path) -> None:
    if len(files := entries(folder)) > _KEPT:
        for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)[: -_KEPT // 2]:
            remove_file(Path(file))


class Inputs:
    def __init__(self) -> None:
        self.stamps: dict[str, tuple[bool, object]] = {}  # By path: whether it is whole, and the stamp.
        self.complete = True
        self.dated: Path | None = None  # A folder's date counts if the folder is listed, or lies below this one.
        self._stamping = False

    def note(self, path: object, *, read: bool) -> None:
        """Called before the path is used, so a change that comes in between leaves the stamp out of date."""
        if self._stamping or not isinstance(path, str | bytes | os.PathLike):
            return
        name = os.fsdecode(path)
        whole = read or (self.dated is not None and name.startswith(f"{self.dated}{os.sep}"))
        if name not in self.stamps or whole > self.stamps[name][0]:
            self._stamping = True
            try:
                self.stamps[name] = whole, fast.stamp(name, whole)
            finally:
                self._stamping = False


@contextmanager
def traced(inputs: Inputs) -> Iterator[None]:
    """For a process with one thread."""
    with ExitStack() as undo:
        for module, names in _PROBES.items():
            for name in names:
                undo.callback(setattr, module, name, probe := getattr(module, name))
                setattr(module, name, _noting(probe, inputs))
        _listeners().append(inputs)
        undo.callback(_listeners().remove, inputs)
        yield


def _noting(probe: Callable[..., Any], inputs: Inputs) -> Callable[..., Any]:
    def noted(path: object, *arguments: object, **options: object) -> Any:
        inputs.note(path, read=False)
        return probe(path, *arguments, **options)

    return noted


@cache
def _listeners() -> list[Inputs]:
    """An audit hook cannot be taken out again, so one serves for all."""
    listeners: list[Inputs] = []

    def hear(event: str, arguments: tuple[object, ...]) -> None:
        for inputs in listeners:
            if event in _READS:
                inputs.note(arguments[0], read=True)
            elif event in _UNSTAMPABLE:
                inputs.complete = False

    sys.addaudithook(hear)
    return listeners
