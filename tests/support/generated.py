"""The files that are made from the code. `make generated` writes them."""

from itertools import groupby
from pathlib import Path

from marvin_watch.project.config_text import example, keys
from marvin_watch.project.settings import header, table_of
from tests.support.diagrams import redrawn

CHECKOUT = Path(__file__).parents[2]
INTRODUCTION = """\
# Configuration

<!-- Made from marvin_watch/project/settings.py by `make generated`. -->

The file is `.marvin-watch/config.toml`, and every key is optional. `config/config.example.toml` shows them all.

- Your own `config.toml` has the same keys, and holds the defaults of every project. A project's key replaces yours.
  It is in `~/.config/marvin-watch` on Linux, where `XDG_CONFIG_HOME` moves it, and in your own state folder on macOS
  and Windows. `MARVIN_WATCH_CONFIG` names another folder.
- A duration is `"90s"`, `"30 min"`, `"1h 30m"` or a number of seconds.
- `MARVIN_WATCH_<TABLE>__<KEY>` overrides a key: `MARVIN_WATCH_WATCH__QUIET_AFTER=10m`. Write a list as JSON.
- An unknown key is an error. `marvin-watch doctor` checks the file.

## Secrets

`marvin-watch init` keeps `alerts.urls`, `escalate_urls`, `ping_url`, `reply_url` and `lease.arbiter` in
`secrets.toml`, in the project's [state folder](format.md#what-is-stored-and-where). That file has the same
tables and keys, and you may edit it. The same key in `config.toml` replaces the one there.
`doctor` then warns you, and `init` moves it.

## Editing it while things run

You need not restart a watcher after an edit. It reads the file once that has stood unchanged for a second, and at once
on SIGHUP. On Linux it also waits until no program has the file open for writing. It copies each valid config to
`config.last-good.toml` in the state folder. While the watcher runs, that copy is *in force*, which means
that every command uses it, so heartbeats and the watcher agree.

| You save | What happens |
|---|---|
| A file with an error, an empty file, or none | Heartbeats, hooks and the watcher use the last good config, \
even if the watcher restarts. After 3 s you get one alert, with the line and the remedy. |
| A new `agent` or `channel` | The same happens, until you restart the watcher. |
| An error, when the last good config has no alert URL and no successor | \
Heartbeats go on, but a watcher refuses to start, since it could tell nobody. |

`status`, `doctor` and `test-alert` go by what is in force. They wait a moment for a fresh edit to be taken up, and say
so if it is not: `status` lists a problem, and the other two exit 1. Those two also say when no watcher runs, or when
its `MARVIN_WATCH_` variables differ from your shell's.

With no watcher running, a valid file is in force at once. It becomes the last good one when `status` or `test-alert`
reads it.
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
