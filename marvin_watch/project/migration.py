"""From the layout of releases 0.1.0 and 0.2.0, which had everything in `.marvin-watch/`, to that of the table.

1. The old records of sessions become terms, and all that is guarded is copied to the state folder.
2. The link is written. This one step switches every process over: before it, they all use the old places.
3. The old files are deleted, and the secrets are taken out of the config.
4. A run that an old keeper still looks after stays where that keeper writes, and follows once it has ended.

Each step can be repeated, and the owner's record says which are left, so a kill between any two is harmless.
"""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.run_ids import is_run_id
from marvin_watch.ferryman import timestamps
from marvin_watch.project.config import content_of
from marvin_watch.project.config_text import with_secrets_apart
from marvin_watch.project.home import STATE_VARIABLE, TABLE, Home, Owner, load, owner_at, save
from marvin_watch.system.files import entries, is_locked, locked, make_folder, remove_file, rewrite, write_atomic

Document = dict[str, Any]

SESSIONS, SUCCESSORS, RUNNER = "inbox/sessions.json", "human/successors.json", "runner.json"
_AS_THEY_WERE = ("token", "earlier", "switching", "told", "caught_up")
_OF_A_PROMPT = ("since", "question", "asker", "call", "command")
_OF_A_LAUNCH = ("run", "successor", "edits", "ended", "how", "commits", "commit_count", "files", "file_count")

_NOT_WORTH_COPYING = ("passes", "scratch")
_OF_THE_DATABASE = ("watcher.db-journal", "watcher.new")


def gather_terms(where: Home) -> None:
    """The sessions and successors that those releases noted become terms.

    This does not wait for an older watcher to end, or the hooks would lose their session meanwhile.
    That watcher goes on noting its successors, so this is repeated. The sessions' file is deleted at once, as the
    watcher must not act on one that nobody keeps up.
    """
    before = _load(where.terms, "terms")
    terms = list(before)
    with suppress(LookupError, TypeError, ValueError, AttributeError):  # Damaged records were always written anew.
        if not any(term.get("hooked") for term in terms):
            terms += [_of_session(session) for session in _load(where.folder / SESSIONS, "runs")]
        for successor in _load(where.folder / SUCCESSORS, "runs"):
            terms = _with_successor(terms, successor)
    if terms != before:
        save(where.terms, {"terms": terms})
    remove_file(where.folder / SESSIONS)
    remove_file(where.folder / RUNNER)  # It only woke the watcher a moment sooner.


def _load(file: Path, key: str) -> list[Document]:
    with suppress(MarvinError):
        return load(file, lambda document: list(document[key]), remedy="") or []
    return []


def _of_session(session: Document) -> Document:
    space = session.get("space", "")
    started_by = "run" if session.get("token") else "human"
    agent = {
        "cli": session["vendor"],
        "session": session["session"],
        "transcript": session["transcript"],
        "process": {"pid": session["pid"], "space": space},
        "server": {"pid": session.get("server", 0), "space": space},
        "account": session.get("account", ""),
        "started_by": "watcher" if session["supervised"] else started_by,
    }
    return {
        "id": session["term"],
        "signer": session["agent"],
        "began": timestamps.parse(session["term"].rpartition("@")[2]),
        "agent": agent,
        "ending": session["stopped"],
        "hooked": True,
        "closed": session["ended"],
        "prompts": [dict(zip(_OF_A_PROMPT, prompt, strict=True)) for prompt in session.get("prompts", ())],
        **{name: session[name] for name in _AS_THEY_WERE if name in session},
    }


def _with_successor(terms: list[Document], successor: Document) -> list[Document]:
    """Its launch goes to the term that has it already, or else to that of its session, or else to a new one."""
    launch = {"at": successor["began"], **{name: successor[name] for name in _OF_A_LAUNCH}}
    own = [term for term in terms if term["token"] == successor["token"]]
    if not own:
        agent = {"folder": successor["folder"], "started_by": "watcher"}
        term = {"id": "", "signer": "", "began": successor["began"], "agent": agent, "token": successor["token"]}
        return [term | {"launch": launch}, *terms]
    old = next((term for term in own if term.get("launch")), own[-1])
    new = old | {"launch": launch, "agent": old["agent"] | {"folder": successor["folder"]}}
    return [new if term is old else term for term in terms]


def migrate(home: Home) -> None:
    """Do what can be done now. Nothing is converted under a watcher: only an older one runs on the old layout."""
    try:
        with locked(home.write_lock):
            if home.is_old and not is_locked(home.watcher_lock):
                _convert(home)
            current = Home(home.folder)  # Another process may have gone on while we waited for the lock.
            if current.owner and current.owner.clearing:
                _clear_out(current, current.owner)
    except OSError as error:
        remedy = f"Make it writable, or name another folder in {STATE_VARIABLE}."
        raise MarvinError(
            f"The project's state cannot be moved to {home.state}: {describe(error)}.\n", remedy
        ) from None


def fetch_left_runs(home: Home) -> None:
    """For the watcher once it is done with those runs, or for a command while no watcher runs."""
    owner = home.owner
    if not owner or not owner.left_runs or any(_is_kept(home, run) for run in owner.left_runs):
        return
    with locked(home.write_lock):
        for folder in (home.runs, home.logs):
            _copy(home.former(folder), folder, only=owner.left_runs)
        _clear_out(home, owner._replace(left_runs=()))


def _convert(home: Home) -> None:
    if os.environ.get("HOME") == "/tmp" and not os.environ.get(STATE_VARIABLE):  # As in the image of earlier releases.
        raise MarvinError(
            f"The project's keys would be moved to {home.state}, which does not last.\n",
            f'Mount the state folder: -v "$HOME/.local/state/marvin-watch:/state" -e {STATE_VARIABLE}=/state.',
        )
    gather_terms(home)
    new = Home(home.folder, home.state)
    # What an earlier try copied may be out of date. The rest, such as the tasks, was written here from the start.
    copied = [row.path_in(new) for row in TABLE if row.was]
    for path in (new.owner_file, new.secrets, new.last_good_secrets, _journal(new.database), *copied):
        _remove(path)
    new.make_state_folder()
    # Before the copying: a run that ends meanwhile is then fetched again.
    left = tuple(entry.name for entry in entries(home.runs) if is_run_id(entry.name) and _is_kept(new, entry.name))
    for row in TABLE:
        if row.was and row.name not in _NOT_WORTH_COPYING and not row.name.endswith(".lock"):
            _copy(home.folder / row.was, row.path_in(new))
    _copy(_journal(home.database), _journal(new.database))
    _set_secrets_apart(new)
    _drop_forged_trust(new)
    new.record_owner(owner_at(home.root)._replace(clearing=True, left_runs=left))


def _set_secrets_apart(new: Home) -> None:
    """A config that cannot be read keeps its secrets, and those of the last good one serve."""
    good, good_secrets = with_secrets_apart(content_of(new.last_good_config), b"")
    if good_secrets:
        write_atomic(new.last_good_config, good, 0o600)
        write_atomic(new.last_good_secrets, good_secrets, 0o600)
    config = content_of(new.config)
    secrets = with_secrets_apart(config, b"", if_unreadable=good_secrets)[1] if config else good_secrets
    if secrets:
        write_atomic(new.secrets, secrets, 0o600)


def _drop_forged_trust(new: Home) -> None:
    """A successor could write the pins, so release 0.2.0 kept a guarded list of the keys that the human trusted."""
    with suppress(MarvinError):  # Damaged pins are reported where they are read.
        sealed = load(new.folder / "human/speakers.json", lambda document: dict(document["keys"]), remedy="")
        pins = load(new.pins, lambda document: {name: dict(pin) for name, pin in document["pins"].items()}, remedy="")
        if sealed is not None and pins:
            for name, pin in pins.items():
                pin["trusted"] = pin.get("trusted") is True and sealed.get(name) == pin.get("key")
            save(new.pins, {"pins": pins})


def _clear_out(home: Home, owner: Owner) -> None:
    if owner.clearing:
        config, secrets = with_secrets_apart(before := content_of(home.config), content_of(home.secrets))
        if config != before:
            write_atomic(home.secrets, secrets, 0o600)
            rewrite(home.config, config)
        _remove_git_marker(home.folder / ".git")
        for draft in (*home.folder.glob(".syncthing.*.tmp"), *home.inbox.glob(".syncthing.*.tmp")):
            remove_file(draft)  # A writer that was killed left it.
    in_use = [home.former(path) for path in (home.runs, home.logs, home.arbiter)] if owner.left_runs else []
    for name in (*(row.was for row in TABLE if row.was), *_OF_THE_DATABASE):
        if home.folder / name not in in_use:
            _remove(home.folder / name)
    for folder in in_use:
        for entry in entries(folder):
            if not entry.name.startswith(owner.left_runs):
                _remove(Path(entry))
    home.keep_copies()
    home.record_owner(owner._replace(clearing=False))


def _is_kept(home: Home, run: str) -> bool:
    return is_locked(home.former(home.runs) / run / "lock")


def _journal(database: Path) -> Path:
    """SQLite needs it to undo the half-written change of a watcher that was killed."""
    return database.with_name(f"{database.name}-journal")


def _copy(old: Path, new: Path, only: tuple[str, ...] = ("",)) -> None:
    """With its dates, which say when a run began. `only` gives the starts of the names to take from a folder."""
    with suppress(FileNotFoundError):
        status = old.stat()
        if stat.S_ISDIR(status.st_mode):
            make_folder(new, 0o700)
            for entry in entries(old):
                if entry.name.startswith(only) and not (entry.is_symlink() and entry.is_dir()):
                    _copy(Path(entry), new / entry.name)
        elif stat.S_ISREG(status.st_mode):
            write_atomic(new, old.read_bytes(), 0o600)
            os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        remove_file(path)


def _remove_git_marker(marker: Path) -> None:
    """It made the folder pass for a repository, which `git clean` spares. A real repository is the user's."""
    if marker.is_symlink() or (marker.is_file() and marker.read_bytes().rstrip().endswith(b"marvin-watch")):
        marker.unlink()
