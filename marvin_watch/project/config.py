"""The config file as it stands, and the few keys that a heartbeat needs.

`settings.py` checks the whole of it, with a library that a heartbeat cannot afford to import.
"""

import json
import os
import tomllib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple, cast

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import one_line
from marvin_watch.base.times import HOUR, MINUTE, SECOND, parse_duration
from marvin_watch.channel.names import NAME_RULE, canonical, is_safe

ENV_PREFIX = "MARVIN_WATCH_"
MAX_CONFIG_BYTES = 2**20
_LINES_SEARCHED = 500
TOP_KEYS = {"version", "agent", "channel", "watch", "alerts", "launch", "lease", "handoff", "successor"}
_LEASE_KEYS = {"arbiter", "name"}
_TABLES = ("watch", "alerts", "launch", "lease", "handoff")


class LeaseRules(NamedTuple):
    quiet_after: int = 30 * MINUTE
    stale_after: int = 4 * HOUR
    sync_delay: int = 30 * SECOND
    signs_of_life: tuple[str, ...] = ("order", "review", "interrupt", "offer", "message")


class HandoffRules(NamedTuple):
    session: bool = True
    git: bool = True
    share: bool = False


class ArbiterConfig(NamedTuple):
    address: str  # A secret.
    name: str

    def __repr__(self) -> str:
        return f"ArbiterConfig(name={self.name!r})"


class Basics(NamedTuple):
    agent: str | None
    channel: str | None
    rules: LeaseRules
    arbiter: str | None = None
    lease_name: str | None = None


def read_config(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MAX_CONFIG_BYTES:
            raise MarvinError(f"{file} is larger than {MAX_CONFIG_BYTES:,} bytes.", "Is it the right file?")
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except UnicodeError:
        raise MarvinError(f"{file} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        hint = """Name each table once, and quote text and durations: "30m", or 'C:\\folder' with backslashes."""
        raise MarvinError(f"{file} is not valid TOML: {error}.\n", hint) from None
    # Checked for every command: a misspelt `channel` would send the memory to a folder that nobody watches.
    if strays := sorted(document.keys() - TOP_KEYS):
        hint = "A key of a table needs the table's line, such as [watch], above it."
        raise MarvinError(f"{file}: {unknown_key(strays[0], TOP_KEYS)}{see_line(file, strays[:1])}\n", hint)
    if document.get("version", 1) != 1:
        raise MarvinError(f"{file}: version: this marvin-watch reads version 1.", "Upgrade it, or remove the line.")
    return document


def see_line(file: Path, place: Sequence[str | int]) -> str:
    """A sentence that says where a key is set. tomllib keeps no positions, so: the fewest lines that hold the key."""
    with suppress(OSError, ValueError):
        lines = file.read_text(encoding="utf-8-sig").split("\n")[:_LINES_SEARCHED]
        starts = 1  # A value can run over several lines.
        for number in range(1, len(lines) + 1):
            with suppress(ValueError):
                document, began, starts = tomllib.loads("\n".join(lines[:number])), starts, number + 1
                with suppress(LookupError, TypeError):
                    reduce(lambda table, key: table[key], place, cast(Any, document))
                    return f" See line {began}."
    return ""


def overrides() -> dict[str, str]:
    """Our environment variables, by upper-case name."""
    found = {name.upper(): value for name, value in os.environ.items() if name.upper().startswith(ENV_PREFIX) and value}
    for name in found:
        table, nested, _ = name.removeprefix(ENV_PREFIX).lower().partition("__")
        if bool(nested) != (table in _TABLES):
            raise MarvinError(
                f"{one_line(name, 80)} names no key. Write {ENV_PREFIX}<TABLE>__<KEY>, for one of {', '.join(_TABLES)}."
            )
    return found


def without_our_variables() -> dict[str, str]:
    """The environment for a child that must take neither our settings nor our secrets from it."""
    return {name: value for name, value in os.environ.items() if not name.upper().startswith(ENV_PREFIX)}


def read_basics(file: Path) -> Basics:
    document, variables = read_config(file), overrides()
    watch, lease = _table(file, document, "watch"), _table(file, document, "lease")
    # A misspelt `arbiter` would let a term begin without it.
    if strays := sorted(lease.keys() - _LEASE_KEYS):
        place = ["lease", strays[0]]
        raise MarvinError(f"{file}: {unknown_key(strays[0], _LEASE_KEYS, 'lease.')}{see_line(file, place)}")

    def get(key: str, read: Callable[[Any], Any], written: Any, default: Any = None) -> Any:
        variable = ENV_PREFIX + key.replace(".", "__").upper()
        value = variables.get(variable, written)
        try:
            return default if value is None else read(value)
        except ValueError as error:
            source, line = (variable, "") if variable in variables else (file, see_line(file, key.split(".")))
            raise MarvinError(f"{source}: {key}: {error}.{line}") from None

    def rule(name: str, read: Callable[[Any], Any]) -> Any:
        return get(f"watch.{name}", read, watch.get(name), LeaseRules._field_defaults[name])

    rules = LeaseRules(
        rule("quiet_after", positive_duration),
        rule("stale_after", positive_duration),
        rule("sync_delay", parse_duration),
        rule("signs_of_life", signs_of_life),
    )
    agent = get("agent", agent_name, document.get("agent"))
    channel = get("channel", folder_path, document.get("channel"))
    arbiter = get("lease.arbiter", _text, lease.get("arbiter"))
    return Basics(agent, channel, rules, arbiter, get("lease.name", lease_name, lease.get("name")))


def _table(file: Path, document: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(table := document.get(name, {}), dict):
        raise MarvinError(f"{file}: {name}: must be a table, written [{name}].")
    return table


def read_handoff_rules(file: Path) -> HandoffRules:
    table, variables = _table(file, read_config(file), "handoff"), overrides()

    def rule(name: str, default: bool) -> bool:
        variable = f"{ENV_PREFIX}HANDOFF__{name.upper()}"
        try:
            return switch(variables.get(variable, table.get(name, default)))
        except ValueError as error:
            raise MarvinError(f"{variable if variable in variables else file}: handoff.{name}: {error}.") from None

    return HandoffRules(*(rule(name, default) for name, default in HandoffRules._field_defaults.items()))


def switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("must be true or false")
    return word in ("true", "yes", "on", "1")


def positive_duration(value: object) -> int:
    if (duration := parse_duration(value)) == 0:
        raise ValueError("must be longer than zero")
    return duration


def agent_name(value: Any) -> str:
    if not isinstance(value, str) or not is_safe(canonical(value)):
        raise ValueError(f"a name is {NAME_RULE}")
    return canonical(value)


def lease_name(value: Any) -> str:
    if len((name := _text(value)).encode(errors="replace")) > 64 or not name.isprintable():
        raise ValueError("must be one line of at most 64 bytes")
    return name


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be text, in quotes, and not blank")
    return value.strip()


def signs_of_life(value: Any) -> tuple[str, ...]:
    known = LeaseRules().signs_of_life
    signs = value
    with suppress(ValueError, TypeError):
        signs = json.loads(value)  # From a variable.
    if not isinstance(signs, list | tuple) or not all(str(sign).strip().lower() in known for sign in signs):
        raise ValueError(f"must be a list of any of {json.dumps(known)}")
    return tuple(sign.strip().lower() for sign in signs)


def unknown_key(key: str, known: Iterable[str], table: str = "") -> str:
    from difflib import get_close_matches

    known = sorted(known)
    close = get_close_matches(key.lower(), known, n=1)
    remedy = f"Did you mean `{close[0]}`?" if close else f"Known here: {', '.join(known)}."
    return f"unknown key `{table}{one_line(key, 40)}`. {remedy}"


def folder_path(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("must be a folder's path, in quotes")
    return value
