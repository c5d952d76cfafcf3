"""Giving an agent CLI our hooks: in its settings file, where all else is kept, or by flags for one run."""

import json
import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from marvin_watch import agents
from marvin_watch.agents.dialect import HookDialect
from marvin_watch.agents.interface import Invocation
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.base.text import one_line
from marvin_watch.hooks.gate import PROJECT, RUN, RUN_VARIABLE, USER
from marvin_watch.system import native
from marvin_watch.system.files import read_regular, remove_file, rewrite

MAX_SETTINGS_BYTES = 4 * 2**20

Json = dict[str, Any]

CLIS = {cli.name: cli.hooks for cli in agents.built_in() if cli.hooks}


def dialect(cli: str) -> HookDialect:
    if (found := agents.find(cli)) and found.hooks:
        return found.hooks
    raise UsageError(f"There are no hooks for {one_line(cli, 40)}. Choose one of {', '.join(CLIS)}.")


def project_file(cli: str, root: Path) -> Path:
    return root / f".{cli}" / dialect(cli).file


def user_file(cli: str) -> Path:
    name = dialect(cli).file
    return agents.named(cli).config_folder(os.environ) / name


def origin_of(cli: str, file: Path) -> str:
    return USER if file == user_file(cli) else PROJECT


def hook_command(cli: str | None = None, origin: str = "") -> str:
    """By its full path, because an agent's PATH need not be this shell's.

    A project's file goes to teammates. It names no path if it can do without, and is silent where we are missing.
    """
    script = native.find_program("marvin-watch", {"PATH": sysconfig.get_path("scripts")})
    words = [script] if script else [sys.executable, "-P", "-m", "marvin_watch"]
    if origin == PROJECT and native.find_program("marvin-watch", os.environ):
        words = ["marvin-watch"]
    program = native.shell_word(words[0])
    flags = [*(["--cli", cli] if cli else []), *(["--from", origin] if origin else [])]
    command = " ".join([program, *words[1:], "hook", *flags])
    return f"! command -v {program} >/dev/null || {command}" if origin == PROJECT and os.name == "posix" else command


def is_outranked(cli: str, origin: str, began_in: str) -> bool:
    """The user's hook acts before a project's. One that an earlier release installed cannot give way, so both do."""
    with suppress(MarvinError, OSError, ValueError):
        own = project_file(cli, Path(began_in).absolute())
        other = user_file(cli) if origin == PROJECT else own
        command = installed_command(other)
        if command and own != user_file(cli) and (origin == PROJECT or "--from" not in command):
            return _fires(cli, other, (), os.environ)
    return False


def switched_off_in(cli: str, root: Path, env: Mapping[str, str]) -> Path | None:
    """The settings file that switches all of this CLI's hooks off. The first that has the key decides."""
    found, key = agents.named(cli), dialect(cli).off_switch
    files = [*(root / name for name in reversed(found.project_settings)), found.config_folder(env) / dialect(cli).file]
    for file in files if key else ():
        with suppress(MarvinError, OSError):
            if key in (settings := _read(file)[0]):
                return file if settings[key] is True else None
    return None


def off_words(cli: str, file: Path) -> str:
    lost = "a successor would not be told your task, and a limit is noticed late"
    return f"`{dialect(cli).off_switch}` in {file} switches our hooks off, so {lost}."


def _fires(cli: str, file: Path, argv: Sequence[str], env: Mapping[str, str]) -> bool:
    command = installed_command(file)
    is_there = command is not None and native.find_program(command[0], env) is not None
    return is_there and dialect(cli).is_trusted(file, argv, agents.named(cli).config_folder(env))


def installed(cli: str, root: Path) -> Path | None:
    """The settings file that runs our hook in this project: the project's own, or else the user's."""
    return next((file for file in (project_file(cli, root), user_file(cli)) if installed_command(file)), None)


def installed_command(file: Path) -> list[str] | None:
    """The words of our command as this file has it. None too if the file cannot be read."""
    with suppress(MarvinError, OSError):
        groups = (group for groups in _read(file)[0].get("hooks", {}).values() for group in _listed(groups))
        return next((_words(handler["command"]) for group in groups for handler in _ours_in(group)), None)
    return None


def missing_events(cli: str, file: Path) -> list[str]:
    """Those for which this file does not call us, as after an upgrade."""
    hooks = _read(file)[0].get("hooks", {})
    return [event for event in dialect(cli).events if not any(map(_ours_in, _listed(hooks.get(event))))]


def entries(cli: str, origin: str = "") -> dict[str, Json]:
    """Our group of handlers for each event."""
    return {event: dialect(cli).entry(event, hook_command(cli, origin)) for event in dialect(cli).events}


def install(cli: str, file: Path) -> bool:
    """False if there was nothing to change."""
    return _rewrite(file, entries(cli, origin_of(cli, file)))


def uninstall(file: Path) -> bool:
    return _rewrite(file, {})


def would_change(cli: str, file: Path) -> bool:
    """Raises what `install` would."""
    before = _read(file)[0].get("hooks", {})
    return bool(_with_ours(file, before, entries(cli, origin_of(cli, file))) != before)


def _with_ours(file: Path, before: Json, wanted: dict[str, Json]) -> Json:
    hooks = dict(before)
    for event in {**before, **wanted}:
        groups = before.get(event, [])
        if event in wanted and not isinstance(groups, list):
            raise _unusable(file, f"hooks.{event} is not a list")
        ours = [group for group in _listed(groups) if _ours_in(group)]
        if ours != ([wanted[event]] if event in wanted else []):
            hooks[event] = _regrouped(groups, wanted.get(event))
            if not hooks[event]:
                del hooks[event]
    return hooks


def _rewrite(file: Path, wanted: dict[str, Json]) -> bool:
    settings, text = _read(file)
    before = settings.get("hooks", {})
    if (hooks := _with_ours(file, before, wanted)) == before:
        return False
    settings["hooks"] = hooks
    if not hooks:
        del settings["hooks"]
    if settings or file.is_symlink():
        _write(file, settings, like=text)
    else:
        remove_file(file)
        if file.parent.name.removeprefix(".") in CLIS:  # Not a folder that the user named in a variable.
            with suppress(OSError):
                file.parent.rmdir()
    return True


def _regrouped(groups: list[Any], wanted: Json | None) -> list[Any]:
    """Ours keeps its place, because a CLI may remember by position which hooks it trusts."""
    kept, place = [], None
    for group in groups:
        if not (ours := _ours_in(group)):
            kept.append(group)
        elif others := [handler for handler in group["hooks"] if handler not in ours]:
            kept.append(group | {"hooks": others})
        elif place is None:
            place = len(kept)
    if wanted:
        kept.insert(len(kept) if place is None else place, wanted)
    return kept


def _ours_in(group: object) -> list[Json]:
    handlers = _listed(group.get("hooks")) if isinstance(group, dict) else []
    return [handler for handler in handlers if isinstance(handler, dict) and _is_ours(handler.get("command"))]


def _is_ours(command: object) -> bool:
    with suppress(ValueError):
        words = _words(command) if isinstance(command, str) else []
        match words[:-2] if words[-2:-1] == ["--from"] else words:
            case [program, "hook"] | [program, "hook", "--cli", _]:
                return PureWindowsPath(program).name.lower() in ("marvin-watch", "marvin-watch.exe")
            case [_, "-P", "-m", "marvin_watch", "hook"] | [_, "-P", "-m", "marvin_watch", "hook", "--cli", _]:
                return True
    return False


def _words(command: str) -> list[str]:
    """Without the test for the program, which a project's file has."""
    match shlex.split(command):
        case ["!", "command", "-v", _, ">/dev/null", "||", *words] | [*words]:
            return words
    return []


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _read(file: Path) -> tuple[Json, str]:
    try:
        text = read_regular(os.path.realpath(file), MAX_SETTINGS_BYTES).decode("utf-8-sig")
        settings = json.loads(text if text.strip() else "{}", object_pairs_hook=_without_repeats)
    except FileNotFoundError:
        return {}, ""
    except UnicodeError:
        raise _unusable(file, "it is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        if error.doc.startswith(("//", "/*"), error.pos):
            raise _unusable(file, f"line {error.lineno} has a comment, which rewriting would lose") from None
        raise _unusable(file, f"it is not valid JSON ({error})") from None
    except (ValueError, RecursionError) as error:
        raise _unusable(file, str(error)) from None
    if not isinstance(settings, dict):
        raise _unusable(file, "it does not hold a JSON object")
    if not isinstance(settings.get("hooks", {}), dict):
        raise _unusable(file, "`hooks` is not a JSON object")
    return settings, text


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    unique: Json = {}
    for key, value in pairs:
        if key in unique:
            raise ValueError(f"the key `{one_line(key, 40)}` comes twice, and rewriting would lose one")
        unique[key] = value
    return unique


def _write(file: Path, settings: Json, like: str) -> None:
    indent = re.search(r"(?m)^[ \t]+", like)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    rewrite(file, text.replace("\n", "\r\n" if "\r\n" in like else "\n").encode(errors="backslashreplace"))


def _unusable(file: Path, why: str) -> MarvinError:
    return MarvinError(
        f"{file} was left as it is: {why}.\n",
        "Mend it and try again, or edit it by hand: `marvin-watch hooks install CLI --print` shows our entries.",
    )


def with_our_hooks(argv: Sequence[str], env: Mapping[str, str], cwd: Path, folder: Path) -> list[str]:
    """Our hooks for one run, where they are not installed. `folder` must last as long as the run."""
    name = agents.vendor_of(argv)
    cli = agents.named(name) if name else None
    if not cli or not cli.hooks:
        return list(argv)
    files = (project_file(cli.name, cwd), cli.config_folder(env) / cli.hooks.file)
    if any(_fires(cli.name, file, argv, env) for file in files):
        return list(argv)  # They would fire twice.
    return [argv[0], *cli.hooks.flags(entries(cli.name), argv, folder), *argv[1:]]


def with_lasting_hooks(argv: Sequence[str], env: Mapping[str, str], cwd: Path, folder: Path) -> Invocation:
    """For `run`. Hooks in the working tree go with a stash or a checkout, so it brings its own, and those give way."""
    env = {name: value for name, value in env.items() if name != RUN_VARIABLE}
    name = agents.vendor_of(argv)
    cli = agents.named(name) if name else None
    if cli and cli.hooks and _fires(cli.name, project_file(cli.name, cwd), argv, env):
        flags = cli.hooks.flags(entries(cli.name, RUN), argv, folder)
        if flags:
            return Invocation([argv[0], *flags, *argv[1:]], env | {RUN_VARIABLE: cli.name})
    return Invocation(with_our_hooks(argv, env, cwd, folder), env)
