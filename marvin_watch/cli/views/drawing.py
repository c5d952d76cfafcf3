"""Cells as Rich draws them. Text goes in only as `Text`, which Rich never reads as markup."""

from collections.abc import Sequence
from functools import cache

from rich.console import Console
from rich.table import Table
from rich.text import Text

from marvin_watch.cli.views.screen import WIDEST_LABEL, Cell, Row


@cache
def console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def text(*cells: Cell) -> Text:
    return Text.assemble(*((cell.line, cell.style) for cell in cells))


def grid(rows: Sequence[Row], widest_label: int = WIDEST_LABEL) -> Table:
    table = Table.grid(padding=(0, 2))
    for _ in rows[0][:-1]:
        table.add_column(no_wrap=True, max_width=widest_label)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    return table
