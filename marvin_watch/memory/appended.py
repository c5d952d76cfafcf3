"""Which sections have grown by `--append` on this machine. Ferryman's page has no field that could say."""

from collections.abc import Iterable
from contextlib import suppress

from marvin_watch.base.errors import MarvinError
from marvin_watch.project import home
from marvin_watch.project.home import Home


def appended_sections(where: Home) -> set[str]:
    with suppress(MarvinError, OSError):  # It only says where to cut.
        return home.load(where.appended, lambda document: set(map(str, document["sections"])), remedy="") or set()
    return set()


def record_edit(where: Home, sections: Iterable[str], *, append: bool) -> None:
    before = appended_sections(where)
    if (after := before.union(sections) if append else before.difference(sections)) != before:
        with suppress(OSError):
            home.save(where.appended, {"sections": sorted(after)})
