"""`hook`, which stands alone because every tool call of an agent waits for its imports."""

import json
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from marvin_watch.agents.dialect import Payload, read_payload
from marvin_watch.base.errors import MarvinError
from marvin_watch.hooks.fast import call_name, record_of
from marvin_watch.hooks.gate import MAX_PAYLOAD_BYTES
from marvin_watch.hooks.issuing import issue_pass
from marvin_watch.hooks.respond import project_of, respond
from marvin_watch.project.locate import Project
from marvin_watch.watcher.background import revive_watcher

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace


def hook_arguments(parser: "ArgumentParser") -> None:
    parser.add_argument("--cli", metavar="NAME", help="the program that calls (default: guessed from the event)")
    parser.set_defaults(payload=None)


def answer_to(payload: Payload, content: bytes, folder: str | None) -> dict[str, Any] | None:
    return respond(payload._replace(call=call_name(record_of(content))), folder, _end_stop)


def _end_stop(project: Project) -> None:
    from marvin_watch.state import controls  # Slow to import.

    controls.end_stop(project, project.agent, time.time_ns())


def run_hook(args: "Namespace") -> None:
    """It reads the event as JSON on standard input, and always exits 0. You do not
    call it yourself: see `marvin-watch hooks --help`.
    """
    if sys.stdin.isatty():
        raise MarvinError("`hook` is for agents to call. Set it up with `marvin-watch hooks install CLI`.")
    content = args.payload or sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1)
    if len(content) > MAX_PAYLOAD_BYTES:
        raise MarvinError(f"The hook's payload is over {MAX_PAYLOAD_BYTES:,} bytes, and was ignored.")
    if not (payload := read_payload(content, args.cli)):
        return
    if answer := answer_to(payload, content, args.folder):
        print(json.dumps(answer), flush=True)
    if args.payload:  # Else the next call would not look for a pass either.
        issue_pass(payload, content, args.cli)
    with suppress(MarvinError, OSError):
        if project := project_of(payload, args.folder):
            if project.home.is_old:
                from marvin_watch.setup.installation import retire_older_watcher  # Slow to import.

                project = retire_older_watcher(project)
            revive_watcher(payload, project)
