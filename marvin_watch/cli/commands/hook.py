import json
import sys
from typing import TYPE_CHECKING

from marvin_watch.base.errors import MarvinError
from marvin_watch.hooks.payloads import MAX_PAYLOAD_BYTES, read_payload
from marvin_watch.hooks.respond import respond

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace


def arguments(parser: "ArgumentParser") -> None:
    """It has none: the payload says which CLI is calling, and why."""


def run(args: "Namespace") -> None:
    if sys.stdin.isatty():
        raise MarvinError("`hook` is for agents to call. Set it up with `marvin-watch hooks install claude`.")
    content = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1)
    if len(content) > MAX_PAYLOAD_BYTES:
        raise MarvinError(f"The hook's payload is over {MAX_PAYLOAD_BYTES:,} bytes, and was ignored.")
    if (payload := read_payload(content)) and (answer := respond(payload, args.folder)):
        print(json.dumps(answer))
