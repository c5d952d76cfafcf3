"""From a JSON object back to a NamedTuple."""

from typing import Any, TypeVar

T = TypeVar("T")


def rebuilt(kind: type[T], document: dict[str, Any], **built: Any) -> T:
    """Raises TypeError for a value of the wrong type. `built` gives the fields that are not plain values."""
    plain = {name: document[name] for name in kind.__annotations__ if name in document and name not in built}
    if not all(isinstance(value, kind.__annotations__[name]) for name, value in plain.items()):
        raise TypeError
    return kind(**plain, **built)
