"""A status for people, and the one line of a Nagios plugin."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from marvin_watch.base.secrets import masked
from marvin_watch.base.text import count, one_line
from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.cli.views.screen import COLOURS, Cell, Row, clock, print_line, print_rows
from marvin_watch.ferryman.names import shown
from marvin_watch.policy import spending
from marvin_watch.project.presence import is_wanted
from marvin_watch.report.status import AnyStatus, Broken, Health, Status, SuccessorStatus

_PROBLEMS_SHOWN = 5
_HEADINGS = ("PROJECT", "STATE", "IN CHARGE", "WATCHER", "WHY")

# A project that cannot be read must not hide one that is known to be down.
_BEST_FIRST = (Health.OK, Health.WARNING, Health.UNKNOWN, Health.CRITICAL)
_MOST_CHARS = 1_000


# A status in words: the lines of one project's panel, and the rows of the table of several.


def print_plain(reports: Sequence[AnyStatus], *, as_table: bool) -> None:
    if as_table:
        print_rows(table(reports))
    else:
        report = reports[0]
        print_line(Cell(f"{report.name}: {state(report).text}. {report.reason}"))
        if isinstance(report, Status):
            print_rows(facts(report))
    sys.stdout.flush()


def state(report: AnyStatus) -> Cell:
    return Cell(report.state, f"bold {colour(report)}")


def colour(report: AnyStatus) -> str:
    return COLOURS.get(report.state, "red")


def news(report: AnyStatus) -> object:
    """What counts as a change: all but the passing of time."""
    if isinstance(report, Broken):
        return report
    watchers = [(watcher.name, watcher.state) for watcher in report.watchers()]
    timed = ("reason", "next_step", "queue_waits_for", "next_change")
    return report.as_json() | dict.fromkeys(timed) | {"watchers": watchers}


def facts(status: Status) -> list[Row]:
    groups: dict[str, Iterable[Cell]] = {
        "Next": [Cell(status.next_step)],
        "In charge": _holder(status),
        "Waiting": _waiting(status),
        "State": _changes(status),
        "Brief": _brief(status),
        "Paused": _pause(status),
        "Watchers" if status.evidence.peers else "Watcher": _watchers(status),
        "Successors": _successors(status),
        "Spent": _spent(status),
        "Alerts": _alerts(status),
        "Problems": _problems(status),
    }
    return [
        (Cell("" if number else label, "dim"), cell)
        for label, cells in groups.items()
        for number, cell in enumerate(cells)
    ]


def table(reports: Sequence[AnyStatus]) -> list[Row]:
    rows: list[Row] = [[Cell(heading, "dim") for heading in _HEADINGS]]
    for report in reports:
        holder, watcher, why = Cell("-"), Cell("-"), report.reason
        if isinstance(report, Status):
            if (last := report.evidence.situation.holder) and last.released is None:
                holder = Cell(last.lease.agent)
            watcher = Cell("running") if report.watcher_running else Cell("none", "yellow")
            why = " ".join([why, *report.remarks()])
        rows.append([Cell(report.name, "bold"), state(report), holder, watcher, Cell(why)])
    return rows


def _holder(status: Status) -> Iterator[Cell]:
    if holder := status.evidence.situation.holder:
        name = holder.lease.agent
        if holder.released is not None:
            yield Cell(f"nobody; {status.who} was, until {clock(holder.released, status.now)}")
        else:
            yield Cell(f"{status.who}, since {clock(holder.began, status.now)}")
        if not holder.trusted:
            yield Cell(f"not trusted here; if it is yours, run `marvin-watch trust {name}`", "yellow")


def _waiting(status: Status) -> Iterator[Cell]:
    if wait := status.waiting:
        yield Cell(f"for you, since {clock(wait.since, status.now)}", "yellow")
        yield Cell(wait.question, "italic")


def _changes(status: Status) -> Iterator[Cell]:
    if at := status.verdict.next_change:
        yield Cell(f"changes {_ahead(at, status.now)}, if nothing happens")


def _brief(status: Status) -> Iterator[Cell]:
    page, written = status.evidence.situation.page, status.evidence.situation.page_at
    if page is None:
        if not status.evidence.blind:
            yield Cell("none yet", "dim")
        return
    age = "" if written is None else f", {format_duration(status.now - written)} old"
    words = f"by {shown(page.agent)}{age}"
    yield Cell(f"{words}: stale", "yellow") if status.brief_is_stale else Cell(words)
    if page.withheld:
        yield Cell(f"withheld: {page.withheld}", "red")
    elif page.brief and page.brief.objective.strip():
        yield Cell(one_line(masked(page.brief.objective), 120), "italic")


def _pause(status: Status) -> Iterator[Cell]:
    if until := status.paused_until:
        yield Cell(f"no successor is launched and no death is reported; ends {_ahead(until, status.now)}", "yellow")


def _watchers(status: Status) -> Iterator[Cell]:
    if status.watcher_running:
        yield Cell(
            f"{status.project.agent}: running here" + (f", process {status.watcher_pid}" if status.watcher_pid else "")
        )
    elif is_wanted(status.project.home.main):
        yield Cell("not running here; it starts with your next agent, or with `marvin-watch watch`", "yellow")
    elif status.project.home.exists():
        yield Cell("not running here; start it with `marvin-watch watch`", "yellow")
    for watcher in status.peers():
        ago = f"{format_duration(status.now - watcher.heard)} ago"
        words = f"silent, last heard {ago}" if watcher.state == "silent" else f"{watcher.state} {ago}"
        if watcher.trusted:
            yield Cell(f"{watcher.name}: {words}", "yellow" if watcher.state == "silent" else "")
        else:
            yield Cell(f"{watcher.name}: {words}, not trusted", "yellow")


def _successors(status: Status) -> Iterator[Cell]:
    yield from (_successor(successor, status.now) for successor in status.successors())
    if not status.settings.successor and status.project.home.exists():
        yield Cell("none set up; `marvin-watch init` adds one", "dim")


def _successor(successor: SuccessorStatus, now: int) -> Cell:
    name, running, cause, resting_until = successor[:4]
    if running:
        return Cell(f"{name}: running", "green")
    if successor.held_until and successor.held_until > (resting_until or 0):
        return Cell(f"{name}: {successor.held_because}; ready {_ahead(successor.held_until, now)}", "yellow")
    if resting_until:
        return Cell(f"{name}: resting ({cause}); ready {_ahead(resting_until, now)}", "yellow")
    return Cell(f"{name}: ready" + (f" (last failure: {cause})" if cause else ""))


def _spent(status: Status) -> Iterator[Cell]:
    plan = status.plan()
    caps, own = spending.all_caps(plan), spending.todays_bills(plan)
    style = "yellow" if spending.reached(plan, caps) else ""
    if own or not all(cap.is_default for cap in caps):
        yield Cell(f"in 24h: {'; '.join(spending.in_words(plan, caps).values())}", style)
    if spending.todays_bills(plan, for_all=True) != own:
        yield Cell(f"in all your projects: {'; '.join(spending.in_words(plan, caps, for_all=True).values())}", style)


def _alerts(status: Status) -> Iterator[Cell]:
    if status.acknowledged:
        yield Cell("acknowledged, so no more reminders of this trouble")
    if status.undelivered:
        yield Cell(f"{count(status.undelivered, 'alert')} undelivered; try `marvin-watch test-alert`", "red")


def _problems(status: Status) -> Iterator[Cell]:
    yield from (Cell(problem, "red") for problem in status.problems[:_PROBLEMS_SHOWN])
    if more := status.problems[_PROBLEMS_SHOWN:]:
        yield Cell(f"and {len(more)} more, which --json lists", "red")


def _ahead(instant: int, now: int) -> str:
    return f"in {format_duration(instant - now)} ({clock(instant, now)})"


# `status --check`: the one line and the exit code of a Nagios plugin.


def worst(reports: Sequence[AnyStatus]) -> Health:
    return max((report.health() for report in reports), key=_BEST_FIRST.index)


def line(reports: Sequence[AnyStatus]) -> str:
    summary, figures = _of_one(reports[0]) if len(reports) == 1 else (_of_several(reports), "")
    # A bar starts the performance data.
    return f"MARVIN {worst(reports).name} - {one_line(summary, _MOST_CHARS).replace('|', '/')}{figures}"


def _of_one(report: AnyStatus) -> tuple[str, str]:
    summary = f"{report.name}: {report.state}. {report.reason}"
    if not isinstance(report, Status):
        return summary, ""
    holder = report.evidence.situation.holder
    figures = f" | silence={max(report.now - holder.heard, 0) // SECOND}s" if holder else ""
    unwatched = [] if report.watcher_running else ["No watcher runs here."]
    return " ".join([summary, *report.remarks(), *unwatched]), figures


def _of_several(reports: Sequence[AnyStatus]) -> str:
    worst_first = sorted(reports, key=lambda report: -_BEST_FIRST.index(report.health()))
    unwell = [
        " ".join([f"{report.name}: {report.state}.", *report.remarks()])
        for report in worst_first
        if report.health() is not Health.OK
    ]
    return " ".join([*unwell, f"{len(reports) - len(unwell)} of {count(len(reports), 'project')} OK."])
