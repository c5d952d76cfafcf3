"""Writing a config's text: the commented example, which is made from the model, and edits that keep a user's layout."""

import tomllib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, get_args

import tomlkit
from tomlkit.exceptions import TOMLKitError

from marvin_watch.agents.interface import toml
from marvin_watch.base.times import format_duration
from marvin_watch.project.config import text_of
from marvin_watch.project.settings import Settings, header, table_of
from marvin_watch.system.files import line_end_of

_SECRET_KEYS = {"alerts": ("urls", "escalate_urls", "ping_url", "reply_url"), "lease": ("arbiter",)}
_SECRETS_HEADING = "# The secret keys of a project's config. The same key in its config.toml replaces one here.\n"


class Key(NamedTuple):
    table: str
    name: str
    meaning: str
    default: str | None  # As TOML; None if there is none.
    example: str


def keys() -> Iterator[Key]:
    for top in Settings.model_fields:
        model = table_of(top)
        for name, field in (model.model_fields if model else {top: Settings.model_fields[top]}).items():
            is_duration = "duration" in field.metadata or any(
                "duration" in get_args(option) for option in get_args(field.annotation)
            )
            value = field.default
            default = None if value in (None, "") else toml(format_duration(value) if is_duration else value)
            example = toml(field.examples[0]) if field.examples else default
            yield Key(top if model else "", name, field.description or "", default, example or "")


def example(**given: str) -> str:
    """Every key commented out, but for the top-level ones given."""
    lines = [
        "# marvin-watch. Every key is optional: remove the # before those you want, and before their [table].",
        '# Durations read like "90s", "30m" or "1h30m". MARVIN_WATCH_<TABLE>__<KEY> overrides a key.',
        "# `marvin-watch init` moves alert URLs and the arbiter's address from here to secrets.toml, in the folder",
        "# that state.json names. A key that you set here replaces the one there.",
    ]
    table = ""
    for key in keys():
        if key.table != table:
            table = key.table
            lines += ["", "", f"## {table_of(table).__doc__}", f"# {header(table)}"]
        chosen = not table and key.name in given
        setting = f"{key.name} = {toml(given[key.name])}" if chosen else f"# {key.name} = {key.example}"
        lines += ["", f"## {key.meaning}", setting]
    return "\n".join(lines) + "\n"


def saved_like(content: bytes, text: str) -> bytes:
    """The text with the byte order mark and the line ends that `content` has."""
    mark = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
    return mark + text.encode().replace(b"\n", line_end_of(content))


def with_agent(content: bytes, agent: str) -> bytes:
    document = tomlkit.parse(text_of(content))
    document["agent"] = agent
    return saved_like(content, document.as_string())


def holds_secrets(config: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        document = tomllib.loads(text_of(config))
        return any(document[table][key] for table, key in _secrets_in(document))
    return False


def _secrets_in(document: dict[str, Any]) -> list[tuple[str, str]]:
    """The table and the name of each secret key that it sets."""
    tables = {name: table for name in _SECRET_KEYS if isinstance(table := document.get(name), dict)}
    return [(name, key) for name, table in tables.items() for key in _SECRET_KEYS[name] if key in table]


def with_secrets_apart(config: bytes, secrets: bytes, if_unreadable: bytes | None = None) -> tuple[bytes, bytes]:
    """Both files, once the secret keys have moved from the first to the second. They mean together what they did."""
    try:
        text = text_of(config)
        wanted, apart = tomllib.loads(text), tomllib.loads(text_of(secrets))
    except (ValueError, RecursionError):
        return config, secrets if if_unreadable is None else if_unreadable
    if not (moving := _secrets_in(wanted)):
        return config, secrets
    for table, key in moving:
        apart.setdefault(table, {})[key] = wanted[table].pop(key)
    return saved_like(config, _without(text, moving, wanted)), (_SECRETS_HEADING + tomlkit.dumps(apart)).encode()


def _without(text: str, places: list[tuple[str, str]], wanted: dict[str, Any]) -> str:
    """The comments are lost only if tomlkit cannot edit this layout."""
    with suppress(TOMLKitError, ValueError, LookupError):
        document: Any = tomlkit.parse(text)
        for table, key in places:
            del document[table][key]
        edited: str = document.as_string()
        if edited.strip() and _filled(tomllib.loads(edited)) == _filled(wanted):
            return edited
    return tomlkit.dumps(wanted)


def _filled(document: dict[str, Any]) -> dict[str, Any]:
    """A table that was made only by a dotted key goes with that key."""
    return {name: value for name, value in document.items() if value != {}}
