"""All that we store for a project: the table of it, where each thing lies, and how a document is loaded and saved.

`.marvin-watch/` holds only what is declared open. The rest lies in the project's *state folder*, below the user's.
Two documents tie them together. The link, in `.marvin-watch/`, names the state folder, so a process with another HOME
finds it. The owner, in the state folder, names the project's folder, which tells a move from a copy.
"""

import json
import os
import re
import stat
import sys
from binascii import crc32
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from marvin_watch.base.errors import MarvinError
from marvin_watch.project.packing import hide_from_hatchling
from marvin_watch.project.repository import is_tracked
from marvin_watch.system import native
from marvin_watch.system.files import entries, locked, make_folder, once_renamed, read_regular, write_atomic

HOME = ".marvin-watch"
STATE_VARIABLE = "MARVIN_WATCH_STATE"  # Names the user's state folder, in place of the system's usual one.
CONFIG_VARIABLE = "MARVIN_WATCH_CONFIG"  # Names the user's config folder, likewise.
MAIN = "main"  # What the main checkout is called among the worktrees.
FORMAT_VERSION = 1
_LARGEST_COPY, _DEEPEST_COPY = 4 * 2**20, 4

T = TypeVar("T")


class Stored:
    """One row of the table: a file, a folder or a lock. As an attribute of a `Home`, it is that thing's path.

    It is guarded, in the state folder, unless it is declared `open`. What is open lies in `.marvin-watch/`, where an
    agent's sandbox can write and a packaging tool can read, so it must be neither private nor taken on trust.

    `user` marks what all the user's projects share, and `term` what belongs to one worktree's term.
    What is `kept` has a copy in the state folder, and comes back after `git clean`.
    `was` is the place in `.marvin-watch/` that a guarded thing had up to release 0.2.0.
    """

    def __init__(
        self,
        name: str,
        *,
        user: bool = False,
        term: bool = False,
        open: bool = False,
        kept: bool = False,
        was: str = "",
    ) -> None:
        self.name, self.user, self.term, self.open, self.kept, self.was = name, user, term, open, kept, was
        TABLE.append(self)

    def __set_name__(self, _: type, attribute: str) -> None:
        self.attribute = attribute

    def __get__(self, where: "Home", _: type) -> Path:
        path = self.path_in(where)
        if self.open or where.owner:  # It cannot change any more.
            vars(where)[self.attribute] = path
        return path

    def path_in(self, where: "Home") -> Path:
        if self.open:
            return (where if self.term else where.main).folder / self.name
        if self.user:
            return where.user_state / self.name
        if self.was and where.is_old:
            return where.main.folder / self.was
        return where.worktrees.joinpath(where.worktree, self.name) if self.term else where.state / self.name


TABLE: list[Stored] = []


class Owner(NamedTuple):
    """The project's folder, as its state folder last saw it."""

    root: str
    device: int
    inode: int
    birth: int  # Tells it from a later folder with the same inode. Zero if the system does not say.
    clearing: bool = False  # The migration has yet to clear `.marvin-watch/` out.
    left_runs: tuple[str, ...] = ()  # Their files stay in `.marvin-watch/` while an older release's keeper uses them.
    set_up: bool = True  # By `init`. Until then a config in the project may have come with a clone.

    def is_same_folder(self, other: "Owner") -> bool:
        births_agree = self.birth == other.birth or not (self.birth and other.birth)
        return self.inode == other.inode and births_agree


class Found(NamedTuple):
    state: Path
    owner: Owner | None = None  # None until the state folder is made.
    is_old: bool = False
    fault: MarvinError | None = None


class Home:
    # Open: what the human edits, and what `brief` and `beat` write from inside a sandbox.
    link = Stored("state.json", open=True)
    gitignore = Stored(".gitignore", term=True, open=True)
    config = Stored("config.toml", open=True, kept=True)
    channel = Stored("channel", term=True, open=True)  # Unless the config names another.
    roster = Stored("channel/agents", open=True, kept=True)
    memory = Stored("channel/marvin", term=True, open=True, kept=True)
    write_lock = Stored("write.lock", term=True, open=True)
    watcher_lock = Stored("watcher.lock", open=True)
    inbox = Stored("inbox", term=True, open=True)  # The watcher wakes on any change in a folder of this name.
    term = Stored("inbox/term.json", term=True, open=True, kept=True)
    caller = Stored("caller.json", term=True, open=True, kept=True)
    appended = Stored("appended.json", term=True, open=True, kept=True)
    checked = Stored("checked.json", term=True, open=True, kept=True)
    heard = Stored("heard.json", term=True, open=True, kept=True)
    unsaved = Stored("unsaved", term=True, open=True, kept=True)

    # Guarded, for all the user's projects.
    user_inbox = Stored("inbox", user=True)
    budget = Stored("inbox/budget.json", user=True)
    user_secrets = Stored("secrets.toml", user=True)
    budget_lock = Stored("budget.lock", user=True)

    # Guarded, for the whole project.
    owner_file = Stored("owner.json")
    secrets = Stored("secrets.toml")
    last_good_config = Stored("config.last-good.toml", was="config.last-good.toml")
    last_good_secrets = Stored("secrets.last-good.toml")
    last_good_user_config = Stored("user-config.last-good.toml")
    last_good_user_secrets = Stored("user-secrets.last-good.toml")
    resolved_config = Stored("config.resolved.json")
    keys = Stored("keys", was="keys")
    project_inbox = Stored("inbox")
    pins = Stored("inbox/pins.json", was="inbox/pins.json")
    new_worktree = Stored("inbox/new-worktree")  # Touched to make the watcher look.
    worktrees = Stored("worktrees")
    sessions = Stored("sessions")  # Where each began.
    wakes = Stored("inbox/wakes.json", was="inbox/wakes.json")  # Only 0.2.0 wrote it.
    watcher_log = Stored("logs/watcher.log", was="logs/watcher.log")
    service_log = Stored("service.log")  # Where the service manager keeps none.
    apprise = Stored("apprise", was="apprise")
    passes = Stored("passes", was="passes")
    watcher_variables = Stored("watcher-variables.json", was="watcher-variables.json")
    state_lock = Stored("watcher.lock")  # The watcher holds this too, since `git clean` can delete the open one.
    wanted_watcher = Stored("watcher-wanted.json")
    running_watcher = Stored("watcher.json")
    starting_watcher = Stored("watcher-starting")  # From a hook's start of one until it is up.
    watcher_pulse = Stored("watcher-pulse")
    start_lock = Stored("watcher-start.lock", was="watcher-start.lock")
    arbiter = Stored("inbox/arbiter.json", was="inbox/arbiter.json")  # With the keeper's permit.
    arbiter_lock = Stored("arbiter.lock", was="arbiter.lock")
    asking_lock = Stored("asking.lock", was="asking.lock")  # Held by a command that waits for the arbiter.
    scratch = Stored("scratch", was="human")  # For git's calls on the arbiter.

    # Guarded, for one worktree's term.
    copies = Stored("copies", term=True)
    term_inbox = Stored("inbox", term=True)
    control = Stored("inbox/control.json", term=True, was="inbox/control.json")
    runs = Stored("inbox/runs", term=True, was="inbox/runs")  # `successors/run_folder.py` names each run's files.
    logs = Stored("logs", term=True, was="logs")
    database = Stored("watcher.db", term=True, was="watcher.db")
    snapshots = Stored("snapshots.db", term=True)
    undo_lock = Stored("undo.lock", term=True)
    buttons = Stored("keys/buttons.json", term=True, was="keys/buttons.json")
    cache = Stored("cache.json", term=True, was="cache.json")
    terms = Stored("inbox/terms.json", term=True, was="human/terms.json")
    tasks = Stored("inbox/tasks.json", term=True)
    damaged_tasks = Stored("tasks.damaged.json", term=True)
    calls = Stored("calls", term=True)  # An empty file for each tool call that is open in the holder's session.
    activity = Stored("activity.json", term=True, was="activity.json")
    handover = Stored("handover.json", term=True, was="human/handover.json")
    notes = Stored("notes.json", term=True, was="human/notes.json")
    of_tasks = Stored("of-tasks", term=True)
    notes_lock = Stored("notes.lock", term=True, was="notes.lock")
    said = Stored("said.json", term=True, was="human/said.json")
    last_good = Stored("last-good", term=True, was="last-good")
    arrivals = Stored("arrivals.json", term=True, was="arrivals.json")

    def __init__(self, folder: Path, state: Path | None = None, worktree: str = MAIN) -> None:
        """`folder` is `.marvin-watch/`. The state folder is looked for, unless it is given."""
        self.folder, self.worktree = folder, worktree
        self._settled = Found(state) if state else None
        self.is_being_set_up = False

    @classmethod
    def of_state(cls, state: Path, worktree: str = MAIN) -> "Home":
        """Only what is guarded. That stays where it is when the project is moved or cleaned, so a keeper uses it."""
        return cls(Path(os.devnull), state, worktree)

    @classmethod
    def of_user(cls, user_state: Path) -> "Home":
        """Only what all the user's projects share."""
        return cls.of_state(user_state / "projects" / "none")

    @property
    def main(self) -> "Home":
        """That of the main checkout, which has what belongs to the whole project."""
        return self

    @property
    def root(self) -> Path:
        return self.folder.parent

    @property
    def state(self) -> Path:
        return self._found().state

    @property
    def user_state(self) -> Path:
        """The folder that holds the state of all the user's projects."""
        return self.state.parent.parent

    @property
    def owner(self) -> Owner | None:
        return self._found().owner

    @property
    def is_old(self) -> bool:
        """Its files are still where release 0.2.0 had them."""
        return self._found().is_old

    @property
    def fault(self) -> MarvinError | None:
        """Why the state folder that the link names cannot be used."""
        return self._found().fault

    @property
    def config_counts(self) -> bool:
        """Only where `init` was run."""
        return self.main.is_being_set_up or self.is_set_up

    @property
    def is_set_up(self) -> bool:
        return self.is_old or (self.owner is not None and self.owner.set_up)

    def exists(self) -> bool:
        return self.folder.is_dir()

    def former(self, path: Path) -> Path:
        """Where release 0.2.0 had a guarded thing of the table."""
        return next(self.folder / row.was for row in TABLE if row.was and row.path_in(self) == path)

    def create(self) -> None:
        """Make what is missing of both folders, and bring back what `git clean` took."""
        if self.owner and self.link.exists() and self.gitignore.exists():
            return
        if self.fault:
            raise self.fault
        if self.owner and not self.owner.is_same_folder(owner_at(self.root)):
            raise MarvinError(f"{self.root} was replaced by another folder.", "Run the command again.")
        make_folder(self.folder, 0o700, parents=False)
        make_folder(self.inbox)
        if not self.gitignore.exists():
            write_atomic(self.gitignore, b"*\n")
        if self.owner:
            self._restore()
            self.write_link()
        elif not self.is_old:
            with suppress(OSError):  # In a sandbox. With a key of Ferryman's, `brief` and `beat` can do without.
                self.begin_state()

    def mend(self) -> None:
        """Note a move, and undo a `git clean`."""
        if owner := self.owner:
            here = owner_at(self.root)._replace(clearing=owner.clearing, left_runs=owner.left_runs, set_up=owner.set_up)
            with suppress(OSError):  # In a sandbox. The next process outside does it.
                if here != owner:
                    self.record_owner(here)
            self.create()
            if self.linked_name() != self.state.name:
                self.write_link()

    def begin_state(self) -> None:
        """Make the state folder this project's, in place of any that the link names."""
        self.make_state_folder()
        self.record_owner(owner_at(self.root)._replace(set_up=False))

    def make_state_folder(self) -> None:
        if (named := os.environ.get(STATE_VARIABLE)) and not os.path.isdir(named):
            raise MarvinError(f"{named}, which {STATE_VARIABLE} names, is missing.\n", _mount_advice(Path(named)))
        for folder in (self.user_state, self.state):
            make_folder(folder, 0o700)
        for folder in (self.user_inbox, self.project_inbox, self.term_inbox):
            make_folder(folder)
        write_atomic(self.state / ".gitignore", b"*\n")  # Some people keep their home in git.

    def record_owner(self, owner: Owner) -> None:
        """The link comes before the index, so that no process finds a state folder that another cannot."""
        state, is_new = self.state, self.owner is None
        save(self.owner_file, owner._asdict())
        if is_new:
            self.write_link()
        self._settled = Found(state, owner)
        save(_index_entry(self.user_state, owner.root), {"name": state.name})

    def write_link(self) -> None:
        save(self.link, {"folder": str(self.state)})

    def linked_name(self) -> str | None:
        """The name of the state folder that the link names now."""
        with suppress(MarvinError, OSError):
            if linked := _read_link(self.link):
                return linked.name
        return None

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held for every read-then-write of the memory, the pins and the controls."""
        self.create()
        with locked(self.write_lock):
            try:
                yield
            finally:
                self.keep_copies()

    def keep_copies(self) -> None:
        """This fails in a sandbox, and is then left to the next hook, command or tick of the watcher."""
        hide_from_hatchling(self.root)  # Here, since a project can gain its pyproject.toml at any time.
        with suppress(OSError):
            for row in TABLE:
                if row.kept and (row.term or self is self.main) and self.owner and self._is_inside(row.name):
                    for name, status in _documents(str(self.folder), row.name):
                        _keep_copy(f"{self.folder}/{name}", status, f"{self.copies}/{name}")

    def copy_of(self, file: Path) -> Path:
        return self.copies / file.relative_to(self.folder)

    def is_being_cleaned(self) -> bool:
        """A file that we keep a copy of is gone, or the whole folder is."""
        return not self.gitignore.exists() or any(self._lost())

    def _lost(self) -> Iterator[tuple[str, os.stat_result]]:
        for name, status in _documents(str(self.copies), ""):
            if not os.path.lexists(self.folder / name) and self._is_inside(name):
                yield name, status

    def _restore(self) -> None:
        hide_from_hatchling(self.root)
        for name, status in self._lost():
            write_atomic(self.folder / name, (self.copies / name).read_bytes(), stat.S_IMODE(status.st_mode))
        if not os.path.lexists(self.config) and self.last_good_config.exists():  # It was a link, which is not kept.
            write_atomic(self.config, self.last_good_config.read_bytes(), 0o600)

    def _is_inside(self, name: str) -> bool:
        """A link that an agent has planted must not lead our reading or writing elsewhere."""
        above = os.path.dirname(name)
        return not above or (not os.path.islink(f"{self.folder}/{above}") and self._is_inside(above))

    def _found(self) -> Found:
        if self._settled:
            return self._settled
        found = _find_state(self)
        if found.owner:  # Until then another process may make it, or migrate into it.
            self._settled = found
        return found


# For a bare channel: nothing is ever found here, and nothing can be written.
NOWHERE = Home.of_state(Path(os.devnull))


def load(file: Path, build: Callable[[dict[str, Any]], T], remedy: str) -> T | None:
    """One of our own JSON files, or None if it is not there."""
    try:
        document = json.loads(once_renamed(lambda: file.read_text(encoding="utf-8-sig")))
        if document.pop("version") > FORMAT_VERSION:
            raise MarvinError(f"{file} was written by a newer marvin-watch.", "Upgrade this one.")
        return build(document)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise MarvinError(f"{file} is damaged.", remedy) from None


def recall(file: Path, build: Callable[[dict[str, Any]], T]) -> T | None:
    """As `load`, of a file that we can do without: None too if it is damaged."""
    try:
        return load(file, build, remedy="")
    except MarvinError:
        return None


def save(file: Path, document: dict[str, Any]) -> None:
    write_atomic(file, json.dumps({"version": FORMAT_VERSION, **document}).encode(), 0o600)


def user_state_for(root: Path) -> Path:
    """Under `sudo` it is that of the project's owner, who could not use root's."""
    if named := os.environ.get(STATE_VARIABLE):
        return Path(os.path.abspath(named))
    from platformdirs import user_state_path  # Slow to import, and a project with its link does without.

    folder = user_state_path("marvin-watch", appauthor=False)
    if not folder.is_absolute():  # There is no home, and the state must not land in the working folder.
        return Path(os.devnull)
    if (theirs := native.home_of_folders_owner(root)) and folder.is_relative_to(Path.home()):
        return theirs / folder.relative_to(Path.home())
    return folder


def user_config_file() -> Path:
    """Where platformdirs would put it, which a heartbeat cannot afford to import."""
    if named := os.environ.get(CONFIG_VARIABLE):
        return Path(os.path.abspath(named), "config.toml")
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA", "")
    else:
        usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.config"
        base = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser(usual)
    return Path(base if os.path.isabs(base) else os.devnull, "marvin-watch", "config.toml")


def known_roots(user_state: Path) -> list[Path]:
    """Of the projects that are still where their state folders last saw them."""
    roots = []
    for entry in entries(user_state / "projects"):
        with suppress(MarvinError, OSError):
            owner = _read_owner(Path(entry))
            if owner and os.path.isdir(owner.root) and Home(Path(owner.root, HOME)).state.name == entry.name:
                roots.append(Path(owner.root))
    return sorted(roots, key=lambda root: (root.name, root))


def owner_at(root: Path) -> Owner:
    status = root.stat()
    return Owner(str(root), status.st_dev, status.st_ino, native.birth_of_folder(root))


def state_by_path(root: Path, user_state: Path) -> Path | None:
    """For a project that has lost its link, as to `git clean`. A new folder at the same path has no state."""
    with suppress(MarvinError, OSError):
        if name := load(_index_entry(user_state, str(root)), lambda entry: str(entry["name"]), remedy=""):
            owner = _read_owner(state := user_state / "projects" / name)
            if owner and owner.root == str(root) and owner.is_same_folder(owner_at(root)):
                return state
    return None


def _find_state(home: Home) -> Found:
    fault = None
    try:
        if linked := _read_link(home.link):
            return _follow_link(home.root, linked)
    except MarvinError as error:
        fault = error
    if state := state_by_path(home.root, user_state_for(home.root)):
        return Found(state, _read_owner(state))
    state = _first_state(home.root)
    if (owner := _read_owner(state)) and not owner.clearing:  # We were killed before the link was written.
        return Found(state, owner)
    old = [row.was for row in TABLE if row.was and os.path.lexists(home.folder / row.was)]
    is_old = bool(old) and not all(is_tracked(home.folder / name) for name in old)  # Or a clone brought them.
    return Found(state, is_old=is_old and not fault, fault=fault)


def _follow_link(root: Path, linked: Path) -> Found:
    """Raises MarvinError if the state is missing, or another folder's."""
    # In a container, or after the user's home was renamed, the state folder has another path and the same name.
    state = linked if os.path.isdir(linked) else user_state_for(root) / "projects" / linked.name
    afresh = "To begin afresh here, with a new key, run `marvin-watch init`."
    if not os.path.isdir(state):
        advice = _mount_advice(state.parent.parent, linked.parent.parent)
        raise MarvinError(f"The state of {root} is missing: {linked} is not there.\n", f"{advice} {afresh}")
    real = Path(os.path.realpath(state))
    if real.is_relative_to(root) and not real.is_relative_to(os.path.realpath(user_state_for(root))):
        raise MarvinError(f"{root / HOME} brought a state folder of its own, which is never read.\n", afresh)
    if not (owner := _read_owner(state)):
        return Found(state, Owner("", 0, 0, 0))
    if owner.root == str(root) or _has_moved(owner, root, state):
        return Found(state, owner)
    adopt = "" if os.path.isdir(owner.root) else f" If this one has taken its place, delete {_owner_file(state)}."
    raise MarvinError(f"{root} is a copy of {owner.root}, and does not share its state.\n", afresh + adopt)


def _has_moved(owner: Owner, root: Path, state: Path) -> bool:
    with suppress(OSError):
        if os.path.samefile(owner.root, root):  # One folder with two paths.
            return True
        before = Path(owner.root)
        if owner.is_same_folder(owner_at(before)) or Home(before / HOME).linked_name() == state.name:
            return False
    # A rename keeps the inode. A move to another disk cannot, and leaves no project behind.
    here = owner_at(root)
    return here.is_same_folder(owner) or here.device != owner.device


def _first_state(root: Path) -> Path:
    """Every process finds the same name, so two that begin at once make one folder."""
    words = "-".join(re.findall(r"[a-z0-9]+", root.name.lower()[:40])) or "project"
    here = owner_at(root) if os.path.isdir(root) else Owner(str(root), 0, 0, 0)
    projects = user_state_for(root) / "projects"
    for attempt in count():
        state = projects / f"{words}-{crc32(ascii((here.root, here.inode, here.birth, attempt)).encode()):08x}"
        with suppress(MarvinError):
            owner = _read_owner(state)
            if owner is None or owner.root == here.root:
                break
    return state


def _read_link(link: Path) -> Path | None:
    def build(document: dict[str, Any]) -> Path:
        if "\0" in document["folder"] or not os.path.isabs(document["folder"]):
            raise ValueError
        return Path(document["folder"])

    return load(link, build, "Delete it, and the next command writes it again.")


def _read_owner(state: Path) -> Owner | None:
    def build(document: dict[str, Any]) -> Owner:
        return Owner(**document)._replace(root=str(document["root"]), left_runs=tuple(document["left_runs"]))

    return load(_owner_file(state), build, "Delete it, and the next command in the project writes it again.")


def _owner_file(state: Path) -> Path:
    return Home.of_state(state).owner_file


def _index_entry(user_state: Path, root: str) -> Path:
    return user_state / "paths" / f"{crc32(os.fsencode(root)):08x}.json"


def _mount_advice(inside: Path, outside: Path | str = "$HOME/.local/state/marvin-watch") -> str:
    return f'In a container, mount it: -v "{outside}:{inside}".'


def _documents(top: str, name: str) -> Iterator[tuple[str, os.stat_result]]:
    """The JSON and TOML files at or below `name`, by their paths from `top`. No link is followed."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = os.lstat(f"{top}/{name}")
        if stat.S_ISDIR(status.st_mode) and name.count("/") < _DEEPEST_COPY:
            for child in os.listdir(f"{top}/{name}"):
                yield from _documents(top, f"{name}/{child}" if name else child)
        elif stat.S_ISREG(status.st_mode) and name.endswith((".json", ".toml")):
            yield name, status


def _keep_copy(file: str, status: os.stat_result, copy: str) -> None:
    """Not synced to the disk, which would slow every heartbeat. A copy that is cut short is made again."""
    with suppress(FileNotFoundError):
        kept = os.stat(copy)
        if (kept.st_size, kept.st_mtime_ns) == (status.st_size, status.st_mtime_ns):
            return
    with suppress(FileNotFoundError, ValueError):
        write_atomic(Path(copy), read_regular(file, _LARGEST_COPY), status.st_mode & 0o666, durable=False)
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
