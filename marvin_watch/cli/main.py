"""The entry point. Every tool call of an agent comes through here, so it imports nothing before it has to."""

import gc
import os
import sys


def main(argv: list[str] | None = None) -> int:
    gc.set_threshold(50_000)  # Imports and scans make many objects and few cycles.
    payload = None
    match sys.argv[1:] if argv is None else None:
        case ["hook"] | ["hook", "--cli", _] as words if sys.stdin and not sys.stdin.isatty():
            payload = _unless_passed(words[2] if words[1:] else None)
    from marvin_watch.cli.program import run

    return run(argv, payload)


def _unless_passed(cli: str | None) -> bytes | None:
    """Read a hook's payload, and end the process if there is a pass for it."""
    from marvin_watch.hooks.fast import MAX_PAYLOAD_BYTES, has_pass

    try:
        payload = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1)
    except OSError:
        return None  # The full hook tries again, and says why it fails.
    if has_pass(payload, cli):
        os._exit(0)
    return payload
