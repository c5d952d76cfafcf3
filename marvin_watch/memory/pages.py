"""The memory as it can be believed: every page and holding under `marvin/`, backed by the last good copies."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from marvin_watch.base.times import DAY, MINUTE
from marvin_watch.ferryman import codec, folder
from marvin_watch.ferryman.folder import Loaded, Problem
from marvin_watch.ferryman.marvin_records import Brief, Holding
from marvin_watch.ferryman.names import fold, shown
from marvin_watch.ferryman.signatures import Keyring, Signature
from marvin_watch.memory import notes
from marvin_watch.project.locate import Project
from marvin_watch.system import native
from marvin_watch.system.files import write_atomic

# A "noted" copy is an agent's last holding that had a note and was no release.
_KINDS: dict[str, Any] = {"brief": Brief, "holding": Holding, "noted": Holding}

# A new term must be dated after the latest, so no record may sit at the end of the calendar.
_HORIZON = 100 * 365 * DAY
_CLOCKS_DIFFER_BY = MINUTE

Key = tuple[str, str]  # Agent and kind.


class Page(NamedTuple):
    agent: str
    verified: Brief | None
    trusted: bool
    signature: Signature = Signature.VALID
    objection: str | None = None
    claimed_date: int | None = None

    @property
    def brief(self) -> Brief | None:
        """The text, if it may be shown."""
        return self.verified if self.trusted else None

    @property
    def withheld(self) -> str | None:
        if self.objection:
            return f"marvin/brief.{shown(self.agent)}.json: {self.objection}"
        return None if self.trusted else f"{self.agent} is not trusted here yet (`marvin-watch trust {self.agent}`)"


class Memory(NamedTuple):
    pages: dict[str, Page]
    holdings: dict[str, Holding]
    landed: dict[Key, int]  # When each file reached this disk.
    untrusted: frozenset[str] = frozenset()  # Holders whose notes are withheld.
    problems: tuple[Problem, ...] = ()
    vanished: bool = False
    unkept: tuple[tuple[Key, Brief | Holding], ...] = ()  # Newer than their last good copy.

    def verified(self, agent: str) -> Brief | None:
        page = self.pages.get(agent)
        return page.verified if page else None


class _Found(NamedTuple):
    loaded: Loaded[Any]
    landed: int


def read_memory(project: Project, keyring: Keyring, now: int) -> Memory:
    folder.require(project.channel)
    # The copies first: they must never look newer than the channel only because they were read later.
    copies = _read_all(project.home.last_good, ("brief", "holding", "noted"), keyring, now)
    kept = {key: found for key, found in copies.items() if found.loaded.record}
    present = _read_all(project.channel / "marvin", ("brief", "holding"), keyring, now)

    pages: dict[str, Page] = {}
    holdings: dict[str, Holding] = {}
    landed, unkept = {}, []
    problems = folder.not_folders(project.channel / "marvin")
    for key in sorted(present.keys() | {key for key in kept if key[1] != "noted"}):
        agent, kind = key
        found, copy = present.get(key), kept.get(key)
        brief = pages[agent].verified if agent in pages else None
        objection = found.loaded.objection if found else "it is gone"
        if found and copy and not objection:
            noted = kept.get((agent, "noted"))
            objection = _against(found.loaded.record, copy, noted and noted.loaded.record, brief, now)
        # A holding that is missing or old costs nothing while we have the copy.
        if objection and (kind == "brief" or (found and found.loaded.objection)):
            fallback = "; the last good copy is used" if copy else ""
            problems.append(Problem.at(f"marvin/{kind}.{agent}.json", objection + fallback))

        chosen = copy if objection and copy else found
        assert chosen
        record, landed[key] = chosen.loaded.record, chosen.landed
        if record and (not copy or record != copy.loaded.record):
            unkept.append((key, record))
            if kind == "holding" and record.note and notes.released_at(record, brief, now) is None:
                unkept.append(((agent, "noted"), record))
        if kind == "brief":
            parsed, signature, why = chosen.loaded
            trusted = record is not None and keyring.trusts(agent)
            pages[agent] = Page(agent, record, trusted, signature, why, parsed and parsed.updated_at)
        elif record:
            holdings[agent] = record
    untrusted, vanished = frozenset(holdings) - keyring.trusted, bool(kept) and not present
    return Memory(pages, holdings, landed, untrusted, tuple(problems), vanished, tuple(unkept))


def keep_last_good(project: Project, memory: Memory) -> None:
    for (agent, kind), record in memory.unkept:
        write_atomic(project.home.last_good / f"{kind}.{agent}.json", codec.encode(record))


def _read_all(directory: Path, kinds: tuple[str, ...], keyring: Keyring, now: int) -> dict[Key, _Found]:
    found: dict[Key, _Found] = {}
    for entry in folder.children(directory):
        kind, _, agent = entry.name.removesuffix(".json").partition(".")
        if kind in kinds and agent and folder.is_record_file(entry.name):
            with suppress(FileNotFoundError):
                path = f"marvin/{'brief' if kind == 'brief' else 'holding'}.{agent}.json"
                loaded = folder.load(_KINDS[kind], entry.path, path, keyring)
                if loaded.record and _latest_date(loaded.record) > now + _HORIZON:
                    loaded = loaded._replace(objection="it is dated over a century ahead")
                key = (fold(agent), kind)
                # Of two spellings of one name, the lower-case one comes last and stands if it counts.
                if loaded.record or key not in found:
                    found[key] = _Found(loaded, native.landed_at(entry.stat(follow_symlinks=False)))
    return found


def _latest_date(record: Brief | Holding) -> int:
    return record.updated_at if isinstance(record, Brief) else max(record.taken_at, record.touched_at)


def _against(record: Any, kept: _Found, noted: Holding | None, brief: Brief | None, now: int) -> str | None:
    """Why a record that verifies must still give way to the last good copy."""
    copy: Any = kept.loaded.record
    if record.signed_text() == copy.signed_text():
        # Lines are signed without their section's name, so they can be moved and still verify.
        moved = isinstance(record, Brief) and record.sections() != copy.sections()
        return "its text was moved between sections under the same signature" if moved else None
    if isinstance(record, Brief):
        written, copy_written = record.updated_at, copy.updated_at
    else:
        # Put back half an hour later, a take with a note would pass for a release by `ferry`.
        was_no_release = noted is not None and noted.signed_text() == record.signed_text()
        written = (not was_no_release and notes.released_at(record, brief, now)) or record.touched_at
        copy_written = notes.released_at(copy, None, now) or notes.released_at(copy, brief, now) or copy.touched_at
    # A copy from a fast clock gives way to what its writer sends once that clock is put right, and to nothing else.
    put_right = min(kept.landed, now) - _CLOCKS_DIFFER_BY <= written <= now + _CLOCKS_DIFFER_BY < copy_written
    return "an older version was put back" if written < copy_written and not put_right else None
