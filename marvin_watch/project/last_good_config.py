"""Which config is in force: config.toml, or the copy of the last good one.

The copy serves while the file is broken, and while a running watcher has yet to take the file up. So a heartbeat and
the watcher never go by different rules, and a slip in the editor stops neither.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from marvin_watch.base.errors import MarvinError, as_ours
from marvin_watch.project.config import MAX_CONFIG_BYTES
from marvin_watch.project.home import Home
from marvin_watch.system.files import is_locked, write_atomic

T = TypeVar("T")


def read_in_force(home: Home, read: Callable[[Path], T]) -> tuple[T, MarvinError | None]:
    """What `read` makes of it, and what is wrong with config.toml if the copy has to stand in."""
    fault = None
    if home.last_good_config.exists():
        if is_edited(home):
            try:
                refuse_blank(home)
                saved = read(home.config)
                if not is_locked(home.watcher_lock):
                    return saved, None
            except (MarvinError, OSError) as error:
                fault = as_ours(error)
        with suppress(MarvinError, OSError):  # An error has to name the file that the user can mend.
            return read(home.last_good_config), fault
    return read(home.config), None


def is_edited(home: Home) -> bool:
    return content_of(home.config) != content_of(home.last_good_config)


def refuse_blank(home: Home) -> None:
    """An editor leaves it so for a moment, and a full disk for good. It would read as "no alerts, no successors"."""
    if content_of(home.config) == b"" and content_of(home.last_good_config):
        remedy = f"Copy {home.last_good_config.name} over it or, for the defaults, write `version = 1` in it."
        raise MarvinError(f"{home.config} is missing or empty.\n", remedy)


def remember(home: Home, content: bytes) -> None:
    """Only for what has passed every check."""
    with suppress(OSError):  # The older copy is still good.
        if home.exists() and not (home.last_good_config.exists() and content_of(home.last_good_config) == content):
            write_atomic(home.last_good_config, content, 0o600)


def content_of(file: Path) -> bytes | None:
    """Empty if there is no such file, and None if it cannot be read."""
    try:
        with file.open("rb") as config:
            return config.read(MAX_CONFIG_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError:
        return None
