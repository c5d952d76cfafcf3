"""`make docs/demo.svg`: run the demo, and keep what it printed as a picture."""

import re
import sys
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI

from marvin_watch.setup.demo import play

if __name__ == "__main__":
    console = Console(record=True, width=100, force_terminal=False)
    play(console)
    picture = console.export_svg(title="marvin-watch demo", theme=MONOKAI, unique_id="demo", font_aspect_ratio=0.602)
    # Rich's own font would be fetched from elsewhere.
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code", "DejaVu Sans Mono, Menlo, Consolas")
    Path(sys.argv[1]).write_text(picture, encoding="utf-8")
