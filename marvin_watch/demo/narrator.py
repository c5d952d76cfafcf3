"""How the demo looks."""

import time

from rich.console import Console
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

_WIDEST, _MARGIN = 100, 3
_SECONDS_TO_READ = 2


class Narrator:
    def __init__(self, console: Console) -> None:
        self._console = console
        console.width = min(console.width, _WIDEST)
        self._read_by = 0.0

    def say(self, words: str, style: str = "") -> None:
        self._console.print(Text(words, style))
        self._give_time()

    def chapter(self, words: str) -> None:
        time.sleep(max(self._read_by - time.monotonic(), 0))
        self.say(f"\n{words}", "bold")

    def line(self, who: str, words: str, style: str = "") -> None:
        row = Table.grid(Column(width=13, style="cyan"), Column(style=style, overflow="fold"))
        row.add_row(who, Text(words.strip()))
        self._indented(row)

    def box(self, title: str, words: str, colour: str, stressed: tuple[str, ...] = ()) -> None:
        text = Text(words.strip())
        text.highlight_words(stressed, "bold yellow")
        self._indented(Panel(text, title=Text(title), title_align="left", border_style=colour))

    def _indented(self, drawing: Table | Panel) -> None:
        self._console.print(Padding(drawing, (0, 0, 0, _MARGIN), expand=False))
        self._give_time()

    def _give_time(self) -> None:
        """Only the telling waits for the reader, and only on a terminal."""
        self._read_by = time.monotonic() + _SECONDS_TO_READ * self._console.is_terminal
