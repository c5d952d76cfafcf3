"""The config file as it stands, and the few keys that a heartbeat needs.

`settings.py` checks the whole of it, with a library that a heartbeat cannot afford to import.
"""

import json
import os
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import one_line
from marvin_watch.base.times import HOUR, MINUTE, SECOND, parse_duration
from marvin_watch.channel.names import NAME_RULE, canonical, is_safe

ENV_PREFIX = "MARVIN_WATCH_"
MAX_CONFIG_BYTES = 2**20
TOP_KEYS = {"version", "agent", "channel", "watch", "alerts", "launch", "successor"}


class LeaseRules(NamedTuple):
    quiet_after: int = 30 * MINUTE
    stale_after: int = 4 * HOUR
    sync_delay: int = 30 * SECOND
    signs_of_life: tuple[str, ...] = ("order", "review", "interrupt", "offer", "message")


class Basics(NamedTuple):
    agent: str | None
    channel: str | None
    rules: LeaseRules


def read_config(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MAX_CONFIG_BYTES:
            raise MarvinError(f"{file} is larger than {MAX_CONFIG_BYTES:,} bytes. Is it the right file?")
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except UnicodeError:
        raise MarvinError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = """Name each table once, and quote text and durations: "30m", or 'C:\\folder' with backslashes."""
        raise MarvinError(f"{file} is not valid TOML: {error}.\n{hint}") from None
    # Checked for every command: a misspelt `channel` would send the memory to a folder that nobody watches.
    if strays := sorted(document.keys() - TOP_KEYS):
        hint = "A key of a table needs the table's line, such as [watch], above it."
        raise MarvinError(f"{file}: {unknown_key(strays[0], TOP_KEYS)}\n{hint}")
    return document


def read_basics(file: Path) -> Basics:
    document = read_config(file)
    overrides = {name.upper(): value for name, value in os.environ.items() if value}

    def get(key: str, read: Callable[[Any], Any], default: Any = None) -> Any:
        variable = ENV_PREFIX + key.replace(".", "__").upper()
        table, _, name = key.rpartition(".")
        values = document.get(table, {}) if table else document
        if not isinstance(values, dict):
            raise MarvinError(f"{file}: {table}: must be a table, written [{table}].")
        if variable not in overrides and name not in values:
            return default
        try:
            return read(overrides.get(variable, values.get(name)))
        except ValueError as error:
            source = variable if variable in overrides else file
            raise MarvinError(f"{source}: {key}: {error}.") from None

    rules = LeaseRules(
        *(
            get(f"watch.{name}", signs_of_life if name == "signs_of_life" else parse_duration, default)
            for name, default in LeaseRules._field_defaults.items()
        )
    )
    return Basics(get("agent", agent_name), get("channel", _path), rules)


def agent_name(value: Any) -> str:
    if not isinstance(value, str) or not is_safe(canonical(value)):
        raise ValueError(f"a name is {NAME_RULE}")
    return canonical(value)


def signs_of_life(value: Any) -> tuple[str, ...]:
    known = LeaseRules().signs_of_life
    signs = json.loads(value) if isinstance(value, str) and value.startswith("[") else value
    if not isinstance(signs, list | tuple) or not all(str(sign).lower() in known for sign in signs):
        raise ValueError(f"must be a list of any of {', '.join(known)}")
    return tuple(sign.lower() for sign in signs)


def unknown_key(key: str, known: Iterable[str], table: str = "") -> str:
    from difflib import get_close_matches

    known = sorted(known)
    close = get_close_matches(key.lower(), known, n=1)
    remedy = f"Did you mean `{close[0]}`?" if close else f"Known here: {', '.join(known)}."
    return f"unknown key `{table}{one_line(key, 40)}`. {remedy}"


def _path(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("must be a folder's path, in quotes")
    return value
