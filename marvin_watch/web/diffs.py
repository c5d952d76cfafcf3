"""Changed files laid out as pages of numbered lines. Pure."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from marvin_watch.base.secrets import KeyLines, masked
from marvin_watch.snapshots.diff import LARGEST_COMPARED, ChangedFile
from marvin_watch.snapshots.snapshot import looks_like_a_secret

LINES_ON_A_PAGE, CHARACTERS_ON_A_PAGE = 5_000, 500_000
_LINES_FOR_A_FILE = 5  # What its heading counts as, so that a page of empty files is small too.
_KINDS = {"+": "added", "-": "removed", " ": "same"}


class Row(NamedTuple):
    kind: str  # "added", "removed", "same", or "gap" between two hunks.
    number: int | None  # In the new file, or for a removed line in the old.
    text: str


class Section(NamedTuple):
    """As much of one file as is on a page."""

    file: ChangedFile
    rows: list[Row]
    remark: str
    continued: bool


def page_of(files: Sequence[ChangedFile], number: int) -> tuple[list[Section], int]:
    """That page, counted from 1, and how many there are. Keys are masked, as they are in a log."""
    sections: list[Section] = []
    page, lines, characters = 1, 0, 0
    for file in files:
        if lines >= LINES_ON_A_PAGE:
            page, lines, characters = page + 1, 0, 0
        lines += _LINES_FOR_A_FILE
        if page == number:
            sections.append(Section(file, [], _remark(file), False))
        for row in () if _is_secret(file) else _rows(file.hunks):
            if lines >= LINES_ON_A_PAGE + _LINES_FOR_A_FILE or characters >= CHARACTERS_ON_A_PAGE:
                page, lines, characters = page + 1, _LINES_FOR_A_FILE, 0
                if page == number:
                    sections.append(Section(file, [], "", True))
            lines, characters = lines + 1, characters + len(row.text)
            if page == number:
                sections[-1].rows.append(row._replace(text=masked(row.text)))
    return sections, page


def _rows(hunks: str) -> Iterator[Row]:
    old = new = 0
    key_lines = KeyLines()
    for line in hunks.split("\n")[:-1]:
        if header := re.match(r"@@ -(\d+)\S* \+(\d+)\S* @@ ?", line):
            old, new = int(header[1]), int(header[2])
            if max(old, new) > 1:
                yield Row("gap", None, line[header.end() :])
        elif kind := _KINDS.get(line[:1]):
            yield Row(kind, old if kind == "removed" else new, key_lines.masked(line[1:].removesuffix("\r")))
            if kind != "added":
                old += 1
            if kind != "removed":
                new += 1
        else:
            yield Row("gap", None, line.removeprefix("\\ "))


def _is_secret(file: ChangedFile) -> bool:
    return looks_like_a_secret(file.path) or looks_like_a_secret(file.old_path)


def _remark(file: ChangedFile) -> str:
    remarks = [f"It was {file.old_path}."] if file.how == "renamed" else []
    before, after = file.modes
    if before != after and file.how not in ("added", "deleted"):
        remarks.append(f"Its mode went from {before} to {after}.")
    elif after == "120000":
        remarks.append("It is a symbolic link.")
    if _is_secret(file):
        remarks.append("Its name suggests a secret, so only `marvin-watch diff` shows its lines.")
    elif file.added is None:
        remarks.append(f"It is binary, or larger than {LARGEST_COMPARED // 2**20} MiB. `marvin-watch diff` has more.")
    elif not file.hunks:
        remarks.append("No line changed.")
    return " ".join(remarks)
