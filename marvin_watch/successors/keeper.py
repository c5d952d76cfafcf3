"""A small detached parent for one successor. It outlives the watcher, and records how the command ended."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from marvin_watch.arbiter.permit import load_permit
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.times import MINUTE
from marvin_watch.project import home
from marvin_watch.successors.run_folder import Exit, RunFolder
from marvin_watch.system import native
from marvin_watch.system.files import LockBusy, locked

MAX_LOG_BYTES = 4 * 2**20  # The log before it is kept too.
_LOOK_FOR_STOP_EVERY = 0.2
_HOME = home.Home.of_state(Path.cwd())  # We are started in the project's state folder.


def main() -> None:
    native.adopt_orphans()
    if not (request := sys.stdin.buffer.read()):
        return  # The watcher ended without using us.
    spec = json.loads(request)
    run = RunFolder(home.Home.of_state(_HOME.state, spec["worktree"]), spec["run"])
    with suppress(LockBusy), locked(run.lock, patience=5):
        if not run.started.exists() and not _must_stop(run, spec):
            run.started.touch()
            run.record(_keep(run, spec))


def _keep(run: RunFolder, spec: dict[str, Any]) -> Exit:
    finish = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: finish.set())
    # A file and not a pipe: a command that never reads cannot block anyone.
    with open(run.handoff, "rb", buffering=0) as handoff:
        try:
            child = subprocess.Popen(
                **native.to_start(spec["argv"], spec["env"], Path(spec["cwd"])),
                stdin=handoff,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                **native.DETACHED,
            )
        except (OSError, ValueError, MarvinError) as error:
            return Exit(error=f"could not be started ({describe(error)})", read_input=False)
        # Only now, so that the import does not delay the start.
        from marvin_watch import agents
        from marvin_watch.snapshots.store import Store
        from marvin_watch.system import process_tree
        from marvin_watch.system.process import ref_to

        family = process_tree.Family(spec["mark"], child.pid, os.getpid(), spec["spare"])
        with suppress(OSError):
            home.save(run.process, {**ref_to(child.pid)._asdict(), "spare": family.spare})
        logging = threading.Thread(target=_write_log, args=(child.stdout, run), daemon=True)
        logging.start()
        threading.Thread(target=_set_at_exit, args=(child, finish), daemon=True).start()

        limit, overran = spec["max_runtime"] and time.monotonic() + spec["max_runtime"], False
        while not (overran or finish.wait(_LOOK_FOR_STOP_EVERY) or _must_stop(run, spec)):
            overran = bool(limit) and time.monotonic() > limit
        process_tree.end_all(family.members)
        logging.join(timeout=1)
        with suppress(MarvinError, OSError):  # What a killed sandbox leaves would pass for the run's work.
            if cli := run.launched().cli:
                agents.named(cli).tidy(Path(spec["cwd"]), spec["env"])
        with suppress(MarvinError):  # Now, before the human edits anything. The watcher tries again, and reports.
            Store(Path(spec["snapshots"])).end(spec["run"])
        return Exit(child.wait(), read_input=handoff.tell() > 0, overran=overran)


def _must_stop(run: RunFolder, spec: dict[str, Any]) -> bool:
    """With an arbiter, another machine may take over once the permit has run out, whether or not our watcher lives."""
    if run.stop.exists():
        return True
    permit = load_permit(_HOME, spec.get("last_read")) if spec["permit"] else None
    spec["last_read"] = permit  # A read that fails once, as on Windows during a write, must not end the run.
    if permit is None or (permit.token == spec["permit"] and permit.stands(native.elapsed())):
        return False
    with suppress(OSError):
        run.unpermitted.touch()
        run.stop.touch()
    return True


def _set_at_exit(child: subprocess.Popen[bytes], finish: threading.Event) -> None:
    native.reap_orphans_until(child.pid)
    child.wait()
    finish.set()


def _write_log(output: IO[bytes], run: RunFolder) -> None:
    passed, minute = 0, 0  # The bytes in the logs that were full, and the last minute that was noted.
    while chunk := output.read(2**16):
        now = time.time_ns()
        # With a full disk the output is lost, but the successor works on.
        with suppress(OSError):
            with open(run.log, "ab") as log:
                if not log.tell() or now // MINUTE != minute:
                    run.note_time(passed + log.tell(), now, begins_file=not log.tell())
                    minute = now // MINUTE
                log.write(chunk)
                size = log.tell()
            if size >= MAX_LOG_BYTES:
                run.log.replace(run.older_log)
                passed += size


if __name__ == "__main__":
    main()
