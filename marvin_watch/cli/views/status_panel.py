"""`status` on a terminal."""

import time
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel

from marvin_watch.cli.views.drawing import console, grid, text
from marvin_watch.cli.views.screen import Cell
from marvin_watch.cli.views.status import colour, facts, state, table
from marvin_watch.report.status import AnyStatus, Status

_WIDEST = 100


def show(looks: Iterator[list[AnyStatus]], *, as_table: bool, live: bool) -> None:
    if not live:
        console().print(_drawn(next(looks), as_table))
        return
    with Live(console=console(), auto_refresh=False) as screen:
        for reports in looks:
            footer = text(Cell(f"{time.strftime('%H:%M:%S')}  Ctrl-C to stop", "dim"))
            screen.update(Group(_drawn(reports, as_table), footer), refresh=True)


def _drawn(reports: Sequence[AnyStatus], as_table: bool) -> RenderableType:
    return grid(table(reports)) if as_table else _panel(reports[0])


def _panel(report: AnyStatus) -> Panel:
    parts: list[RenderableType] = [text(Cell(report.reason))]
    if isinstance(report, Status) and (rows := facts(report)):
        parts += ["", grid(rows)]
    word = state(report)
    return Panel(
        Group(*parts),
        title=text(Cell(f"{report.name}: ", "bold default"), word._replace(text=word.text.upper())),
        title_align="left",
        border_style=colour(report),
        width=min(console().width, _WIDEST),
    )
