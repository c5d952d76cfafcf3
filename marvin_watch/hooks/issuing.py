"""After a tool call's full hook: rehearse the session's next calls, and leave a pass for those that need nothing."""

import time
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path

from marvin_watch import agents
from marvin_watch.agents.dialect import TOOL_EVENTS, HookEvent, Payload
from marvin_watch.agents.records import Record
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import MINUTE, SECOND
from marvin_watch.hooks import passes
from marvin_watch.hooks.payloads import dialect_of
from marvin_watch.hooks.respond import is_idle, look, project_of
from marvin_watch.hooks.sessions import run_of
from marvin_watch.hooks.tracing import Inputs, traced
from marvin_watch.memory.terms import own_token
from marvin_watch.project.locate import Project
from marvin_watch.system.files import entries, remove_file, write_atomic

_LONGEST = MINUTE
_STEP = SECOND // 10
_KEPT = 200
# It gives orders and it edits. Where this is let through in silence, so is any ordinary call.
_WORST_CALL: Record = {"tool": "mcp__ferry__order", "command": "ferry order; rm -r .", "files": (".",)}
_NO_PASS = 0, (), ""


def issue_pass(payload: Payload, content: bytes, cli: str | None) -> None:
    # Another package's dialect may read a tool call in ways that we do not know.
    if payload.moment in (*TOOL_EVENTS, HookEvent.LISTEN) and payload.vendor in ("", *agents.BUILT_IN):
        with suppress(MarvinError, OSError, ValueError):  # Without one, the next call is only slower.
            _issue(payload, passes.record_of(content), cli)


def _issue(payload: Payload, record: Record, cli: str | None) -> None:
    dialect, inputs = dialect_of(payload.vendor), Inputs()
    now, monotonic = time.time_ns(), time.monotonic_ns()
    with traced(inputs):
        if not (project := project_of(payload)) or not project.home.exists():
            return
        inputs.dated = project.channel
        moments = TOOL_EVENTS if payload.moment in TOOL_EVENTS else (payload.moment,)
        names = {name: moment for name, moment in dialect.events.items() if moment in moments}
        blank = {field: value for field, value in record.items() if field not in dialect.call_fields}
        calls = {
            moment: dialect.parse(blank | {"hook_event_name": name}, payload.vendor) for name, moment in names.items()
        }
        terms = {moment: _rehearse(call, project, now) if call else _NO_PASS for moment, call in calls.items()}
    if inputs.complete and any(span for span, _, _ in terms.values()):
        given = {
            "issued": now,
            "monotonic": monotonic,
            "events": {name: terms[moment] for name, moment in names.items()},
            "special_tools": [tool.lower() for tool in dialect.special_tools()],
            "call_fields": dialect.call_fields,
            "caller": passes.caller(record, dialect.call_fields, cli),
            "inputs": [(path, whole) for path, (whole, _) in inputs.stamps.items()],
            "stamp": passes.checksum([stamp for _, stamp in inputs.stamps.values()]),
        }
        folder = project.home.passes
        write_atomic(folder / passes.file_name(record), passes.packed(given), 0o600)
        _prune(folder)


def _rehearse(call: Payload, project: Project, now: int) -> tuple[int, tuple[object, ...], str]:
    """For how long such a call needs nothing, which gauges have to be read for it, and what was warned of."""
    if call.moment is HookEvent.LISTEN:
        from marvin_watch.hooks.delivery import waits_for_run

        has_news = any(waits_for_run(project, own_token(), at) for at in (now, now + _LONGEST))
        return _NO_PASS if has_news else (_LONGEST, (), "")

    # The transcript grows with every call, so the quick way out reads its gauges itself.
    worst = call._replace(gauges=(), **_WORST_CALL)
    hook_input = look(worst, project, now)
    run = run_of(hook_input.runs, call.session)
    if (run and run.prompts) or not is_idle(hook_input, project):  # Only one particular call closes a prompt.
        return _NO_PASS
    # What falls due stays due, so the first such moment can be found by halving.
    times = range(now, now + _LONGEST, _STEP)
    last = times[bisect_left(times, True, key=lambda at: not is_idle(hook_input._replace(now=at), project)) - 1]
    if not is_idle(look(worst, project, last), project):  # The look depends on the time too.
        return _NO_PASS
    is_gauged = hook_input.percent_used is not None and call.transcript
    return max(last - now - passes.SLIP, 0), call.gauges if is_gauged else (), hook_input.activity.warned


def _prune(folder: Path) -> None:
    if len(files := entries(folder)) > _KEPT:
        for file in sorted(files, key=lambda file: file.stat().st_mtime_ns)[: -_KEPT // 2]:
            remove_file(Path(file))
