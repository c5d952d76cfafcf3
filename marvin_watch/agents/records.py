"""Lenient reading of the CLIs' JSON, whose shape is not promised."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def record_in(text: str) -> Record | None:
    """The JSON object that the text is, if it is one."""
    try:
        found = json.loads(text) if text.startswith("{") else None
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def settings_in(file: Path) -> Record:
    """A JSON file as people save it, with comments or a BOM. Empty if it is broken: its CLI has words for that."""
    with suppress(OSError, ValueError):
        text = file.read_text(encoding="utf-8-sig")
        return record_in(re.sub(r'("(?:[^"\\]|\\.)*")|//.*|/\*(?s:.*?)\*/', r"\1", text).strip()) or {}
    return {}


def merged(under: Any, over: Any) -> Any:
    """Two layers of settings: tables are merged and lists are joined."""
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: merged(under.get(key), value) for key, value in over.items()}
    return under + over if isinstance(under, list) and isinstance(over, list) else over


def field(record: object, *path: str) -> object:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return record


def text_at(record: object, *path: str) -> str:
    value = field(record, *path)
    return value if isinstance(value, str) else ""


def first_text(record: object, *keys: str) -> str:
    """That of the first of these fields that has any."""
    return next(filter(None, (text_at(record, key) for key in keys)), "")


def amount_at(record: object, *path: str) -> float | None:
    """A number that can be spent: not negative, infinite or absurd."""
    value = field(record, *path)
    return value if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e15 else None


def count_at(record: object, *keys: str) -> int | None:
    """The sum of these fields, if any of them is there; or with none named, the record itself."""
    amounts = [amount_at(record, key) for key in keys] or [amount_at(record)]
    known = [int(amount) for amount in amounts if amount is not None]
    return sum(known) if known else None


def list_at(record: object, *path: str) -> list[object]:
    value = field(record, *path)
    return value if isinstance(value, list) else []


def table_at(record: object, *path: str) -> Record:
    value = field(record, *path)
    return value if isinstance(value, dict) else {}


def strings_at(record: object, *path: str) -> list[str]:
    return [item for item in list_at(record, *path) if isinstance(item, str)]


def texts_in(parts: object) -> str:
    """A message's content, which is text or a list of parts of which some are."""
    if not isinstance(parts, list):
        return text_at(parts)
    return "\n".join(filter(None, (text_at(part, "text") for part in parts)))
