"""Which config is in force, and the few keys of it that a heartbeat needs.

The config is the project's `config.toml`, laid over the user's. Each lies over its own secrets. The last good copy
serves while they are broken, and while a running watcher has yet to take them up. So a heartbeat and the watcher never
go by different rules, and a slip in the editor stops neither.

Only `settings.py` reads TOML, with a library that a heartbeat cannot afford. Its answer is kept in a resolved copy.
"""

import os
from binascii import crc32
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from marvin_watch import __version__
from marvin_watch.base.errors import MarvinError, as_ours
from marvin_watch.base.shapes import as_document, rebuilt
from marvin_watch.base.times import HOUR, MINUTE, SECOND, parse_duration
from marvin_watch.ferryman.names import NAME_RULE, canonical, is_safe
from marvin_watch.project import home
from marvin_watch.project.home import NOWHERE, Home, user_config_file
from marvin_watch.system.files import is_locked, write_atomic

ENV_PREFIX = "MARVIN_WATCH_"
MAX_CONFIG_BYTES = 2**20
_AGENT, _ARBITER = f"{ENV_PREFIX}AGENT", f"{ENV_PREFIX}LEASE__ARBITER"
_OF_THE_BASICS = tuple(ENV_PREFIX + name for name in ("CHANNEL", "WATCH__", "LEASE__", "HANDOFF__"))
_RESOLVED_KEPT = 4  # The saved and the last good config, each with and without a shell's variables.

T = TypeVar("T")


class NotSetUp(MarvinError):
    pass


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
    agent: str | None = None
    channel: str | None = None
    rules: LeaseRules = LeaseRules()
    handoff: HandoffRules = HandoffRules()
    arbiter: str | None = None
    lease_name: str | None = None


class Layer(NamedTuple):
    file: Path
    content: bytes


Layers = tuple[Layer, ...]  # A key in a later one replaces the same key in an earlier one.
USERS_LAYERS = 2  # The first are the user's.


def saved_layers(where: Home) -> Layers:
    if where is NOWHERE:
        return ()
    below = (Layer(file, content_of(file)) for file in (where.user_secrets, user_config_file(), where.secrets))
    return (*below, Layer(where.config, content_of(where.config) if where.config_counts else b""))


def last_good_layers(where: Home) -> Layers:
    files = (where.last_good_user_secrets, where.last_good_user_config, where.last_good_secrets, where.last_good_config)
    return tuple(Layer(file, content_of(file)) for file in files)


def contents(layers: Layers) -> list[bytes]:
    return [layer.content for layer in layers]


def content_of(file: Path) -> bytes:
    """Empty if there is no such file."""
    try:
        with file.open("rb") as config:
            return config.read(MAX_CONFIG_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return b""


def text_of(content: bytes) -> str:
    """With no byte order mark, and one kind of line end."""
    return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")


def read_in_force(where: Home, read: Callable[[Layers], T]) -> tuple[T, MarvinError | None]:
    """What `read` makes of it, and what is wrong with the saved config if the last good one has to stand in."""
    fault = None
    if is_edited(where) and (where.last_good_config.exists() or where.last_good_user_config.exists()):
        try:
            refuse_blank(where)
            saved = read(saved_layers(where))
            if not is_locked(where.watcher_lock):
                return saved, None
        except (MarvinError, OSError) as error:
            fault = as_ours(error)
        with suppress(MarvinError, OSError):  # An error has to name the file that the user can mend.
            return read(last_good_layers(where)), fault
    if not where.config_counts and where.config.exists():
        cause = f"{where.config} is not used, because `init` was not run here and a clone may have brought it.\n"
        return read(saved_layers(where)), NotSetUp(cause, "Read it, and then run `marvin-watch init`.")
    return read(saved_layers(where)), None


def is_edited(where: Home) -> bool:
    try:
        return contents(saved_layers(where)) != contents(last_good_layers(where))
    except OSError:
        return True


def refuse_blank(where: Home) -> None:
    """An editor leaves it so for a moment, and a full disk for good. It would read as "no alerts, no successors"."""
    if not content_of(where.config) and content_of(where.last_good_config):
        remedy = f"Copy {where.last_good_config} over it or, for the defaults, write `version = 1` in it."
        raise MarvinError(f"{where.config} is missing or empty.\n", remedy)
    users = user_config_file()
    if users.exists() and not content_of(users) and content_of(where.last_good_user_config):
        raise MarvinError(f"{users} is empty.\n", f"Copy {where.last_good_user_config} over it, or delete it.")


def remember(where: Home, layers: Layers) -> None:
    """Make it the last good config. Only for what has passed every check."""
    if not where.owner:
        return
    with suppress(OSError):  # The older copy is still good.
        for copy, layer in zip(last_good_layers(where), layers, strict=True):
            if copy.content != layer.content:
                write_atomic(copy.file, layer.content, 0o600)


def basics_of(where: Home, layers: Layers) -> Basics:
    """Every run is given its own agent, and a variable's secret stays off the disk, so those two are put in last."""
    variables = our_variables()
    agent, arbiter = variables.get(_AGENT), variables.pop(_ARBITER, None)
    basics = _resolved(where, layers, {name: variables[name] for name in variables if name.startswith(_OF_THE_BASICS)})
    try:
        return basics._replace(agent=agent_name(agent) if agent else basics.agent, arbiter=arbiter or basics.arbiter)
    except ValueError as error:
        raise MarvinError(f"{_AGENT}: agent: {error}.") from None


def _resolved(where: Home, layers: Layers, variables: dict[str, str]) -> Basics:
    if not (variables or any(contents(layers))):
        return Basics()
    checksums = [(len(content), crc32(content)) for content in contents(layers)]
    key = ascii((__version__, checksums, sorted(variables.items())))
    known: dict[str, Basics] = {}
    with suppress(MarvinError, OSError):  # Without it we are only slower.
        known = home.load(where.resolved_config, _resolved_from, remedy="") or {}
    if key not in known:
        from marvin_watch.project.settings import settings_from

        known[key] = settings_from(layers, variables).basics
        if where.owner:
            with suppress(OSError):
                latest = list(known)[-_RESOLVED_KEPT:]
                home.save(where.resolved_config, {"basics": {each: as_document(known[each]) for each in latest}})
    return known[key]


def _resolved_from(document: dict[str, Any]) -> dict[str, Basics]:
    return {key: rebuilt(Basics, basics) for key, basics in document["basics"].items()}


def our_variables() -> dict[str, str]:
    """By upper-case name."""
    return {name.upper(): value for name, value in os.environ.items() if name.upper().startswith(ENV_PREFIX) and value}


def without_our_variables() -> dict[str, str]:
    """The environment for a child that must take neither our settings nor our secrets from it."""
    return {name: value for name, value in os.environ.items() if not name.upper().startswith(ENV_PREFIX)}


def positive_duration(value: object) -> int:
    if (duration := parse_duration(value)) == 0:
        raise ValueError("must be longer than zero")
    return duration


def agent_name(value: Any) -> str:
    if not isinstance(value, str) or not is_safe(canonical(value)):
        raise ValueError(f"a name is {NAME_RULE}")
    return canonical(value)
