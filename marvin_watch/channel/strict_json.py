"""JSON as Ferryman's parser takes it, and the compact form that its digests cover."""

import json
from collections import Counter
from typing import Any

MAX_DEPTH = 128

_scalar = json.JSONEncoder(ensure_ascii=False).encode


class Number(float):
    """A float that remembers its spelling: Python would print 0.000012 as 1.2e-05 and break the digest."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


class _Repeats(dict[str, Any]):
    """An object in which some key stood twice."""

    repeated: set[str]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) == len(pairs):
        return fields
    marked = _Repeats(fields)
    marked.repeated = {key for key, times in Counter(key for key, _ in pairs).items() if times > 1}
    return marked


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


_decode = json.JSONDecoder(object_pairs_hook=_object, parse_float=Number, parse_constant=_refuse_constant).decode


def load_object(content: bytes) -> tuple[dict[str, Any], set[str]]:
    """The object, and the keys that it repeats. Raises ValueError with the cause."""
    if content.startswith(b"\xef\xbb\xbf"):
        raise ValueError("it starts with a byte order mark (BOM), which Ferryman's format forbids")
    try:
        value = _decode(content.decode())
        if b"\\u" in content or content.count(b"[") + content.count(b"{") > MAX_DEPTH:
            compact(value).encode()  # Finds lone surrogates and deep nesting.
    except RecursionError:
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels") from None
    except UnicodeError:
        raise ValueError("it is not valid UTF-8 text") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON (line {error.lineno}: {error.msg})") from None
    except ValueError:
        raise ValueError("it is not JSON (a number is not finite, or has thousands of digits)") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value, value.repeated if isinstance(value, _Repeats) else set()


def compact(value: Any, depth: int = 0) -> str:
    """No spaces, keys sorted, numbers as stored."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return "{" + ",".join(f"{_scalar(key)}:{compact(value[key], depth + 1)}" for key in sorted(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(compact(item, depth + 1) for item in value) + "]"
    return value.text if isinstance(value, Number) else _scalar(value)


def indented(value: Any, margin: str = "\n") -> str:
    """Ferryman's layout for files. `json.dumps` would respell numbers."""
    inner = margin + "  "
    if isinstance(value, dict) and value:
        fields = (f"{inner}{_scalar(key)}: {indented(item, inner)}" for key, item in value.items())
        return "{" + ",".join(fields) + margin + "}"
    if isinstance(value, list | tuple) and value:
        return "[" + ",".join(inner + indented(item, inner) for item in value) + margin + "]"
    return compact(value)


def digest(value: Any) -> str:
    import hashlib  # Slow to load, and a heartbeat needs no digest.

    return hashlib.sha256(compact(value).encode()).hexdigest()
