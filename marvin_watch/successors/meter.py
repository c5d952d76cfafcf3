"""A run's usage, from its output and its session's transcript.

Reading a record twice changes nothing, so the saved figures and what is left of the log can simply be laid together.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from marvin_watch.agents.events import Step, Total
from marvin_watch.agents.feed import Feed
from marvin_watch.agents.interface import AgentCli
from marvin_watch.agents.records import Record, amount_at, count_at
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.usage import Spent, Usage, Window, most_of, sum_of
from marvin_watch.project import home
from marvin_watch.successors.run_folder import RunFolder

_INHERITED = "marvin-watch.inherited"


class Meter:
    def __init__(self, folder: RunFolder, cli: AgentCli) -> None:
        self._folder, self._cli, self._launched = folder, cli, folder.launched()
        self._saved = _load(folder.meter)
        self._session: str = self._saved["session"]
        self._steps: dict[str, Spent] = dict(self._saved["steps"])
        # By session. A CLI's total includes what the session had spent before it was resumed or forked.
        self._totals: dict[str, Spent] = dict(self._saved["totals"])
        self._inherited: dict[str, Spent] = dict(self._saved["inherited"])
        self._unnamed = count()  # Ids for steps that have none, which are the same when the log is read again.
        self._windows: dict[str, Window] = {}
        self._next_inherits: Spent | None = None
        self._transcript: Feed | None = None
        self.worked = False

    def begin(self, session: str) -> None:
        if session != self._session:
            self._session, self._transcript = session, None
        if self._next_inherits:
            self._inherited[session], self._next_inherits = self._next_inherits, None

    def note(self, record: Record) -> None:
        if record.get("type") == _INHERITED:
            self._next_inherits = _spent_in([record.get("dollars"), record.get("tokens")])
        for event in self._cli.usage_events(record):
            match event:
                case Step(id, spent):
                    id = id or str(next(self._unnamed))
                    self._steps[id] = most_of(spent, self._steps.get(id, spent))
                case Total():
                    self._note_total(event)
                case Window():
                    self._windows[event.name] = event

    def read_transcript(self, listener: Callable[[Record], None]) -> None:
        """It shows what some CLIs print only at their end, or never. `listener` gets this run's records too."""
        if self._launched.config_folder and self._session and not self._transcript:
            file = self._cli.transcript_in(Path(self._launched.config_folder), self._session)
            self._transcript = Feed(file) if file else None
        if not self._transcript:
            return
        with suppress(OSError):
            began = self._folder.started.stat().st_mtime_ns
            for _, record, at in self._transcript.read():
                if record is None:
                    continue
                if at == 0 or at >= began:
                    self.note(record)
                    listener(record)
                elif total := _total_in(record, self._cli):
                    self._inherited[self._session] = total

    def usage(self) -> Usage:
        steps = sum_of(self._steps.values())
        totals = sum_of(self._own(session, total) for session, total in self._totals.items())
        spent = most_of(steps, totals)
        # Replies that came after the last total, and have no price of their own.
        unpriced = steps.dollars is None and (steps.tokens or 0) > (totals.tokens or 0)
        known = spent._replace(dollars=None) if unpriced else spent
        unreported = tuple(name for name in Spent._fields if name in self._cli.reports and getattr(known, name) is None)
        windows = tuple(self._windows.values())
        return Usage(spent, unreported, self._launched.own_cap, windows, self.worked or bool(spent.tokens))

    def save(self) -> None:
        """The log loses its beginning as it grows."""
        tables = {"steps": self._steps, "totals": self._totals, "inherited": self._inherited}
        figures = {"session": self._session} | {name: dict(table) for name, table in tables.items()}
        if figures != self._saved and any(tables.values()):
            with suppress(OSError):  # The watcher's own state has the sums.
                home.save(self._folder.meter, figures)
                self._saved = figures

    def _note_total(self, total: Total) -> None:
        session = total.session or self._session
        if session and session not in self._totals and session not in self._inherited:
            earlier = (_load(file)["totals"].get(session) for file in self._folder.earlier_meters())
            # Work that adds nothing to a total shows that this total does not carry on from the last.
            if (last := next(filter(None, earlier), None)) and (total.failed or total.spent != last):
                self._inherited[session] = last
        self._totals[session] = most_of(total.spent, self._totals.get(session, total.spent))

    def _own(self, session: str, total: Spent) -> Spent:
        inherited = self._inherited.get(session)
        return total.less(inherited) if inherited and total.reaches(inherited) else total


def inheritance(cli: AgentCli, transcript: Path | None) -> str:
    """A line for the run's log, which says what the next session's total starts from."""
    spent = Spent()
    for line in Feed(transcript).read() if transcript else ():
        spent = _total_in(line.record or {}, cli) or spent
    return json.dumps({"type": _INHERITED, **spent._asdict()})


def _total_in(record: Record, cli: AgentCli) -> Spent | None:
    return next((event.spent for event in cli.usage_events(record) if isinstance(event, Total)), None)


def _load(file: Path) -> dict[str, Any]:
    tables = ("steps", "totals", "inherited")

    def build(document: dict[str, Any]) -> dict[str, Any]:
        figures = {name: {key: _spent_in(pair) for key, pair in document[name].items()} for name in tables}
        return {"session": str(document["session"]), **figures}

    with suppress(MarvinError, OSError):  # It is made again from the log.
        if saved := home.load(file, build, remedy=""):
            return saved
    return {"session": "", **{name: {} for name in tables}}


def _spent_in(pair: list[object]) -> Spent:
    dollars, tokens = pair
    return Spent(amount_at(dollars), count_at(tokens))
