"""Keeping `.marvin-watch/` out of what a project ships. It holds the brief and the config.

Most packaging tools ask git, or read the `.gitignore` in that folder. Hatchling and Docker do neither.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from marvin_watch.project.repository import exclude_file
from marvin_watch.system.files import read_regular, write_atomic

_MOST_BYTES = 2**20
_HGIGNORE = b"""\
# Hatchling reads this file, and would otherwise pack marvin-watch's folder into an sdist.
syntax: glob
**/.marvin-watch/**
"""
_NAMES_OUR_FOLDER = r"(?m)^(?:\*\*/|/)?\.marvin-watch(?:/\*{0,2})?\s*$"
_COPIES_ALL = r"""(?im)^\s*(?:COPY|ADD)\s+(?:--(?!from)\S+\s+)*(?:\[\s*")?(?:\./?|\*)["\s]"""
_IGNORES_HIDDEN = r"(?m)^(?:\*\*/|/)?\.?\*{1,2}\s*$"


def hide_from_hatchling(root: Path) -> None:
    """It reads the top `.gitignore`, which is the user's, and the nearest `.hgignore`, which a git project lacks.

    So we make that one, and have git ignore it. Where we cannot, as in a sandbox, the next caller tries again.
    """
    with suppress(OSError, ValueError):
        if needs_hgignore(root) and (exclude := exclude_file(root)):
            excluded = read_regular(exclude, _MOST_BYTES) if os.path.lexists(exclude) else b""
            if b".hgignore" not in excluded.splitlines():
                write_atomic(exclude, excluded + b"\n# Made by marvin-watch.\n.hgignore\n")
            write_atomic(root / ".hgignore", _HGIGNORE)


def needs_hgignore(root: Path) -> bool:
    """And can have ours, which must neither show in git nor stand in front of one of the user's."""
    return _hatchling_packs(root) and not _hgignore_for(root) and exclude_file(root) is not None


def exposures(root: Path) -> Iterator[tuple[str, str]]:
    """What would still ship our folder, each with its remedy."""
    holds = "with the brief and the config"
    if _hatchling_packs(root):
        yield f"Hatchling would pack .marvin-watch/ into an sdist, {holds}.", _add_line_to(root / ".gitignore")
    for name in ("Dockerfile", "Containerfile"):
        ignores = [root / f"{name}.dockerignore", root / ".containerignore", root / ".dockerignore"]
        ignore = next(filter(os.path.exists, ignores), ignores[-1])
        is_ignored = re.search(_NAMES_OUR_FOLDER, _text(ignore)) or re.search(_IGNORES_HIDDEN, _text(ignore))
        if re.search(_COPIES_ALL, _text(root / name)) and not is_ignored:
            yield f"The {name} would copy .marvin-watch/ into an image, {holds}.", _add_line_to(ignore)


def _hatchling_packs(root: Path) -> bool:
    """`hatch build` also serves a project that names no back end."""
    project = _text(root / "pyproject.toml")
    if not project or ("build-backend" in project and "hatch" not in project):
        return False
    ignores = filter(None, (root / ".gitignore", _hgignore_for(root)))
    return not any(re.search(_NAMES_OUR_FOLDER, _text(file)) for file in ignores)


def _hgignore_for(root: Path) -> Path | None:
    return next(filter(os.path.lexists, (folder / ".hgignore" for folder in (root, *root.parents))), None)


def _add_line_to(file: Path) -> str:
    return f"Add the line `.marvin-watch/` to {file}."


def _text(file: Path) -> str:
    with suppress(OSError, ValueError):
        return read_regular(os.path.realpath(file), _MOST_BYTES).decode("utf-8-sig", errors="replace")
    return ""
