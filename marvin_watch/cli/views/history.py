"""A timeline for people."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from marvin_watch.base.times import format_duration
from marvin_watch.cli.views.bar import bar
from marvin_watch.cli.views.screen import COLOURS, Cell, Row, clock, is_colourful, local, print_line, print_rows
from marvin_watch.policy.verdict import State
from marvin_watch.state.history import Outage, Timeline
from marvin_watch.state.store import HistoryEvent

_PLAIN_WIDTH, _WIDEST, _WIDEST_NAME = 80, 120, 32
_STYLES = {"alert": "yellow", "launch": "cyan", "confirmed": "green", "ended": "magenta", "paused": "yellow"}


def show_history(project: str, past: Timeline) -> None:
    if past.first_record is None:
        print_line(Cell(f"{project} has no history yet. `marvin-watch watch` records it."))
        return
    start, blocks = max(past.since, past.first_record), is_colourful()
    dates = f"{local(start, '%a %d %b %H:%M')} to {local(past.until, '%a %d %b %H:%M %Z')}"
    print_line(
        Cell(project, "bold"), Cell(f": {dates}"), Cell(" (all that is on record)" * (start > past.since), "dim")
    )
    print_line()
    width = min(shutil.get_terminal_size().columns, _WIDEST) if blocks else _PLAIN_WIDTH
    for lane in bar(past, start, width, blocks=blocks):
        print_line(*lane)
    print_line()
    print_line(Cell("Deaths" if past.outages else "No deaths were seen.", "bold"))
    if past.outages:
        print_rows([_outage(outage, past.until) for outage in past.outages], _WIDEST_NAME)
    rows = list(_events(past.events))
    for day in dict.fromkeys(day for day, _ in rows):
        print_line()
        print_line(Cell(day, "bold"))
        print_rows([row for its_day, row in rows if its_day == day])


def _outage(outage: Outage, now: int) -> Row:
    heard = outage.last_heard
    cause = outage.cause or (f"silent for {format_duration(outage.gone_at - heard)}" if heard else "silent")
    if outage.recovered_at is not None:
        took = f"{'after' if outage.watched else 'within'} {format_duration(outage.recovered_at - outage.gone_at)}"
        outcome = Cell(f"recovered {took}, by {outage.recovered_by}", "green")
    else:
        verb = "not recovered after" if outage.watched else "no recovery seen in"
        outcome = Cell(f"{verb} {format_duration(now - outage.gone_at)}", "bold red")
    when = Cell(clock(outage.gone_at, now), "dim")
    return when, Cell(outage.who or "-"), Cell(cause, "red"), outcome


def _events(events: list[HistoryEvent]) -> Iterator[tuple[str, Row]]:
    """Each with its day. A holder that is late and comes back is left to the bar."""
    told, logs = None, set()
    for at, event in events:
        kind, text, log = event["event"], event.get("summary") or event["text"], event.get("log")
        label = Cell(kind, _STYLES.get(kind, "dim"))
        if kind == "state":
            if event["state"] == State.LATE or told == (told := (event["state"], event["holder"], event.get("who"))):
                continue
            label = Cell(event["state"].upper(), f"bold {COLOURS[event['state']]}")
        elif kind == "ready":
            told, text = None, "The watcher started."
        label = label._replace(text=label.text.ljust(len(State.CONTESTED)))  # Alike on every day.
        day = local(at, "%A %d %B %Y")
        yield day, (Cell(local(at, "%H:%M:%S"), "dim"), label, Cell(text))
        if log and log not in logs:
            logs.add(log)
            yield day, (Cell(""), Cell("log", "dim"), Cell(_where(Path(log)), "dim"))


def _where(log: Path) -> str:
    near = log.relative_to(Path.cwd()) if log.is_relative_to(Path.cwd()) else log
    return str(near) if log.exists() else f"{near} (no file)"
