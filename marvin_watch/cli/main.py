"""The entry point. Every tool call of an agent comes through here, so it imports nothing before it has to."""

import gc
import os
import sys


def main(argv: list[str] | None = None) -> int:
    gc.set_threshold(50_000)  # Imports and scans make many objects and few cycles.
    payload = None
    match sys.argv[1:] if argv is None and sys.stdin and not sys.stdin.isatty() else None:
        case ["hook"]:
            payload = _unless_idle(None, "")
        case ["hook", "--cli", cli]:
            payload = _unless_idle(cli, "")
        case ["hook", "--cli", cli, "--from", origin]:
            del sys.argv[-2:]
            payload = _unless_idle(cli, origin)
    from marvin_watch.cli.program import run

    return run(argv, payload)


def _unless_idle(cli: str | None, origin: str) -> bytes | None:
    """Read a hook's payload, and end the process if the hook would do nothing."""
    from marvin_watch.hooks.gate import MAX_PAYLOAD_BYTES, gives_way, is_outside_any_project

    try:
        payload = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1)
    except OSError:
        return None  # The full hook tries again, and says why it fails.
    if is_outside_any_project(payload):
        os._exit(0)
    from marvin_watch.hooks.fast import has_pass

    if has_pass(payload, cli) or gives_way(cli, origin):
        os._exit(0)
    return payload
