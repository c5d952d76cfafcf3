"""The config with the wishes in it. All else in the file stays as the user wrote it. Pure."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from marvin_watch import agents
from marvin_watch.base.access import Access
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.base.text import one_line
from marvin_watch.base.times import format_duration
from marvin_watch.base.usage import format_amount
from marvin_watch.init.wishes import Wishes
from marvin_watch.project.config_text import saved_like, text_of
from marvin_watch.project.settings import Check, Settings, Successor, header

MAY = {
    Access.ORCHESTRATE: "read, and give orders to other agents, but not edit",
    Access.WORK: "edit the project, run its commands and tests, and commit",
    Access.FULL: "do anything that you can, with no sandbox",
}


def edited(content: bytes, wishes: Wishes) -> tuple[bytes, list[str]]:
    """`content` is a valid config. Returns the new one, and each change in words."""
    text = text_of(content)
    before, wanted = tomllib.loads(text), tomllib.loads(text)
    if not (changes := list(_grant(wanted, wishes))):
        return content, []
    if wanted.get("successor") != before.get("successor"):
        changes.append(_caps_in_words(wanted))
    with suppress(TOMLKitError, ValueError):
        if text and not text.endswith("\n"):
            text += "\n"
        for table in wanted.keys() - before.keys():
            text = _in_its_place(text, table, wanted[table])
        document = tomlkit.parse(text)
        list(_grant(document, wishes))
        if tomllib.loads(text := document.as_string()) == wanted:
            return saved_like(content, text), changes
    raise MarvinError(
        "The config has a layout that `init` cannot edit safely, so nothing was changed.\n",
        "Write its tables as [alerts] and [[successor]], each in one piece, and try again.",
    )


def _grant(document: Any, wishes: Wishes) -> Iterator[str]:
    """Changes a plain dictionary and tomlkit's document alike, so that the one can check the other."""
    for url in wishes.notify:
        if url not in map(str.strip, document.get("alerts", {}).get("urls", ())):
            _append(document.setdefault("alerts", {}), "urls", url)
            yield f"Send alerts to your {one_line(url.partition('://')[0], 16)}:// address"
    if wishes.check and list(wishes.check) != document.get("check", {}).get("command"):
        document.setdefault("check", {})["command"] = list(wishes.check)
        yield f"Count work as finished only when `{Check(command=wishes.check)}` passes"
    for name in wishes.successors:
        if (table := _called(name, document)) is not None:
            yield from _give_rights(table, wishes)
        else:
            rights = wishes.answers.get(name, wishes)
            table = {"preset": name, "access": rights.access or Access.ORCHESTRATE.value}
            keys = list(_give_rights(table, rights))
            _append(document, "successor", table)
            yield f"Start {name} as a successor when the agent is gone. It may {MAY[Access(table['access'])]}"
            yield from keys
    if not wishes.successors and (wishes.access or wishes.pass_env):
        if not (presets := [table for table in document.get("successor", ()) if "preset" in table]):
            raise UsageError("--access and --pass-env are for a successor. Name one with --successor NAME.")
        for table in presets:
            yield from _give_rights(table, wishes)


def _caps_in_words(document: dict[str, Any]) -> str:
    settings = Settings(**document)
    limits = [f"{settings.launch.max_per_day} launches"]
    for cap in settings.caps:
        limits.append(format_amount(cap.measure, cap.amount) + ("" if cap.counts(by_key=False) else " on API keys"))
    runtimes = [format_duration(each.max_runtime) for each in settings.successor if each.max_runtime]
    each_run = f", and one run to {' or '.join(dict.fromkeys(runtimes))}" if runtimes else ""
    return f"Hold a day to {', '.join(limits)}{each_run}; the config sets these caps"


def _called(name: str, document: Any) -> Any:
    """The successor of that name, or else the first with that preset. None for a preset that is not there yet."""
    tables = [(table, _read(table)) for table in document.get("successor", ())]
    found = [table for table, each in tables if each.name == name]
    found += [table for table, each in tables if each.preset == name]
    if not found and not agents.find(name):
        known = ", ".join(dict.fromkeys([*agents.BUILT_IN, *(each.name for _, each in tables)]))
        raise UsageError(f"No agent CLI is called {one_line(name, 40)!r}. Choose from: {known}.")
    return found[0] if found else None


def _give_rights(table: Any, wishes: Wishes) -> Iterator[str]:
    successor = _read(table)
    if wishes.access and not successor.preset:
        raise UsageError(f"--access is for presets. {successor.name} has the rights that its own `command` gives it.")
    if wishes.access not in (None, successor.access):
        table["access"] = wishes.access
        yield f"Change {successor.name} from `{successor.access}`: it may now {MAY[Access(table['access'])]}"
    for name in dict.fromkeys(wishes.pass_env):
        if name not in map(str.upper, successor.pass_env):
            _append(table, "pass_env", name)
            yield f"Let {successor.name} use {name}"


def _read(table: Any) -> Successor:
    return Successor(**(table.unwrap() if hasattr(table, "unwrap") else table))


def _append(table: Any, key: str, value: object) -> None:
    if key in table:
        table[key].append(value)
    else:
        table[key] = [value]


def _in_its_place(text: str, table: str, value: Any) -> str:
    """A new table takes the place of its commented line, so that the keys explained below can be uncommented."""
    place, opened = f"\n# {header(table)}\n", {table: value[:1] if isinstance(value, list) else value}
    draft = text.replace(place, f"\n{tomlkit.dumps(opened)}", 1)
    with suppress(ValueError):
        if tomllib.loads(draft) == tomllib.loads(text) | opened:  # Or it would capture the keys that follow.
            return draft
    return text
