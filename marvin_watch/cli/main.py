"""The entry point. Every tool call of an agent comes through here, so it imports nothing before it has to."""

import gc

from marvin_watch import _keep_old_names


def main(argv: list[str] | None = None) -> int:
    gc.set_threshold(50_000)  # Imports and scans make many objects and few cycles.
    from marvin_watch.cli.program import run

    return run(argv)


_keep_old_names(globals())
