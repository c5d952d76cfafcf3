"""Who else can read the keys and the config, or change them."""

import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from marvin_watch.doctor.finding import Finding, fault, ok, warning
from marvin_watch.doctor.stignore import is_ignored
from marvin_watch.project.config import content_of
from marvin_watch.project.config_text import holds_secrets
from marvin_watch.project.home import HOME, Home
from marvin_watch.project.locate import Project, ferryman_keys, key_names
from marvin_watch.system import native
from marvin_watch.system.files import read_regular, real_path

_NEW_SECRETS = "Others may have it already: start under a new name with `init --agent NAME`, and change the alert URLs."


def check_modes(root: Path) -> Iterator[Finding]:
    if not native.HAS_FILE_MODES:
        yield ok("This system has no file modes: the folder's access list decides.")
        return
    home = Home(root / HOME)
    found = [
        fault(f"Other users can read or change the key {key} (mode {_mode(key):o}).", _chmod("600", key))
        for key in _keys(root)
        if _mode(key) & 0o077
    ]
    # A private folder shields what is in it.
    for config in _configs(home):
        if not _mode(config.parent) & 0o011:
            continue
        if _mode(config) & 0o022:
            found.append(fault("Other users can change the config, and so run commands.", _chmod("600", config)))
        elif _mode(config) & 0o044:
            found.append(warning("Other users can read the config, alert URLs included.", _chmod("600", config)))
    for folder in filter(Path.is_dir, (home.folder, home.state)):
        if _mode(folder) & 0o022:
            found.append(fault(f"Other users can replace the files in {folder}.", _chmod("700", folder)))
        if taken := _taken_by_root(folder):
            remedy = f"sudo chown -R {folder.stat().st_uid} {shlex.quote(str(folder))}"
            found.append(fault(f"{taken} belongs to root, so the project's owner cannot use it.", remedy))
    found += _left_in_the_tree(home)
    yield from found or [ok("Only you can read the keys and the config.")]


def _left_in_the_tree(home: Home) -> Iterator[Finding]:
    """A packaging tool that does not read our .gitignore would ship it."""
    if home.is_old:
        remedy = "They move to your state folder once no older watcher runs: restart it."
        yield warning(f"The keys and the notes are still in {home.folder}, inside the project.", remedy)
    elif holds_secrets(content_of(home.config)):
        remedy = f"`marvin-watch init` moves it to {home.secrets}."
        yield warning(f"{home.config} holds a secret address, and lies inside the project.", remedy)


def _taken_by_root(folder: Path) -> Path | None:
    """A folder or a private file that root made in another user's project."""
    for path in folder.rglob("*") if folder.stat().st_uid else ():
        with suppress(FileNotFoundError):
            status = path.lstat()
            if status.st_uid == 0 and (stat.S_ISDIR(status.st_mode) or not status.st_mode & stat.S_IROTH):
                return path
    return None


def check_syncing(project: Project) -> Iterator[Finding]:
    secrets = [*_configs(project.home), *filter(Path.exists, _keys(project.root))]
    found = []
    for file in secrets:
        if real_path(file).is_relative_to(project.channel):
            found.append(fault(f"{file} lies in the shared folder.", f"Move it out. {_NEW_SECRETS}"))
        elif shared := _synced_folder(real_path(file)):
            remedy = f"Move the project out, or name the file's folder in {shared / '.stignore'}. {_NEW_SECRETS}"
            found.append(fault(f"{file} lies in the Syncthing folder {shared}.", remedy))
    found = found or list(_copies_in(project.channel, secrets))
    yield from found or [ok("No key or config is in the synced folder.")]


def _copies_in(channel: Path, secrets: list[Path]) -> Iterator[Finding]:
    contents = {content: file for file in secrets if (content := file.read_bytes().strip())}
    for folder, folders, files in os.walk(channel):
        if HOME in folders:
            yield warning(
                f"The shared folder holds {Path(folder, HOME)}. It is never read, but any keys in it are exposed.",
                "Delete it, and keep each project outside the shared folder.",
            )
        for name in files:
            with suppress(OSError, ValueError):
                if ".key" in name or ".toml" in name:
                    copy = Path(folder, name)
                    if original := contents.get(read_regular(copy, max(map(len, contents)) + 16).strip()):
                        yield fault(
                            f"The shared folder holds a copy of {original.name}: {copy}", f"Delete it. {_NEW_SECRETS}"
                        )


def _synced_folder(file: Path) -> Path | None:
    shared = (folder for folder in file.parents if (folder / ".stfolder").exists())
    return next((folder for folder in shared if not is_ignored(file.relative_to(folder), folder)), None)


def _configs(home: Home) -> list[Path]:
    return [
        file for file in (home.last_good_secrets, home.secrets, home.last_good_config, home.config) if file.exists()
    ]


def _keys(root: Path) -> list[Path]:
    return [key for folder in (ferryman_keys(root), Home(root / HOME).keys) for key in key_names(folder).values()]


def _mode(file: Path) -> int:
    return stat.S_IMODE(file.stat().st_mode)


def _chmod(mode: str, file: Path) -> str:
    return f"chmod {mode} {shlex.quote(str(file))}"
