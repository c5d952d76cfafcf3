"""`status --check`: the one line and the exit code of a Nagios plugin."""

from collections.abc import Sequence

from marvin_watch.base.text import count, one_line
from marvin_watch.base.times import SECOND
from marvin_watch.state.status import Health, Report, Status

# A project that cannot be read must not hide one that is known to be down.
_BEST_FIRST = (Health.OK, Health.WARNING, Health.UNKNOWN, Health.CRITICAL)
_MOST_CHARS = 1_000


def worst(reports: Sequence[Report]) -> Health:
    return max((report.health() for report in reports), key=_BEST_FIRST.index)


def line(reports: Sequence[Report]) -> str:
    summary, figures = _of_one(reports[0]) if len(reports) == 1 else (_of_several(reports), "")
    # A bar starts the performance data.
    return f"MARVIN {worst(reports).name} - {one_line(summary, _MOST_CHARS).replace('|', '/')}{figures}"


def _of_one(report: Report) -> tuple[str, str]:
    summary = f"{report.name}: {report.state}. {report.reason}"
    if not isinstance(report, Status):
        return summary, ""
    holder = report.evidence.situation.holder
    figures = f" | silence={max(report.now - holder.heard, 0) // SECOND}s" if holder else ""
    return " ".join([summary, *report.remarks(), *["No watcher runs here."] * (not report.watcher_running)]), figures


def _of_several(reports: Sequence[Report]) -> str:
    worst_first = sorted(reports, key=lambda report: -_BEST_FIRST.index(report.health()))
    unwell = [
        " ".join([f"{report.name}: {report.state}.", *report.remarks()])
        for report in worst_first
        if report.health() is not Health.OK
    ]
    return " ".join([*unwell, f"{len(reports) - len(unwell)} of {count(len(reports), 'project')} OK."])
