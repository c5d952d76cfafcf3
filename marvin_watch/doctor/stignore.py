"""Syncthing's ignore patterns: https://docs.syncthing.net/users/ignoring.html"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from marvin_watch.base.errors import MarvinError, describe

_PREFIXES = re.compile(r"(?:!|\(\?i\)|\(\?d\))*")
_WILDCARDS = {"**": ".*", "*": "[^/]*", "?": "[^/]"}


def is_ignored(file: Path, shared: Path) -> bool:
    """`file` is relative to the shared folder. The first pattern that matches decides."""
    listing = shared / ".stignore"
    try:
        rules = list(_rules(listing, set())) if listing.exists() else []
    except (OSError, re.error) as error:
        why = describe(error) if isinstance(error, OSError) else f"a pattern is malformed ({error.msg})"
        raise MarvinError(f"{listing} cannot be used, so what is shared is unknown: {why}.", "Correct it.") from None
    return next((ignores for pattern, ignores in rules if pattern.fullmatch(file.as_posix())), False)


def _rules(listing: Path, seen: set[Path]) -> Iterator[tuple[re.Pattern[str], bool]]:
    if listing.resolve() in seen:
        raise re.error(f"{listing.name} is included twice")
    seen.add(listing.resolve())
    escape = "|" if sys.platform == "win32" else "\\"
    for line in map(str.strip, listing.read_text(encoding="utf-8", errors="replace").split("\n")):
        if chosen := re.fullmatch(r"#escape\s*=\s*(\S)", line):
            escape = chosen[1]
        elif line.startswith("#include"):
            yield from _rules(listing.parent / line.partition(" ")[2].strip().lstrip("/"), seen)
        elif line and not line.startswith("//"):
            yield _rule(line.replace("\\", "/") if sys.platform == "win32" else line, escape)


def _rule(line: str, escape: str) -> tuple[re.Pattern[str], bool]:
    glob = _PREFIXES.sub("", line, count=1)
    prefixes = line.removesuffix(glob)
    at_any_depth = "" if glob.startswith("/") else "(?:.*/)?"
    # A pattern covers what is in the folders that it matches. With a final slash it covers only that.
    contents = ".*" if glob.endswith("/") else "(?:/.*)?"
    bare = glob[1:] if glob.startswith("/") else glob.removeprefix("**/")
    any_case = "(?i)" in prefixes or sys.platform in ("darwin", "win32")
    flags = re.DOTALL | (re.IGNORECASE if any_case else re.NOFLAG)
    return re.compile(at_any_depth + _translate(bare, escape) + contents, flags), "!" not in prefixes


def _translate(glob: str, escape: str) -> str:
    parts, depth = [], 0
    for token in re.findall(rf"{re.escape(escape)}.|\*\*|\[[^\]]+\]|.", glob):
        if token in _WILDCARDS:
            parts.append(_WILDCARDS[token])
        elif token == "[":
            raise re.error("a bracket is not closed")
        elif token.startswith("["):
            members = re.escape(token[1:-1].removeprefix("!")).replace("\\-", "-")
            parts.append(f"[{'^' if token[1] == '!' else ''}{members}]")
        elif token == "{" or (depth and token in ",}"):
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
            depth += (token == "{") - (token == "}")
        else:
            parts.append(re.escape(token[-1]))
    return "".join(parts)
