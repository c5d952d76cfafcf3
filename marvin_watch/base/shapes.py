"""Between a NamedTuple and a JSON object."""

from enum import Enum
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

T = TypeVar("T")


def rebuilt(kind: type[T], document: dict[str, Any], **built: Any) -> T:
    """Raises TypeError or ValueError for a value of the wrong type. `built` gives fields that the caller has made."""
    fields = kind.__annotations__
    found = {name: _as(fields[name], value) for name, value in document.items() if name in fields and name not in built}
    return kind(**found, **built)


def as_document(value: Any) -> Any:
    """What `rebuilt` reads."""
    if isinstance(value, Enum):
        return value.value
    if not isinstance(value, tuple):
        return value
    items = [as_document(item) for item in value]
    names = getattr(value, "_fields", None)
    return dict(zip(names, items, strict=True)) if names else items


def _as(kind: Any, value: Any) -> Any:
    if type(value) is kind:
        return value
    if isinstance(kind, UnionType):  # Always one type, or None.
        return None if value is None and NoneType in get_args(kind) else _as(get_args(kind)[0], value)
    if get_origin(kind) is tuple and isinstance(value, list):
        return tuple(_as(get_args(kind)[0], item) for item in value)
    if hasattr(kind, "_fields") and isinstance(value, dict):
        return rebuilt(kind, value)
    if issubclass(kind, Enum) or (kind is float and type(value) is int):
        return kind(value)
    raise TypeError
