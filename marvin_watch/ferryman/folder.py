"""Reading one record from a channel and judging whether it counts; writing one."""

import os
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from marvin_watch.base.errors import MarvinError
from marvin_watch.ferryman import codec
from marvin_watch.ferryman.names import CONFLICT_COPY, fold, is_safe, shown
from marvin_watch.ferryman.signatures import Keyring, Signature
from marvin_watch.system.files import entries, read_regular, write_atomic

MAX_RECORD_BYTES = 4 * 2**20

_OBJECTIONS = {
    Signature.INVALID: "its signature does not verify (changed after signing, or another key)",
    Signature.UNSIGNED: "it is not signed",
    Signature.UNKNOWN_SIGNER: "its signer has no key in agents/",
}


class Record(Protocol):
    def author(self) -> str: ...
    def path(self) -> str: ...


R = TypeVar("R", bound=Record)


class Problem(NamedTuple):
    path: str  # Within the channel, and safe to show.
    why: str

    @classmethod
    def at(cls, path: str, why: str) -> "Problem":
        return cls("/".join(shown(part, 96) for part in path.split("/")), why)

    def __str__(self) -> str:
        return f"{self.path}: {self.why}"


class Loaded(NamedTuple, Generic[R]):
    parsed: R | None  # Not to be believed unless `record` has it too.
    signature: Signature
    objection: str | None

    @property
    def record(self) -> R | None:
        return None if self.objection else self.parsed


def is_record_file(name: str) -> bool:
    return name.endswith(".json") and not name.startswith(".") and CONFLICT_COPY not in name


def children(directory: str | Path) -> list[os.DirEntry[str]]:
    """What one of a channel's folders holds, by name. A link is not followed: it could lead anywhere."""
    return [] if os.path.islink(directory) else sorted(entries(directory), key=lambda entry: entry.name)


def not_folders(*directories: Path) -> list[Problem]:
    """Those in whose place stands something else."""
    return [
        Problem.at(directory.name, "it is a link or a file, not a folder, so nothing in it is read")
        for directory in directories
        if os.path.islink(directory) or (os.path.lexists(directory) and not os.path.isdir(directory))
    ]


def require(channel: Path) -> None:
    if not channel.is_dir():
        remedy = "Mount or restore it, correct `channel` in the config, or start afresh with `marvin-watch init`."
        raise MarvinError(f"The shared folder {channel} is missing.", remedy)


def load(kind: type[R], file: str | Path, path: str, keyring: Keyring, *, delegable: bool = False) -> Loaded[R]:
    """Read `file`, which stands at `path` within the channel. Raises FileNotFoundError if it is gone."""
    try:
        record = read(kind, file)
    except ValueError as error:
        return Loaded(None, Signature.UNREADABLE, str(error))
    return judge(record, path, keyring, delegable=delegable)


def read(kind: type[R], file: str | Path) -> R:
    """A record, unjudged. Raises FileNotFoundError, or ValueError with the cause."""
    if not os.path.basename(file).isprintable():
        # Unopened: even reading a name that is not UTF-8 raises an event that ends the watcher's stream.
        raise ValueError("its name is not plain text")
    schema: Any = kind
    try:
        record: R = codec.decode(schema, read_regular(file, MAX_RECORD_BYTES))
    except FileNotFoundError:
        raise
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror})") from None
    return record


def judge(record: R, path: str, keyring: Keyring, *, delegable: bool = False) -> Loaded[R]:
    """A record counts only if it verifies, is signed by the agent it names, and sits at its own path."""
    signed: Any = record
    signature = Signature.UNSIGNED
    if hasattr(record, "signature"):
        signature = keyring.verify(signed)
        if signature is not Signature.VALID:
            return Loaded(record, signature, _OBJECTIONS[signature])
        by_delegate = delegable and keyring.trusts(signed.signed_by)
        if fold(signed.signed_by) != fold(record.author()) and not by_delegate:
            return Loaded(record, signature, f"it is signed by {shown(signed.signed_by)}, not by the agent it names")
    if fold(record.path()) != fold(path):
        return Loaded(record, signature, "it is not at its own path: it was moved or copied here")
    return Loaded(record, signature, None)


def write(channel: Path, record: Record) -> Path:
    parts = record.path().split("/")
    if not all(map(is_safe, parts[:-1])) or not is_safe(record.author()):
        raise MarvinError(f"Cannot write {Problem.at(record.path(), 'a name in it is not safe')}.")
    require(channel)
    for depth in range(1, len(parts)):
        if not_folders(directory := channel.joinpath(*parts[:depth])):
            raise MarvinError(f"{directory} is a link or a file.", "Replace it with a real folder.")
    fields: Any = record
    file, content = channel.joinpath(*parts), codec.encode(fields)
    if len(content) > MAX_RECORD_BYTES:
        raise MarvinError(f"{file} would be over the limit of {MAX_RECORD_BYTES:,} bytes.", "Shorten its text.")
    write_atomic(file, content)
    return file
