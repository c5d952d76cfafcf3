"""Which calls of the hook are none of our business. With hooks in the user's own settings, most are.

It runs before anything else is imported, and on any doubt it lets the call through.
"""

import os
import sys
from binascii import crc32

TYPE_CHECKING = False  # As in `typing`, which is slow to import.
if TYPE_CHECKING:
    from collections.abc import Iterator

MAX_PAYLOAD_BYTES = 64 * 2**20
RUN_VARIABLE = "MARVIN_WATCH_HOOKS"  # Names the CLI to which `run` gave hooks although a settings file has them too.
USER, PROJECT, RUN = "user", "project", "run"  # What `hook --from` takes.


def is_outside_any_project(payload: bytes) -> bool:
    """As `project/locate.py` would find, which is too slow to import here."""
    try:
        starts = {os.path.realpath(start) for start in (".", *named_projects(), *_working_folders(payload))}
        indexes = [folder for state in _user_states() if os.path.isdir(folder := os.path.join(state, "paths"))]
        folders = {folder for start in starts for folder in _candidates(start)}
        return not any(_may_be_a_project(folder, indexes) for folder in folders)
    except Exception:
        return False


def gives_way(cli: str | None, origin: str) -> bool:
    """A session can have our hook from several places, and only one of them may act."""
    if origin == RUN or not cli:
        return False
    if os.environ.get(RUN_VARIABLE) == cli:
        return True
    began_in = os.environ.get(f"{cli.upper()}_PROJECT_DIR", ".")
    if origin == PROJECT or (origin == USER and _mentions_us(os.path.join(began_in, f".{cli}"))):
        from marvin_watch.hooks.install import is_outranked

        return is_outranked(cli, origin, began_in)
    return False


def _mentions_us(folder: str) -> bool:
    for name in ("settings.json", "hooks.json"):
        try:
            if os.path.isfile(file := os.path.join(folder, name)):
                with open(file, "rb") as settings:
                    if b"marvin" in settings.read(2**22):
                        return True
        except OSError:
            continue
    return False


def _working_folders(payload: bytes) -> "Iterator[str]":
    """Every text that follows a key "cwd". To import `json` would take a third of the time that we have."""
    for rest in payload.split(b'"cwd"')[1:]:
        text = rest[: 2**15].lstrip(b": \t\r\n")
        if text.startswith(b'"'):
            folder = text[1:].partition(b'"')[0].decode()
            if "\\" in folder:
                import json

                folder = json.JSONDecoder().raw_decode(text.decode(errors="replace"))[0]
            yield folder


def _candidates(start: str) -> "Iterator[str]":
    for folder in upwards(start):
        yield folder
        if os.path.isfile(marker := os.path.join(folder, ".git")):  # A linked worktree names its repository.
            with open(marker, "rb") as file:
                own = os.fsdecode(file.read(2**13)).removeprefix("gitdir: ").strip()
            main = os.path.realpath(os.path.join(folder, own, "..", "..", ".."))
            yield from upwards(os.path.join(main, os.path.relpath(start, folder)))


def named_projects() -> list[str]:
    """By our own variable, or by an agent CLI's."""
    return [os.environ[name] for name in os.environ if name.endswith(("_PROJECT", "_PROJECT_DIR"))]


def upwards(start: str) -> "Iterator[str]":
    folder, below = os.path.abspath(start), None
    while folder != below:
        yield folder
        folder, below = os.path.dirname(folder), folder


def _may_be_a_project(folder: str, indexes: list[str]) -> bool:
    """One that `git clean` has been through is known only by the index in the user's state folder."""
    entry = f"{crc32(os.fsencode(folder)):08x}.json"
    signs = [os.path.join(folder, name) for name in (".marvin-watch", ".ferryman")]
    return any(map(os.path.exists, (*signs, *(os.path.join(index, entry) for index in indexes))))


def _user_states() -> list[str]:
    if named := os.environ.get("MARVIN_WATCH_STATE"):
        return [named]
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state"
    bases = (os.environ.get("XDG_STATE_HOME"), os.environ.get("LOCALAPPDATA"), os.path.expanduser(usual))
    return [os.path.join(base, "marvin-watch") for base in bases if base]
