"""Lenient reading of the CLIs' JSON, whose shape is not promised."""

import json
from typing import Any

Record = dict[str, Any]


def record_in(text: str) -> Record | None:
    """The JSON object that the text is, if it is one."""
    try:
        found = json.loads(text) if text.startswith("{") else None
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def field(record: object, *path: str) -> object:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return record


def text_at(record: object, *path: str) -> str:
    value = field(record, *path)
    return value if isinstance(value, str) else ""


def list_at(record: object, *path: str) -> list[object]:
    value = field(record, *path)
    return value if isinstance(value, list) else []


def texts_in(parts: object) -> str:
    """A message's content, which is text or a list of parts of which some are."""
    if not isinstance(parts, list):
        return text_at(parts)
    return "\n".join(filter(None, (text_at(part, "text") for part in parts)))
