"""The whole of the config that is in force, for the watcher and for the commands that report on it."""

import time
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError, as_ours
from marvin_watch.project import home
from marvin_watch.project.config import (
    Layers,
    content_of,
    contents,
    is_edited,
    read_in_force,
    refuse_blank,
    remember,
    saved_layers,
)
from marvin_watch.project.home import NOWHERE, Home
from marvin_watch.project.locate import Project, begin_worktree, open_home, project_from
from marvin_watch.project.settings import Settings, load_settings, overrides, settings_from
from marvin_watch.system import native
from marvin_watch.system.files import is_locked

_SECONDS_TO_TAKE_UP = 8


class Config(NamedTuple):
    project: Project  # With `config_fault`, if the saved config is not what is in force.
    settings: Settings
    layers: Layers


def config_in_force(root: Path) -> Config:
    where = open_home(root)
    for each in {where, where.main}:
        each.keep_copies()
    config, fault = read_in_force(where, partial(_read, where))
    begin_worktree(config.project)
    return _with_fault(config, fault)


def read_edit(running: Project) -> Config:
    """The saved config, if a watcher that is running can take it up."""
    refuse_blank(running.home)
    config = _read(running.home, saved_layers(running.home))
    if (config.project.channel, config.project.agent) != (running.channel, running.agent):
        raise MarvinError(
            f"{running.home.config}: a new `channel` or `agent` needs a restart.\n",
            "Restart the watcher once the agent in charge can switch too, or undo the change.",
        )
    return config


def config_to_report(project: Project, *, keep: bool = True) -> Config:
    """Gives a running watcher a moment for a fresh edit. With none running, `keep` makes a good file the last good."""
    where = project.home
    if where is NOWHERE:
        return Config(project, load_settings(where), ())
    config = config_in_force(project.root)
    if not is_locked(where.watcher_lock):
        if keep:
            remember(where, config.layers)
    elif not config.project.config_fault and contents(saved_layers(where)) != contents(config.layers):
        try:
            read_edit(config.project)
            _wait_for_watcher(where)
        except (MarvinError, OSError) as error:
            return _with_fault(config, as_ours(error))
        return config_in_force(project.root)
    return config


def note_variables(where: Home) -> None:
    """A watcher's own variables override its config, and a check in another shell cannot see them."""
    with suppress(OSError):
        home.save(where.watcher_variables, {"digests": _digests()})


def other_variables(where: Home) -> str | None:
    """Says so, if the running watcher's settings differ from ours by its environment."""
    with suppress(MarvinError, OSError):
        theirs = home.load(where.watcher_variables, lambda saved: dict(saved["digests"]), remedy="")
        if theirs is not None and is_locked(where.watcher_lock):
            names = sorted({name for name, _ in theirs.items() ^ _digests().items()})
            if names:
                listed = ", ".join(names)
                return f"The running watcher does not have this shell's value of {listed}, so its settings differ."
    return None


def _digests() -> dict[str, str]:
    """The agent is left out, since every run is given its own."""
    variables = {name: value for name, value in overrides().items() if not name.endswith("_AGENT")}
    return {name: sha256(value.encode(errors="replace")).hexdigest() for name, value in variables.items()}


def _read(where: Home, layers: Layers) -> Config:
    for file, content in layers:
        if file == where.config and not where.config_counts:
            continue
        if native.is_being_written(file) or content != content_of(file):
            raise MarvinError(f"{file} is still being written.\n", "Close it in the program that has it open.")
    settings = settings_from(layers, overrides())
    return Config(project_from(where, layers), settings, layers)


def _with_fault(config: Config, fault: MarvinError | None) -> Config:
    return config._replace(project=config.project._replace(config_fault=fault))


def _wait_for_watcher(where: Home) -> None:
    saved_at = max((file.stat().st_ctime for file, _ in saved_layers(where) if file.exists()), default=0)
    give_up = min(saved_at, time.time()) + _SECONDS_TO_TAKE_UP
    while is_edited(where):
        if time.time() > give_up:
            remedy = "If that lasts, look at the watcher's log, and restart it."
            raise MarvinError(f"The running watcher has not taken up {where.config} yet.\n", remedy)
        time.sleep(0.05)
