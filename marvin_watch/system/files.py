"""Careful reading, durable writing, editing and locking."""

import errno
import os
import re
import signal
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from marvin_watch.base.errors import MarvinError
from marvin_watch.system import native

T = TypeVar("T")

_LONGEST_WRITE = 1  # Seconds. A lock that is busy for longer is looked into.
_LONGEST_READ, _LONGEST_RENAME = 5, 0.1  # Seconds for which Windows may refuse a file that another process uses.


class LockBusy(MarvinError):
    pass


def read_regular(path: str | Path, limit: int) -> bytes:
    """Read a file that anyone may have planted. Raises ValueError for what is not a small plain file."""
    try:
        descriptor = os.open(path, native.CAREFUL_READ)
    except PermissionError:
        if os.path.isdir(path):  # As Windows says it.
            raise ValueError("it is not a regular file") from None
        descriptor = once_renamed(lambda: os.open(path, native.CAREFUL_READ))
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise ValueError("it is a link, not a file") from None
        raise
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        if status.st_size > limit:
            raise ValueError(f"it is larger than the limit of {limit:,} bytes")
        content = b""  # No file object: making one costs more than reading a record.
        while (missing := status.st_size - len(content)) and (more := os.read(descriptor, missing)):
            content += more
        return content
    finally:
        os.close(descriptor)


def once_renamed(read: Callable[[], T]) -> T:
    """For a file that another process may be replacing just now."""
    return native.when_free(read, _LONGEST_RENAME)


def open_without_waiting(path: str | Path) -> BinaryIO:
    """Even if it is a FIFO that nobody writes to."""
    return open(os.path.realpath(path), "rb", opener=lambda name, _: os.open(name, native.CAREFUL_READ))


def read_tail(path: str | Path, size: int) -> str:
    """The end of a log or a transcript. Nothing if it cannot be read: neither has to exist."""
    with suppress(OSError, ValueError), open_without_waiting(path) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
        return file.read(size).decode(errors="replace")
    return ""


def real_path(path: str | Path) -> Path:
    """Absolute, with `~` and links resolved. Path's own methods raise on an unknown user or a loop of links."""
    try:
        return Path(os.path.realpath(os.path.expanduser(path)))
    except UnicodeError:
        raise MarvinError(f"The path {path} cannot be spelled in this locale. Set LC_ALL=C.UTF-8.") from None


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """What a folder holds; nothing if there is no such folder."""
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except (FileNotFoundError, NotADirectoryError):
        return []


def make_folder(path: Path, mode: int = 0o777, *, parents: bool = True) -> None:
    """Use this and `write_atomic` for all that we make in a project, so that it belongs to the project's owner."""
    if not path.is_dir():
        if parents and path.parent != path:
            make_folder(path.parent)
        path.mkdir(mode, exist_ok=True)
        native.give_to_folders_owner(path, path.parent)


def write_atomic(path: Path, content: bytes, mode: int = 0o666, *, durable: bool = True) -> None:
    """After a crash the file is either the old one or the new one. After a power cut too, if it is `durable`."""
    make_folder(path.parent)
    # Syncthing does not carry a temporary file with this name.
    temporary = path.with_name(f".syncthing.{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            native.give_to_folders_owner(file.fileno(), path.parent)
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        replace_file(temporary, path)
    except OSError as error:
        with suppress(OSError):
            temporary.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
    if durable:
        native.sync_folder(path.parent)


def replace_file(new: Path, old: Path) -> None:
    native.when_free(lambda: os.replace(new, old), _LONGEST_READ)


def remove_file(path: Path) -> None:
    native.when_free(lambda: path.unlink(missing_ok=True), _LONGEST_READ)


@contextmanager
def locked(path: Path, patience: float = 10) -> Iterator[int]:
    descriptor = _open_lock(path)
    try:
        if not _lock_within(descriptor, min(patience, _LONGEST_WRITE)):
            _outwait(descriptor, path, patience - _LONGEST_WRITE)
        yield descriptor
    finally:
        os.close(descriptor)


def _lock_within(descriptor: int, seconds: float) -> bool:
    give_up = time.monotonic() + seconds
    while not native.try_lock(descriptor):
        if time.monotonic() >= give_up:
            return False
        time.sleep(0.005)
    return True


def _outwait(descriptor: int, path: Path, seconds: float) -> None:
    """The holder may have been frozen in mid-write, as by Ctrl-Z. It is woken, and named if that does not help."""
    holder = ""
    if seconds > 0:
        from marvin_watch.system import process_tree

        process_tree.thaw_users_of(path)
        if _lock_within(descriptor, seconds):
            return
        holder = process_tree.name_users_of(path)
    raise LockBusy(f"{path} is held by {holder or 'another marvin-watch process'}.", "Wait for it, or end it.")


def _open_lock(path: Path) -> int:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:  # Only a file of our own making is given away: this one could be a link to any.
        # A sandbox may show it read-only, which is enough for a lock anywhere but on NFS.
        return os.open(path, os.O_RDWR | os.O_CREAT if os.access(path, os.W_OK) else os.O_RDONLY, 0o600)
    native.give_to_folders_owner(descriptor, path.parent)
    return descriptor


def is_locked(path: Path) -> bool:
    """Whether a living process holds the lock. Creates nothing."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not native.try_lock(descriptor, shared=True)
    finally:
        os.close(descriptor)


# Changing files that are the user's own.


def line_end_of(content: bytes) -> bytes:
    return found[0] if (found := re.search(rb"\r\n?|\n", content)) else b"\n"


def rewrite(file: Path, content: bytes) -> None:
    """It keeps its mode, and a link into someone's dotfiles stays a link."""
    target = file.resolve()
    if target.exists():
        mode = stat.S_IMODE(target.stat().st_mode)
        write_atomic(target, content, mode)
        target.chmod(mode)  # Whatever the umask.
    else:
        write_atomic(target, content)


@contextmanager
def signals_deferred() -> Iterator[list[int]]:
    """Ctrl-C and its like take effect once the block is over. Gives the list of those that have come."""
    caught: list[int] = []
    before = {}
    with suppress(ValueError):  # No signal interrupts a thread other than the main one.
        for number in native.signals_to_pass_on():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                before[number] = signal.signal(number, lambda number, _: caught.append(number))
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
