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


def texts_in(parts: object) -> str:
    """A message's content, which is text or a list of parts of which some are."""
    if not isinstance(parts, list):
        return text_at(parts)
    return "\n".join(filter(None, (text_at(part, "text") for part in parts)))
