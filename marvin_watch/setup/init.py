"""All that `init` will change. Making the plan finds what would fail, and writes nothing."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from marvin_watch import agents
from marvin_watch.agents.interface import AgentCli
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.hooks import install
from marvin_watch.memory.task_store import has_fleet
from marvin_watch.project.config import Layer, content_of, refuse_blank
from marvin_watch.project.config_text import example, with_secrets_apart
from marvin_watch.project.home import Home, user_config_file, user_state_for
from marvin_watch.project.in_force import config_to_report
from marvin_watch.project.locate import PROJECT_VARIABLE, find_main_root, starting_folder
from marvin_watch.project.packing import needs_hgignore
from marvin_watch.project.presence import is_wanted
from marvin_watch.project.repository import main_checkout, top_of
from marvin_watch.project.settings import Settings, load_settings, settings_from
from marvin_watch.project.setup import Foundation, foundation_of, set_up
from marvin_watch.setup import installation
from marvin_watch.setup.service import service_for
from marvin_watch.setup.service_forms import FORMS, MANAGERS, NATIVE
from marvin_watch.setup.wishes import Wishes, edited, installed_clis, refuse_unknown
from marvin_watch.system.files import make_folder, rewrite, signals_deferred, write_atomic


class _Edit(NamedTuple):
    config: bytes
    secrets: bytes
    changes: list[str]


class Plan:
    def __init__(self, root: Path, agent: str | None, channel: Path | None, wishes: Wishes) -> None:
        self._given, self._foundation = (root, agent, channel), foundation_of(root, agent, channel)
        self.project = self._foundation.project
        self.wishes = wishes.checked()._replace(has_fleet=has_fleet(self.project))
        _check_urls(self.wishes.notify)
        self._config_changes = self._config(self._foundation).changes
        self._hooks = hooks_to_install(self.wishes.successors) if wishes.hooks else {}
        is_first = not self._foundation.was_set_up  # Later, a watcher that was stopped stays so.
        self._wants_watcher = wishes.watch or wishes.service or (is_first and user_config_file().exists())
        for file in self._hooks.values():
            _require_writable(file)
        if self._config_changes:
            _require_writable(self.project.home.config)
        if wishes.service:
            service_for(root, os.environ)  # For its refusals.
        if self._wants_watcher:
            load_settings(self.project.home)

    def changes(self) -> Iterator[str]:
        home = self.project.home
        if self._foundation.is_incomplete:
            yield f"Set up {home.folder}, with a config. Git ignores it"
            yield f"Keep a signing key for {self.project.agent}, and all else that is private, in {home.state}"
        if needs_hgignore(home.root):
            yield f"Add {home.root / '.hgignore'}, which keeps our folder out of hatchling's sdist. Git ignores it"
        if self._foundation.finds_a_config:
            yield f"Use {home.config}, which is there already. It can name commands to run, so read it first"
        yield from self._config_changes
        yield from (f"Add our hooks to {file}" for file in self._hooks.values())
        if self._wants_watcher and not is_wanted(home):
            yield "Let `run` and the hooks start the watcher whenever it is missing"
        if self.wishes.service:
            yield "Install the watcher as a service of your user, and start it"

    def carry_out(self) -> tuple[str, ...]:
        """Each file is read afresh, since the user may have edited it while the plan was on the screen."""
        with signals_deferred():
            project, made = set_up(*self._given)
            done = [f"{step}." for step in made]
            with project.home.lock():
                config, secrets, changes = self._config(foundation_of(*self._given))
                saved = _save_config(project.home.config, project.home.secrets, config, secrets) if changes else []
                done += [*_saved_in_words(saved, changes), *_install_hooks(self._hooks)]
                if self._wants_watcher and not is_wanted(project.home):
                    installation.want_watcher(project.home)
                    done.append("From now on `run` and the hooks start the watcher whenever it is missing.")
        if changes:
            config_to_report(project)  # Makes it the last good one, or waits for a running watcher to take it up.
        self.project = project
        return tuple(done)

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
        return _edit(before, content_of(home.secrets), wishes)


class UserPlan:
    """The same for `init --user`: the defaults of every project, and the hooks."""

    def __init__(self, wishes: Wishes) -> None:
        self.wishes, self.file = wishes.checked(), user_config_file()
        self._state = user_state_for(Path.home())
        self._secrets = Home.of_user(self._state).user_secrets
        _check_urls(self.wishes.notify)
        self._config_changes = self._config().changes
        self._hooks = hooks_to_install(self.wishes.successors) if wishes.hooks else {}
        for file in (self.file, self._secrets, *self._hooks.values()):
            _require_writable(file)

    def changes(self) -> Iterator[str]:
        if not self.file.exists():
            yield f"Keep the defaults for all your projects in {self.file}"
        yield from self._config_changes
        yield from (f"Add our hooks to {file}" for file in self._hooks.values())

    def carry_out(self) -> tuple[str, ...]:
        with signals_deferred():
            config, secrets, changes = self._config()
            inbox = Home.of_user(self._state).user_inbox
            for folder in (self._state, inbox, self.file.parent):
                make_folder(folder, 0o700)
            saved = _save_config(self.file, self._secrets, config, secrets)
            (inbox / "config-saved").touch()  # A watcher cannot listen to a file that is not there yet.
            return (*_saved_in_words(saved, changes), *_install_hooks(self._hooks))

    def _config(self) -> _Edit:
        user_settings()  # For its refusals.
        return _edit(content_of(self.file) or example().encode(), content_of(self._secrets), self.wishes)


def user_settings() -> Settings:
    files = (Home.of_user(user_state_for(Path.home())).user_secrets, user_config_file())
    return settings_from(tuple(Layer(file, content_of(file)) for file in files), {})


def _edit(before: bytes, secrets: bytes, wishes: Wishes) -> _Edit:
    config, secrets = with_secrets_apart(before, secrets)
    changes = [] if config == before else ["Move the secret addresses from the config to the state folder"]
    if wishes.change_config:
        secrets, alerts = edited(secrets, Wishes(notify=wishes.notify))
        config, others = edited(config, wishes._replace(notify=()))
        changes += alerts + others
    return _Edit(config, secrets, changes)


def _save_config(config_file: Path, secrets_file: Path, config: bytes, secrets: bytes) -> list[Path]:
    """The secrets first, so that none is ever in neither file. Returns those that changed."""
    saved = []
    if secrets != content_of(secrets_file):
        write_atomic(secrets_file, secrets, 0o600)
        saved.append(secrets_file)
    if config != content_of(config_file):
        rewrite(config_file, config)
        saved.append(config_file)
    return saved


def _saved_in_words(saved: list[Path], changes: list[str]) -> list[str]:
    if not saved:
        return []
    files = " and ".join(map(str, saved))
    return [f"Saved in {files}:", *(f"  {change}." for change in changes)] if changes else [f"Wrote {files}."]


def fault_in(url: str) -> str | None:
    """What is wrong with an alert URL. Sends nothing."""
    import anyio

    from marvin_watch.alerts import courier
    from marvin_watch.alerts.outbox import Destination
    from marvin_watch.policy.state import Audience

    if not url.isprintable():
        return "it has a control character, or is not UTF-8"
    return anyio.run(courier.check, Destination(url, "", Audience.USUAL))


def check_flags(wishes: Wishes, settings: Settings) -> None:
    """So that a slip is named before the questions."""
    _check_urls(wishes.notify)
    for name in wishes.successors:
        refuse_unknown(name, [each.name for each in settings.successor])


def hooked_clis(successors: tuple[str, ...]) -> list[AgentCli]:
    return list(dict.fromkeys([*installed_clis(), *filter(None, map(agents.find, successors))]))


def hooks_to_install(successors: tuple[str, ...]) -> dict[str, Path]:
    """In the user's own settings: a project's would show in git, and go with a stash."""
    files = {cli.name: install.user_file(cli.name) for cli in hooked_clis(successors) if cli.hooks}
    return {name: file for name, file in files.items() if install.would_change(name, file)}


def _install_hooks(files: dict[str, Path]) -> Iterator[str]:
    for name, file in files.items():
        if install.install(name, file):
            yield f"Added the hooks to {file}. {install.dialect(name).after_install}"


def _check_urls(urls: tuple[str, ...]) -> None:
    for number, url in enumerate(urls, 1):
        if why := fault_in(url):
            raise UsageError(f"Alert address #{number}: {why}. One looks like this: ntfys://ntfy.example.org/topic")


def _require_writable(file: Path) -> None:
    file = Path(os.path.realpath(file))
    folder = next(filter(os.path.lexists, file.parents))
    if not (folder.is_dir() and os.access(folder, os.W_OK)) or (file.exists() and not os.access(file, os.W_OK)):
        raise MarvinError(f"{file} cannot be written, so nothing was changed.", "Check its folder and permissions.")


def root_for(named: str | None) -> Path:
    """A folder that is named becomes a project. Otherwise one further up is meant, if there is one.

    In a linked worktree the main checkout is set up, which serves all of them.
    """
    start = starting_folder(named)
    root = start if named or os.environ.get(PROJECT_VARIABLE) else find_main_root(start) or start
    if find_main_root(root) == root or not (top := top_of(root)) or not (main := main_checkout(top)):
        return root
    there = main / root.relative_to(top)
    return there if there.is_dir() else root


def doubt_about(root: Path) -> str | None:
    """Why a folder that is no project yet may not be the one that the user meant."""
    if find_main_root(root) == root or (top := top_of(root)) == root:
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
