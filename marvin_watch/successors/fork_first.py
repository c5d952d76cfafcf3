"""Runs a preset as a fork of the session that died and, if that comes to nothing, afresh. Both are one launch.

python -m marvin_watch.successors.fork_first REQUEST COMMAND...   with the whole handoff on standard input
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from marvin_watch import agents
from marvin_watch.agents.events import Kind
from marvin_watch.agents.interface import AgentCli, PastSession
from marvin_watch.agents.records import record_in
from marvin_watch.base.death import Cause
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.project import home
from marvin_watch.successors.meter import inheritance
from marvin_watch.system import native

_LINES_KEPT, _LONGEST_LINE = 50, 2**20


class Request(NamedTuple):
    cli: str
    session: str
    transcript: str
    homes: list[dict[str, str]]  # Where each account keeps its files. An empty value is a variable that is not set.
    handoff: str
    patience: float  # Seconds for the fork's first tool call, which leave a fresh start the time to confirm.


class _Output(threading.Thread):
    """Passes the fork's output on, and notes whether it got to work."""

    def __init__(self, stream: IO[bytes], cli: AgentCli) -> None:
        super().__init__(daemon=True)
        self._stream, self._cli = stream, cli
        self.worked = False
        self.last_lines: deque[bytes] = deque(maxlen=_LINES_KEPT)

    def run(self) -> None:
        while line := self._stream.readline(_LONGEST_LINE):
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
            self.last_lines.append(line)
            if not self.worked and (record := record_in(line.decode(errors="replace").strip())):
                self.worked = any(event.kind is Kind.TOOL_CALL for event in self._cli.output_events(record))


def main() -> int:
    """The exit code of the attempt that counts."""
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())  # The CLI gets its own, and may have last words.
    file, *argv = sys.argv[1:]
    try:
        request = home.load(Path(file), lambda document: Request(**document), "")
        code = _try_fork(request, argv) if request else None
    except Exception as error:  # A transcript may hold anything, and must never cost the launch.
        print(f"marvin-watch: {describe(error)}", flush=True)
        code = None
    if code is not None or stopping.is_set():
        sys.stdin.buffer.read()  # The keeper notes whether the handoff was read.
        return -signal.SIGTERM if code is None else code
    print("\nmarvin-watch: The last session could not be resumed, so this run starts afresh.")
    print(inheritance(AgentCli(), None), flush=True)
    try:
        return subprocess.call(**native.to_start(argv, os.environ))
    except (OSError, MarvinError) as error:
        sys.exit(f"marvin-watch: Cannot run {describe(error)}.")


def _try_fork(request: Request, argv: list[str]) -> int | None:
    """None if a fresh start would do better."""
    cli, deadline = agents.named(request.cli), time.monotonic() + request.patience
    homes = [{name: value for name, value in (os.environ | each).items() if value} for each in request.homes]
    past = PastSession(request.session, request.transcript, [dict(os.environ), *homes])
    if not (fork := cli.fork(argv, past)):
        return None
    print(inheritance(cli, cli.transcript_of(past)), flush=True)
    with tempfile.TemporaryFile() as handoff:
        handoff.write(request.handoff.encode())
        handoff.seek(0)
        start = native.to_start(fork, os.environ)
        child = subprocess.Popen(**start, stdin=handoff, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert child.stdout
    (output := _Output(child.stdout, cli)).start()
    # Only now, so that the imports do not delay the start.
    import psutil

    from marvin_watch.agents.errors.diagnosis import diagnose
    from marvin_watch.system.process_tree import end_all

    with suppress(subprocess.TimeoutExpired):
        child.wait(max(0, deadline - time.monotonic()))
    early = child.poll() is not None
    if not (early or output.worked):
        end_all(lambda: set(psutil.Process().children(recursive=True)))
    code = child.wait()
    output.join(timeout=1)
    tail = b"".join(output.last_lines).decode(errors="replace")
    death = diagnose(tail, prompt=request.handoff, now=time.time_ns(), cli=cli, plain_words=code != 0)
    cause = death and death.cause
    if output.worked:  # Later on, the whole handoff would be out of date.
        return None if early and cause is Cause.CONTEXT else code
    would_recur = cause in (Cause.USAGE_LIMIT, Cause.THROTTLED, Cause.CAP)
    return code if would_recur else None


if __name__ == "__main__":
    if (ending := main()) < 0:  # End as the CLI did.
        with suppress(OSError):
            signal.signal(-ending, signal.SIG_DFL)
        os.kill(os.getpid(), -ending)
    os._exit(native.exit_code(ending))  # What the CLI left running may hold our reader up.
