"""The files through which the watcher and a run's keeper speak. No process id passes between them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from marvin_watch.project import home
from marvin_watch.project.home import Home

KEEPER_MODULE = "marvin_watch.successors.keeper"


class Exit(NamedTuple):
    code: int | None = None  # Negative for a signal.
    error: str | None = None  # Why there is no code.
    read_input: bool = True  # False too for a command that could not be started.
    overran: bool = False


class Launched(NamedTuple):
    cli: str = ""  # Empty for any other command.
    by_file: bool = False  # It was given the handoff's path.
    config_folder: str = ""  # Its CLI's, which holds the transcripts.
    own_cap: float | None = None  # In dollars.
    no_undo: str = ""  # Why a run that may edit has no snapshot.


class RunFolder:
    def __init__(self, where: Home, run: str) -> None:
        runs, logs = where.runs, where.logs
        if where.owner and run in where.owner.left_runs and (where.former(runs) / run).is_dir():
            runs, logs = where.former(runs), where.former(logs)  # Where an older release's keeper has them.
        self.path = runs / run
        self.lock = self.path / "lock"  # Held by the keeper for as long as anything of the run may live.
        self.started = self.path / "started"  # Made under the lock, so that a run starts at most once.
        self.process = self.path / "process.json"
        self.stop = self.path / "stop"
        self.halted = self.path / "halted"  # The stop is the human's.
        self.unpermitted = self.path / "unpermitted"  # It is the keeper's own: the arbiter's permit ran out.
        self.handoff = self.path / "handoff.md"
        self.check = self.path / "check.json"
        self.meter = self.path / "meter.json"
        self.log = logs / f"{run}.log"
        self.older_log = logs / f"{run}.log.1"
        self.times = self.path / "times.jsonl"  # When each place in its output was printed.
        self.ended = self.path / "ended.json"
        self._launched = self.path / "launched.json"

    def earlier_meters(self) -> list[Path]:
        """The latest first."""
        return sorted(
            (file for file in self.path.parent.glob(f"*/{self.meter.name}") if file < self.meter), reverse=True
        )

    def launched(self) -> Launched:
        return home.recall(self._launched, lambda document: Launched(**document)) or Launched()

    def record_launch(self, what: Launched) -> None:
        # Not synced to the disk, which would delay the start: without it the output is read as any command's.
        self._launched.write_text(json.dumps({"version": home.FORMAT_VERSION, **what._asdict()}), encoding="utf-8")

    def note_time(self, place: int, at: int, *, begins_file: bool) -> None:
        stamp = {"version": 1, "place": place, "at": at, "begins_file": begins_file}
        with suppress(OSError), open(self.times, "a", encoding="utf-8") as times:
            times.write(json.dumps(stamp) + "\n")

    def exit(self) -> Exit | None:
        return home.recall(self.ended, lambda document: Exit(**document))

    def record(self, how: Exit) -> None:
        home.save(self.ended, how._asdict())
