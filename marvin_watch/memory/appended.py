"""Which sections have grown by `--append` on this machine. Ferryman's page has no field that could say."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from marvin_watch.base.errors import MarvinError
from marvin_watch.project import home
from marvin_watch.project.home import Home


def appended_sections(where: Home) -> set[str]:
    with suppress(MarvinError, OSError):  # It only says where to cut.
        return home.load(_file(where), lambda document: set(map(str, document["sections"])), remedy="") or set()
    return set()


def record_edit(where: Home, sections: Iterable[str], *, append: bool) -> None:
    before = appended_sections(where)
    if (after := before.union(sections) if append else before.difference(sections)) != before:
        with suppress(OSError):
            home.save(_file(where), {"sections": sorted(after)})


def _file(where: Home) -> Path:
    return where.folder / "appended.json"
