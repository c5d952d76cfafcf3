"""The lines that tell an agent how to keep the memory, and the file that each CLI reads them from."""

import os
from codecs import BOM_UTF8
from pathlib import Path

from marvin_watch.agents.interface import AgentCli
from marvin_watch.base.errors import MarvinError
from marvin_watch.system.editing import line_end_of
from marvin_watch.system.files import read_regular, real_path

LINES = """\
## If you are the orchestrator
You are, if you lead the work in this project or `marvin-watch run` started you. A subagent is not.
You can die without warning, so keep Marvin, the project's memory, current as you work.
- Begin with `marvin-watch resume`, then `marvin-watch take`.
- After each step, order, review or decision, and at least every 15 minutes:
  `marvin-watch brief --in-flight "..." --next "..."`. A flag replaces its section; `--append` adds a line.
  The others: --objective --deadline --constraints --decided --rejected --waiting-on-human.
- Before a long silence: `marvin-watch beat --busy-for 1h`.
- Exit code 3 means that someone else holds Marvin. Stop issuing orders.
- When all is finished: `marvin-watch done --summary "..."`.
"""
_MOST_BYTES = 4 * 2**20


def file_for(cli: AgentCli, root: Path) -> Path:
    """One that is there already, if the CLI reads it: a new one with a better name would hide the user's."""
    present = [name for name in cli.instruction_files if os.path.exists(root / name)]
    first, *others = present or [cli.new_instruction_file]
    words = _content(root / first).removeprefix(BOM_UTF8).split()
    included = (name for name in others if f"@{name}".encode() in words or f"@./{name}".encode() in words)
    return real_path(root / next(included, first))


def with_lines(file: Path) -> bytes | None:
    """None if it speaks of the brief already, be that in the user's own words."""
    content = _content(file)
    if b"marvin-watch brief" in b" ".join(content.lower().split()):
        return None
    newline = line_end_of(content)
    gap = 0 if not content.strip(BOM_UTF8) or content.endswith(2 * newline) else 2 - content.endswith(newline)
    return content + gap * newline + LINES.encode().replace(b"\n", newline)


def _content(file: Path) -> bytes:
    try:
        if b"\0" in (content := read_regular(real_path(file), _MOST_BYTES)):
            raise ValueError("it is not UTF-8 text")
    except FileNotFoundError:
        return b""
    except ValueError as error:
        raise MarvinError(f"{file} cannot take our lines: {error}.\n", "Mend it, or leave out --hooks.") from None
    return content
