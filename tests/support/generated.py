"""The files that are made from the code. `make generated` writes them."""

from itertools import groupby
from pathlib import Path

from marvin_watch.project.example import example, keys
from marvin_watch.project.settings import header, table_of
from tests.support.diagrams import redrawn

CHECKOUT = Path(__file__).parents[2]
INTRODUCTION = """\
# Configuration

<!-- Made from marvin_watch/project/settings.py by `make generated`. -->

The file is `.marvin-watch/config.toml`, and every key is optional. `config/config.example.toml` shows them all.

- A duration is `"90s"`, `"30 min"`, `"1h 30m"` or a number of seconds.
- `MARVIN_WATCH_<TABLE>__<KEY>` overrides a key: `MARVIN_WATCH_WATCH__QUIET_AFTER=10m`. Write a list as JSON.
- An unknown key is an error. `marvin-watch doctor` checks the file, and SIGHUP makes a watcher read it again.
"""


def reference():
    lines = [INTRODUCTION]
    for table, its_keys in groupby(keys(), key=lambda key: key.table):
        lines += [f"## `{header(table)}`\n\n{table_of(table).__doc__}\n" if table else "## At the top\n"]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        for key in its_keys:
            sample = f" For example `{key.example}`." if key.example != key.default else ""
            lines.append(f"| `{key.name}` | {f'`{key.default}`' if key.default else ''} | {key.meaning}{sample} |")
        lines.append("")
    return "\n".join(lines)


def verdicts():
    return redrawn((CHECKOUT / "docs/verdicts.md").read_text(encoding="utf-8"))


FILES = {"docs/configuration.md": reference, "docs/verdicts.md": verdicts, "config/config.example.toml": example}

if __name__ == "__main__":
    for path, make in FILES.items():
        (CHECKOUT / path).write_text(make(), encoding="utf-8")
