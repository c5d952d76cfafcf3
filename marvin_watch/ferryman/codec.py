"""Between bytes and records. A record is a NamedTuple whose annotations are its schema.

NamedTuples, because a heartbeat cannot afford to import dataclasses or pydantic.
"""

import json
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

from marvin_watch.ferryman import timestamps
from marvin_watch.ferryman.timestamps import Instant

MAX_DEPTH = 128

_scalar = json.JSONEncoder(ensure_ascii=False).encode

# The default of a field that must be present but stands after optional ones.
REQUIRED: Any = object()
# A flag that is written only when set.
Flag = Annotated[bool, "left out when false"]
Names = tuple[str, ...]
# A list that is written only when it has items.
SomeNames = Annotated[Names, "left out when empty"]

R = TypeVar("R", bound=tuple[Any, ...])


# JSON as Ferryman's parser takes it, and the compact form that its digests cover.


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


class _Field(NamedTuple):
    name: str
    key: str
    default: Any
    read: Callable[[Any], Any]
    is_time: bool
    sparse: bool


def _exactly(kind: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError
        return value

    return read


def _whole_number(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 2**64:
        raise ValueError
    return value


_text, _list = _exactly(str), _exactly(list)
_READERS: dict[Any, Callable[[Any], Any]] = {
    str: _text,
    int: _whole_number,
    bool: _exactly(bool),
    dict[str, Any]: _exactly(dict),
    Instant: lambda value: timestamps.parse(_text(value)),
    Names: lambda value: tuple(map(_text, _list(value))),
    Any: lambda value: value,
}


def _field(name: str, hint: Any, default: Any) -> _Field:
    sparse = hint in (Flag, SomeNames)
    optional = get_origin(hint) is not Annotated and type(None) in get_args(hint)
    if sparse or optional:
        hint = get_args(hint)[0]
    strict = _READERS[hint]
    read = (lambda value: None if value is None else strict(value)) if optional else strict
    return _Field(name, name.rstrip("_"), default, read, hint == Instant, sparse)


@cache
def _schema(kind: Any) -> list[_Field]:
    hints = kind.__annotations__
    return [_field(name, hints[name], kind._field_defaults.get(name, REQUIRED)) for name in kind._fields]


def decode(kind: type[R], content: bytes) -> R:
    """Raises ValueError with the cause, in words that quote nothing from the file."""
    document, repeated = load_object(content)
    values = []
    for _, key, default, read, _, _ in _schema(kind):
        if key in repeated:
            raise ValueError(f"its field {key} stands twice")
        if key in document:
            try:
                values.append(read(document[key]))
            except ValueError:
                raise ValueError(f"its field {key} has a value of the wrong kind") from None
        elif default is REQUIRED:
            raise ValueError(f"its field {key} is missing")
        else:
            values.append(default)
    return tuple.__new__(kind, values)


def encode(record: tuple[Any, ...]) -> bytes:
    document = {
        field.key: timestamps.render(value) if field.is_time else value
        for field, value in zip(_schema(type(record)), record, strict=True)
        if (value is not None or field.default is REQUIRED) and (value or not field.sparse)
    }
    return indented(document).encode()
