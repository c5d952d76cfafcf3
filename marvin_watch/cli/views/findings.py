"""What `doctor` found."""

from collections import Counter
from collections.abc import Sequence

from marvin_watch.base.text import count
from marvin_watch.cli.views.screen import Cell, Row, print_line, print_rows
from marvin_watch.doctor.finding import Finding, Level

_LABELS = {
    Level.OK: Cell("ok", "green"),
    Level.SKIPPED: Cell("skipped", "dim"),
    Level.WARNING: Cell("warning", "yellow"),
    Level.FAULT: Cell("FAULT", "bold red"),
}


def show_findings(findings: Sequence[tuple[str, Finding]]) -> None:
    rows: list[Row] = []
    for check, (level, text, remedy) in findings:
        rows.append((_LABELS[level], Cell(check, "bold"), Cell(text)))
        if remedy:
            rows.append((Cell(""), Cell(""), Cell(f"-> {remedy}", "cyan")))
    print_rows(rows)
    levels = Counter(finding.level for _, finding in findings)
    summary = f"{count(levels[Level.FAULT], 'fault')}, {count(levels[Level.WARNING], 'warning')}."
    print_line()
    print_line(Cell(summary, "bold red" if levels[Level.FAULT] else "bold green"))
