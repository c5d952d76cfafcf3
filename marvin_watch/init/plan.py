"""All that `init` will change. Making the plan finds what would fail, and writes nothing."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from marvin_watch import agents
from marvin_watch.agents.interface import AgentCli
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.hooks import install
from marvin_watch.init import instructions
from marvin_watch.init.config_edit import edited
from marvin_watch.init.wishes import Wishes, installed_clis
from marvin_watch.project.config import content_of, refuse_blank
from marvin_watch.project.config_text import with_secrets_apart
from marvin_watch.project.home import Home
from marvin_watch.project.in_force import config_to_report
from marvin_watch.project.locate import PROJECT_VARIABLE, Project, find_root, starting_folder
from marvin_watch.project.repository import top_of
from marvin_watch.project.settings import load_settings
from marvin_watch.project.setup import Foundation, foundation_of, set_up
from marvin_watch.service import installation
from marvin_watch.service.forms import FORMS, MANAGERS, NATIVE
from marvin_watch.service.spec import service_for
from marvin_watch.system.editing import rewrite, signals_deferred
from marvin_watch.system.files import write_atomic


class Outcome(NamedTuple):
    project: Project
    done: tuple[str, ...]


class _Edit(NamedTuple):
    config: bytes
    secrets: bytes
    changes: list[str]


class Plan:
    def __init__(self, root: Path, agent: str | None, channel: Path | None, wishes: Wishes) -> None:
        self._given, self.wishes = (root, agent, channel), wishes.checked()
        self._foundation = foundation_of(root, agent, channel)
        self.project = self._foundation.project
        for number, url in enumerate(self.wishes.notify, 1):
            if why := fault_in(url):
                raise UsageError(f"Alert address #{number}: {why}. One looks like this: ntfys://ntfy.example.org/topic")
        self._config_changes = self._config(self._foundation).changes
        clis = hooked_clis(self.wishes.successors) if wishes.hooks else []
        self._hooks = {cli.name: file for cli in clis if (file := _hooks_to_install(cli, root))}
        self._lines = _files_without_lines(clis, root) if wishes.hooks else []
        for file in (*self._hooks.values(), *self._lines):
            _require_writable(file)
        if self._config_changes:
            _require_writable(self.project.home.config)
        if wishes.service:
            service_for(root, os.environ)  # For its refusals.
            load_settings(self.project.home)

    def changes(self) -> Iterator[str]:
        home = self.project.home
        if self._foundation.is_incomplete:
            yield f"Set up {home.folder}, with a config. Git ignores it"
            yield f"Keep a signing key for {self.project.agent}, and all else that is private, in {home.state}"
        yield from self._config_changes
        yield from (f"Add our hooks to {file}" for file in self._hooks.values())
        yield from (f"Add the lines for the agent to {file}" for file in self._lines)
        if self.wishes.service:
            yield "Install the watcher as a service of your user, and start it"

    def carry_out(self) -> Outcome:
        """Each file is read afresh, since the user may have edited it while the plan was on the screen."""
        with signals_deferred():
            project, made = set_up(*self._given)
            done = [f"{step}." for step in made]
            with project.home.lock():
                config, secrets, changes = self._config(foundation_of(*self._given))
                saved = _save_config(project.home, config, secrets) if changes else []
                if saved:
                    done += [f"Saved in {' and '.join(map(str, saved))}:", *(f"  {change}." for change in changes)]
                for name, file in self._hooks.items():
                    if install.install(name, file):
                        done.append(f"Added the hooks to {file}. {install.dialect(name).after_install}")
                for file in self._lines:
                    if text := instructions.with_lines(file):
                        rewrite(file, text)
                        done.append(f"Added the lines for the agent to {file}.")
        if changes:
            config_to_report(project)  # Makes it the last good one, or waits for a running watcher to take it up.
        return Outcome(project, tuple(done))

    def install_service(self) -> Iterator[str]:
        """Apart from the rest: it waits on the service manager, and says what is left to do if that fails."""
        if self.wishes.service:
            service = service_for(self.project.root, os.environ)
            yield from installation.warnings_for(self.project, load_settings(self.project.home))
            yield from installation.install(MANAGERS[NATIVE](service.name), FORMS[NATIVE](service))

    def _config(self, foundation: Foundation) -> _Edit:
        home, wishes = foundation.project.home, self.wishes
        if wishes.change_config and home.config.exists():
            refuse_blank(home)
            load_settings(home)
        before = content_of(home.config) if home.config.exists() else foundation.first_config
        if home.is_old:  # The older watcher reads this one file. The migration moves the secrets later.
            config, changes = edited(before, wishes) if wishes.change_config else (before, [])
            return _Edit(config, b"", changes)
        config, secrets = with_secrets_apart(before, content_of(home.secrets))
        changes = [] if config == before else ["Move the secret addresses out of the project's folder"]
        if wishes.change_config:
            secrets, alerts = edited(secrets, Wishes(notify=wishes.notify))
            config, others = edited(config, wishes._replace(notify=()))
            changes += alerts + others
        return _Edit(config, secrets, changes)


def _save_config(home: Home, config: bytes, secrets: bytes) -> list[Path]:
    """The secrets first, so that none is ever in neither file. Returns those that changed."""
    saved = []
    if secrets != content_of(home.secrets):
        write_atomic(home.secrets, secrets, 0o600)
        saved.append(home.secrets)
    if config != content_of(home.config):
        rewrite(home.config, config)
        saved.append(home.config)
    return saved


def fault_in(url: str) -> str | None:
    """What is wrong with an alert URL. Sends nothing."""
    import anyio

    from marvin_watch.alerts import delivery
    from marvin_watch.alerts.destinations import Destination
    from marvin_watch.policy.state import Audience

    if not url.isprintable():
        return "it has a control character, or is not UTF-8"
    return anyio.run(delivery.check, Destination(url, "", Audience.USUAL))


def hooked_clis(successors: tuple[str, ...]) -> list[AgentCli]:
    return list(dict.fromkeys([*installed_clis(), *filter(None, map(agents.find, successors))]))


def lacks_hooks(clis: list[AgentCli], root: Path) -> bool:
    return any(_hooks_to_install(cli, root) for cli in clis) or bool(_files_without_lines(clis, root))


def _hooks_to_install(cli: AgentCli, root: Path) -> Path | None:
    """Not in the project if the user's own settings have them: they would fire twice."""
    if not cli.hooks:
        return None
    file = install.project_file(cli.name, root)
    elsewhere = install.installed(cli.name, root) not in (None, file)
    return file if not elsewhere and install.would_change(cli.name, file) else None


def _files_without_lines(clis: list[AgentCli], root: Path) -> list[Path]:
    files = dict.fromkeys(instructions.file_for(cli, root) for cli in clis or [AgentCli()])
    return [file for file in files if instructions.with_lines(file)]


def _require_writable(file: Path) -> None:
    file = Path(os.path.realpath(file))
    folder = next(filter(os.path.lexists, file.parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK)) or (file.exists() and not os.access(file, os.W_OK)):
        raise MarvinError(f"{file} cannot be written, so nothing was changed.", "Check its folder and permissions.")


def root_for(named: str | None) -> Path:
    """A folder that is named becomes a project. Otherwise one further up is meant, if there is one."""
    start = starting_folder(named)
    return start if named or os.environ.get(PROJECT_VARIABLE) else find_root(start) or start


def doubt_about(root: Path) -> str | None:
    """Why a folder that is no project yet may not be the one that the user meant."""
    if find_root(root) == root or (top := top_of(root)) == root:
        return None
    if top:
        return (
            f"{root} is only a part of the repository {top}. An agent that you start outside this folder "
            f"is not watched. To watch all of it, run `init` in {top} instead."
        )
    return (
        f"{root} is not in a git repository, so a successor is not told which files are half done, "
        "and you cannot see or undo what it changed. `git init` and a first commit mend that."
    )
