"""The morning report in a terminal."""

import os
import shlex
import subprocess
from collections.abc import Iterator

from marvin_watch import phrases
from marvin_watch.base.text import count, one_line
from marvin_watch.cli.views.screen import Cell, Row, print_line, print_rows
from marvin_watch.results import Report, RunReport, Task

_STYLES = {"well": "green", "attention": "yellow", "trouble": "red", "quiet": "blue"}
_RUNS_SHOWN, _DEATHS_SHOWN, _FILES_SHOWN, _COMMITS_SHOWN = 50, 10, 10, 30


def show_reports(reports: list[tuple[Report, str | None]], broken: list[dict[str, str]]) -> None:
    """A line for each, and then the whole report of each that has something to tell.

    Each comes with its folder, unless the commands that it suggests act on it from here.
    """
    rows: list[Row] = [(Cell(each["project"], "bold"), Cell(one_line(each["error"], 300), "red")) for each in broken]
    rows += [(Cell(report.project, "bold"), Cell(report.outcome, _STYLES[report.mood])) for report, _ in reports]
    print_rows(rows)
    for report, folder in reports:
        if report.runs or report.deaths or report.needs_you or report.warnings or report.mood != "quiet":
            print_line()
            print_line(Cell("-" * 40, "dim"))
            show_report(report, folder)


def show_report(report: Report, folder: str | None = None) -> None:
    joined = subprocess.list2cmdline if os.name == "nt" else shlex.join
    program = joined(["marvin-watch", "-C", folder]) if folder else "marvin-watch"
    print_line(Cell(f"{report.project}: ", "bold"), Cell(report.outcome, f"bold {_STYLES[report.mood]}"))
    print_rows(list(_outcome(report)))
    print_line()
    if report.warnings:
        print_line(Cell("Warnings", "bold"))
        for warning in report.warnings:
            print_line(Cell("  - "), Cell(phrases.warning(warning), "dim" if warning.undone else "red"))
        if any(warning.kind != "no-undo" and not warning.undone for warning in report.warnings):
            print_line(Cell(f"  `{program} diff` shows the changes, and `{program} undo` takes them back.", "dim"))
        print_line()
    if report.needs_you or report.mood != "attention" or not report.warnings:
        print_line(Cell("Waiting on you" if report.needs_you else "Nothing waits on you.", "bold"))
        for need in report.needs_you:
            for number, line in enumerate(need.text.splitlines()):
                print_line(Cell("    " if number else "  - "), Cell(line, "yellow"))
        print_line()
    print_line(Cell(_totals(report), "bold"))
    if earlier := len(report.runs[:-_RUNS_SHOWN]):
        print_line(Cell(f"The first {earlier:,} are left out here; --json has them.", "dim"))
    tasks = {run: task for task in report.tasks for run in task.runs}
    for run in report.runs[-_RUNS_SHOWN:]:
        print_line()
        end = f" to {phrases.clock(run.ended, report.until)}" if run.ended else ""
        print_line(
            Cell(f"{run.successor} ", "bold"),
            Cell(phrases.ending(run), _STYLES[phrases.mood(run)]),
            Cell(f"  {phrases.clock(run.started, report.until)}{end}", "dim"),
            Cell(f" ({phrases.lasted(run.started, run.ended or report.until)})", "dim"),
        )
        print_rows(list(_run(run, tasks.get(run.run), program)))


def _outcome(report: Report) -> Iterator[Row]:
    yield from _labelled("Check", [report.check or ""])
    yield from _labelled("Agent says", (report.summary or "").splitlines(), "italic")
    yield from _labelled("Now", [report.status.reason])
    yield from _labelled("Next", [report.status.next_step])
    yield from _labelled("Objective", [one_line(report.objective or "")])
    yield from _labelled("Its plan", [one_line(report.next or "")])
    yield from _labelled("Tasks", list(_tasks(report)))
    yield from _labelled("Deaths", list(_deaths(report)))


def _tasks(report: Report) -> Iterator[str]:
    """Those that are not finished, and those that a run of this report worked on."""
    runs = {run.run for run in report.runs}
    tasks = [task for task in report.tasks if task.state != "finished" or not runs.isdisjoint(task.runs)]
    if [task.state for task in tasks] == ["open"]:
        return  # The lines above are about it.
    for task in tasks:
        check = "" if task.check == "none" else f", check {task.check}"
        yield f"{task.id} ({task.state}{check}): {one_line(task.text, 80)}"
        if task.summary and task.summary != report.summary:
            yield f"  The agent says: {one_line(task.summary)}"


def _deaths(report: Report) -> Iterator[str]:
    for death in report.deaths[-_DEATHS_SHOWN:]:
        after = "nobody has taken over"
        if death.recovered_at:
            after = f"{death.recovered_by} was at work {phrases.lasted(death.gone_at, death.recovered_at)} later"
        yield f"{phrases.clock(death.gone_at, report.until)} {death.who} {phrases.died(death.cause)}; {after}"


def _totals(report: Report) -> str:
    if report.recorded_since is None and not report.runs:
        return "No history yet. `marvin-watch watch` records it."
    since = (report.recorded_since or report.since).astimezone().strftime("%a %d %b %H:%M %Z")
    if report.recorded_since != report.since:
        since += " (all that is on record)"
    if not report.runs:
        return f"No successor has run since {since}."
    parts = filter(None, (phrases.cost(report), phrases.unpriced(report)))
    return f"{count(len(report.runs), 'run')} since {since}: {'; '.join(parts)}."


def _run(run: RunReport, task: Task | None, program: str) -> Iterator[Row]:
    commits, files = run.commits or (), run.files_changed or ()
    more = (run.file_count or 0) - len(files[:_FILES_SHOWN])
    if task:
        yield from _labelled("Task", [f"{task.id}: {one_line(task.text, 80)}"])
    yield from _labelled("Ended", [phrases.how_it_ended(run)])
    yield from _labelled("Work", [", ".join([*phrases.work(run), phrases.cost(run)])])
    listed = [f"{commit.id} {commit.subject}" for commit in commits[-_COMMITS_SHOWN:]]
    if earlier := len(commits[:-_COMMITS_SHOWN]):
        listed.insert(0, f"{earlier:,} earlier ones, which --json has, and then:")
    yield from _labelled("Commits", listed)
    yield from _labelled("Files", [", ".join(files[:_FILES_SHOWN]) + (f" and {more:,} more" if more else "")])
    yield from _labelled("Denied", list(run.denied or ()), "red")
    yield from _labelled("Last reply", (run.last_reply or "").splitlines(), "italic")
    yield from _labelled("Log", [f"{program} logs {run.run}"], "dim")


def _labelled(label: str, lines: list[str], style: str = "") -> Iterator[Row]:
    for number, line in enumerate(filter(str.strip, lines)):
        yield Cell(f"  {'' if number else label:<10}", "dim"), Cell(line, style)
