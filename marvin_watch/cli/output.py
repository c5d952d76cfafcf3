"""Printing for people and for programs."""

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from marvin_watch.base.text import plain

if TYPE_CHECKING:  # Heartbeats print too.
    from marvin_watch.api import Marvin
    from marvin_watch.ferryman.fleet import Progress

_PATIENCE = 0.5


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_columns(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_steps(steps: Iterable[str]) -> None:
    """Each as soon as it is done."""
    for step in steps:
        print(plain(step), flush=True)


def warn(*warnings: str) -> None:
    for warning in warnings:
        print(f"marvin-watch: {plain(warning)}", file=sys.stderr)


def pass_on_messages(marvin: "Marvin") -> None:
    """For a holder without hooks. Not where a script throws our output away, nor to a person at a terminal."""
    if not marvin._has_messages():
        return
    from marvin_watch.memory.callers import sign_of_an_agent

    if sys.stdout.isatty() and not sign_of_an_agent():
        return
    if not os.path.samestat(os.fstat(sys.stdout.fileno()), os.stat(os.devnull)) and (words := marvin.listen()):
        print(f"\n{words}")


@contextmanager
def scan_progress() -> Iterator["Progress"]:
    """A line on the terminal while a scan is slow, gone again when it ends."""
    began, drawn = time.monotonic(), False

    def draw(done: int, total: int) -> None:
        nonlocal drawn
        if done < total and time.monotonic() - began > _PATIENCE and sys.stderr.isatty():
            drawn = True
            print(f"\rChecking signatures: {done:,} of {total:,}", end="", file=sys.stderr, flush=True)
        elif drawn:
            drawn = False
            print("\r" + " " * 60, end="\r", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        draw(0, 0)
