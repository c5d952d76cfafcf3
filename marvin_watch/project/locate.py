"""Finding the project, its channel and the name this machine signs with."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import one_line
from marvin_watch.ferryman import names
from marvin_watch.ferryman.folder import read
from marvin_watch.ferryman.roster import BRIDGE, read_bridge, read_roster
from marvin_watch.project.config import (
    ArbiterConfig,
    HandoffRules,
    Layers,
    LeaseRules,
    NotSetUp,
    basics_of,
    read_in_force,
)
from marvin_watch.project.home import HOME, NOWHERE, Home, known_roots, state_by_path, user_state_for
from marvin_watch.project.repository import linked_at, main_checkout, top_of
from marvin_watch.project.worktrees import Worktree, counterpart, worktrees_in_use
from marvin_watch.system import native
from marvin_watch.system.files import entries, is_locked, locked, real_path

PROJECT_VARIABLE = "MARVIN_WATCH_PROJECT"
_RUN_VARIABLE = "MARVIN_WATCH_TERM"


class Project(NamedTuple):
    """One lease: that of a worktree, or of the whole project if it is shared."""

    name: str
    root: Path
    home: Home
    channel: Path
    agent: str
    rules: LeaseRules
    ferryman_id: str | None = None
    config_fault: MarvinError | None = None  # Why the last good config stands in for config.toml.
    arbiter: ArbiterConfig | None = None
    handoff: HandoffRules = HandoffRules()

    @property
    def config_warning(self) -> str | None:
        fault = self.config_fault
        lead = "" if isinstance(fault, NotSetUp) else "The last good config stays in force."
        return f"{lead} {fault.cause} {fault.remedy}".strip() if fault else None

    @property
    def key_folders(self) -> list[Path]:
        return [*([ferryman_keys(self.root)] if self.ferryman_id else []), self.home.keys]

    @property
    def is_shared(self) -> bool:
        return bool(self.arbiter) or self.channel not in (self.home.channel, real_path(self.home.channel))

    @property
    def roster(self) -> Path:
        return self.channel / "agents" if self.home is self.home.main else self.home.roster


def starting_folder(named: str | None) -> Path:
    folder = real_path(named or os.environ.get(PROJECT_VARIABLE) or ".")
    if not folder.is_dir():
        raise MarvinError(f"{folder} is not a folder.", f"Check the path{'' if named else f' in {PROJECT_VARIABLE}'}.")
    return folder


def find_root(start: Path) -> Path | None:
    """The project's folder in the worktree that `start` is in."""
    if not (root := find_main_root(start)):
        return None
    for folder in (start, *start.parents):
        if folder == root:
            break
        if linked_at(folder) and (there := counterpart(root, folder)) and _main_root_of(there) == root:
            return there
    return root


def find_main_root(start: Path) -> Path | None:
    """The nearest project at or above `start`, or above its counterpart if it is in a linked worktree.

    One planted inside a channel is passed over. One whose `.marvin-watch/` is gone is known by its state folder.
    """
    root, passed = None, []
    for folder in _candidates(start):
        if _is_project(folder) and not _main_root_of(folder):
            root = folder
            break
        passed.append(folder)
    if not passed:
        return root
    user_state = Home(root / HOME).user_state if root else user_state_for(start)
    return next((folder for folder in passed if state_by_path(folder, user_state)), root)


def _candidates(start: Path) -> Iterator[Path]:
    for folder in (start, *start.parents):
        yield folder
        if os.path.isfile(folder / ".git") and (main := main_checkout(folder)) and not channel_around(folder):
            there = main / start.relative_to(folder)
            yield from (there, *there.parents)


def _main_root_of(root: Path) -> Path | None:
    """If `root` is a project's folder in a linked worktree, and has no set-up of its own."""
    own = Home(root / HOME)
    if any(map(os.path.exists, (own.link, own.folder / "keys", ferryman_keys(root)))):
        return None
    if not (top := top_of(root)) or not (main := main_checkout(top)):
        return None
    there = main / root.relative_to(top)
    return there if _is_project(there) or state_by_path(there, user_state_for(there)) else None


def home_at(root: Path) -> Home:
    """As it is, with nothing mended."""
    main = _main_root_of(root)
    return _worktree(Home(main / HOME), root) if main else Home(root / HOME)


def _worktree(main: Home, root: Path) -> Home:
    """Until the project is migrated, it has one lease."""
    top = top_of(root)
    linked = linked_at(top) if top else None
    return Worktree(main, root, linked) if linked and main.owner else main


def all_roots() -> list[Path]:
    return [each for root in known_roots(user_state_for(Path.home())) for each in with_worktrees(root)]


def with_worktrees(root: Path) -> list[Path]:
    """The root of each of the project's leases. One that cannot be opened has only its own."""
    with suppress(MarvinError, OSError):
        project = open_project(home_at(root).main.root)
        return [project.root, *(each.root for each in worktrees_in_use(project.home) if not project.is_shared)]
    return [root]


def _is_project(folder: Path) -> bool:
    return ((folder / HOME).is_dir() or (folder / BRIDGE).is_file()) and not channel_around(folder)


def channel_around(folder: Path) -> Path | None:
    return next(filter(_is_channel, (folder, *folder.parents)), None)


def refuse_inside_channel(folder: Path) -> None:
    if channel := channel_around(folder):
        raise MarvinError(
            f"{folder} lies inside the shared folder {channel}, where others could plant a config or read a key.\n",
            "Keep the project outside the shared folder, and name it with -C DIR.",
        )


def find_project(named: str | None = None) -> Project:
    return open_project(project_root(named))


def project_root(named: str | None) -> Path:
    start = starting_folder(named)
    if root := find_root(start):
        return root
    refuse_inside_channel(start)
    raise MarvinError(
        f"No project at or above {start}: found neither {HOME}/ nor {BRIDGE}.\n",
        "Run `marvin-watch init` in the project's folder, or name it with -C DIR.",
    )


def open_project(root: Path, channel: Path | None = None) -> Project:
    home = open_home(root)
    project, fault = read_in_force(home, lambda layers: project_from(home, layers, channel))
    begin_worktree(project)
    return project._replace(config_fault=fault)


def begin_worktree(project: Project) -> None:
    """Only the config says whether a worktree needs a folder of its own."""
    if project.home is not project.home.main:
        with suppress(OSError):
            project.home.mend()


def open_home(root: Path) -> Home:
    """Migrated and mended, as far as this process may write. Raises if the project's state cannot be found."""
    main = _main_root_of(root)
    return _worktree(_open_main(main), root) if main else _open_main(root)


def _open_main(root: Path) -> Home:
    home = Home(root / HOME)
    if home.fault:
        raise home.fault
    if _may_migrate(home):
        from marvin_watch.project.migration import fetch_left_runs, migrate

        with suppress(MarvinError, OSError):  # Commands work in the old layout too.
            migrate(home)
            fetch_left_runs(Home(home.folder))
        home = Home(root / HOME)
    if home.is_old:
        from marvin_watch.project.migration import gather_terms

        with suppress(MarvinError, OSError), locked(home.write_lock, patience=1):
            gather_terms(home)
    with suppress(OSError):
        home.mend()
    return home


def _may_migrate(home: Home) -> bool:
    """Not from inside a run, which may have a sandbox or another HOME. A running watcher does the rest itself."""
    owner = home.owner
    is_unfinished = home.is_old or (owner is not None and (owner.clearing or bool(owner.left_runs)))
    return is_unfinished and not os.environ.get(_RUN_VARIABLE) and not is_locked(home.watcher_lock)


def project_from(home: Home, layers: Layers, channel: Path | None = None) -> Project:
    project = _main_project(home.main, layers, channel)
    return in_worktree(project, home) if isinstance(home, Worktree) and not project.is_shared else project


def in_worktree(project: Project, home: Worktree) -> Project:
    name = f"{project.name}/{one_line(home.top.name, 60)}"
    return project._replace(name=name, root=home.root, home=home, channel=home.channel)


def _main_project(home: Home, layers: Layers, channel: Path | None) -> Project:
    root, basics = home.root, basics_of(home, layers)
    bridge = read_bridge(root / BRIDGE) if (root / BRIDGE).is_file() else None
    if channel is None:
        usual = bridge.channel if bridge else home.channel
        channel = real_path(root / os.path.expanduser(basics.channel or usual))
    for folder in (home.folder, home.state):
        if real_path(folder).is_relative_to(channel):
            raise MarvinError(
                f"{folder} lies inside the shared folder {channel}, where others could read its keys and change "
                "its commands.\n",
                "Keep the project and its state outside the shared folder.",
            )
    agent = basics.agent or _usual_agent(root if bridge else None)
    name = bridge.project if bridge else one_line(root.name, 60)
    arbiter = ArbiterConfig(basics.arbiter, basics.lease_name or name) if basics.arbiter else None
    return Project(
        name, root, home, channel, agent, basics.rules, bridge and bridge.project, None, arbiter, basics.handoff
    )


def bare_channel(named: str) -> Project:
    from marvin_watch.ferryman.fleet_records import Master  # Not for a heartbeat.

    channel = real_path(named)
    if not (channel / "agents").is_dir() and not (channel / "marvin").is_dir():
        raise MarvinError(
            f"{channel} is not a shared folder of agents: it holds neither agents/ nor marvin/.", "Check the path."
        )
    name = one_line(channel.name, 60)
    with suppress(OSError, ValueError):
        name = names.shown(read(Master, channel / "master.json").project_id)
    return Project(name, channel, NOWHERE, channel, _usual_agent(None), basics_of(NOWHERE, ()).rules)


def user_project() -> Project:
    """Stands in for a project where only the user's own config is meant, as for its test alert."""
    return Project("marvin-watch", Path.home(), NOWHERE, Path(os.devnull), _usual_agent(None), LeaseRules())


def ferryman_keys(root: Path) -> Path:
    return root / BRIDGE.parent / "keys"


def key_names(folder: Path) -> dict[str, Path]:
    """The signing keys in a folder. Ferryman keeps encryption keys beside them."""
    files = sorted(entry.name for entry in entries(folder))
    signing = [name for name in files if name.endswith(".key") and not name.endswith(".enc.key")]
    return {names.fold(name.removesuffix(".key")): folder / name for name in signing}


def _usual_agent(ferryman_root: Path | None) -> str:
    keys = list(key_names(ferryman_keys(ferryman_root))) if ferryman_root else []
    return keys[0] if len(keys) == 1 else names.from_host(native.host_name())


def _is_channel(folder: Path) -> bool:
    if (folder.parent.name, folder.name) in ((HOME, "channel"), (BRIDGE.parent.name, "ferryman")):
        return True
    # Other folders are called agents too, so it takes a key on the roster or a holding.
    with suppress(OSError):
        return any(member.public_key for member in read_roster(folder / "agents")[0].values()) or any(
            entry.name.startswith("holding.") and entry.name.endswith(".json") for entry in entries(folder / "marvin")
        )
    return False
