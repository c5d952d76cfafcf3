"""Between bytes and records. A record is a NamedTuple whose annotations are its schema.

NamedTuples, because a heartbeat cannot afford to import dataclasses or pydantic.
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

from marvin_watch.channel import strict_json, timestamps
from marvin_watch.channel.timestamps import Instant

# The default of a field that must be present but stands after optional ones.
REQUIRED: Any = object()
# A flag that is written only when set.
Flag = Annotated[bool, "left out when false"]
Names = tuple[str, ...]
# A list that is written only when it has items.
SomeNames = Annotated[Names, "left out when empty"]

R = TypeVar("R", bound=tuple[Any, ...])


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
    document, repeated = strict_json.load_object(content)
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
    return strict_json.indented(document).encode()
