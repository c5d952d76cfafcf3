"""Whether the shared folder, the clocks and the arbiter work."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import psutil
import watchfiles

from marvin_watch.arbiter.store import PREFIX, SECONDS, Exchange, InUse, Store, Stored, id_of, id_store, read_or_make
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.times import DAY, MINUTE, format_duration
from marvin_watch.memory.lease import claims
from marvin_watch.memory.own_records import read_records
from marvin_watch.memory.survey import Survey
from marvin_watch.policy.arbiter import SHARE_IT, not_shared
from marvin_watch.policy.plan import FORGET_PEER_AFTER
from marvin_watch.project.config import LeaseRules
from marvin_watch.project.settings import Watch
from marvin_watch.setup.doctor.finding import Finding, Level, fault, ok, warning
from marvin_watch.state import records

SECONDS_TO_ARRIVE = 3.0
# These report our own writes, and so pass the probe, but not those of another machine.
_REMOTE = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "9p", "drvfs", "virtiofs", "fuse.sshfs", "fuse.rclone"}
_POLL = 'Set poll_every = "30s" under [watch], or keep the shared folder on a local disk.'

_PREFIXES = re.compile(r"(?:!|\(\?i\)|\(\?d\))*")
_WILDCARDS = {"**": ".*", "*": "[^/]*", "?": "[^/]"}

_TOLERANCE = MINUTE
_REMEDY = "Turn on network time on both machines (`timedatectl set-ntp true`, or in the system's settings)."

_TRIES = 3  # Another machine's `doctor` may be swapping too.
_ANOTHER = "Use a plain git server, with no mirror or cache before it, or etcd."
_ALIKE = "Give every machine the same [lease] arbiter and name, and a marvin-watch that knows them."


# Whether a change in the channel wakes the watcher.


def check_file_events(channel: Path, watch: Watch) -> Iterator[Finding]:
    if not os.access(channel, os.W_OK):
        yield fault(f"{channel} cannot be written to, so no agent can take charge.", "Mend its owner or its mount.")
    elif watch.poll_every:
        yield ok(f"They are not needed: the shared folder is also read every {format_duration(watch.poll_every)}.")
    elif why := _probe(channel):
        yield fault(f"{why}, so a death may be seen minutes late.", f"{_POLL} On Linux, check fs.inotify's limits.")
    elif (kind := _file_system(channel)) in _REMOTE:
        yield warning(f"The shared folder is on {kind}, which does not announce other machines' writes.", _POLL)
    else:
        yield ok("The system announces changes in the shared folder at once.")


def _probe(channel: Path) -> str | None:
    # Syncthing does not carry a file with this name, and a watcher passes over it.
    probe = channel / f".syncthing.doctor-{os.urandom(8).hex()}.tmp"
    events = watchfiles.watch(
        channel, watch_filter=None, recursive=False, force_polling=False, rust_timeout=50, yield_on_timeout=True
    )
    try:
        with closing(events):
            next(events)  # Now the watch is in place.
            probe.touch()
            give_up = time.monotonic() + SECONDS_TO_ARRIVE
            while not any(Path(path).name == probe.name for _, path in next(events)):
                if time.monotonic() > give_up:
                    return "The system announced no change in the shared folder"
    except (OSError, RuntimeError) as error:
        return f"File events could not be tried ({describe(error)})"
    finally:
        probe.unlink(missing_ok=True)
    return None


def _file_system(folder: Path) -> str | None:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    return max(mounts, key=lambda mount: len(mount.mountpoint)).fstype if mounts else None


# Syncthing's ignore patterns: https://docs.syncthing.net/users/ignoring.html


def is_ignored(file: Path, shared: Path) -> bool:
    """`file` is relative to the shared folder. The first pattern that matches decides."""
    listing = shared / ".stignore"
    try:
        rules = list(_rules(listing, set())) if listing.exists() else []
    except (OSError, re.error) as error:
        why = describe(error) if isinstance(error, OSError) else f"a pattern is malformed ({error.msg})"
        raise MarvinError(f"{listing} cannot be used, so what is shared is unknown: {why}.", "Correct it.") from None
    return next((ignores for pattern, ignores in rules if pattern.fullmatch(file.as_posix())), False)


def _rules(listing: Path, seen: set[Path]) -> Iterator[tuple[re.Pattern[str], bool]]:
    if listing.resolve() in seen:
        raise re.error(f"{listing.name} is included twice")
    seen.add(listing.resolve())
    escape = "|" if sys.platform == "win32" else "\\"
    for line in map(str.strip, listing.read_text(encoding="utf-8", errors="replace").split("\n")):
        if chosen := re.fullmatch(r"#escape\s*=\s*(\S)", line):
            escape = chosen[1]
        elif line.startswith("#include"):
            yield from _rules(listing.parent / line.partition(" ")[2].strip().lstrip("/"), seen)
        elif line and not line.startswith("//"):
            yield _rule(line.replace("\\", "/") if sys.platform == "win32" else line, escape)


def _rule(line: str, escape: str) -> tuple[re.Pattern[str], bool]:
    glob = _PREFIXES.sub("", line, count=1)
    prefixes = line.removesuffix(glob)
    at_any_depth = "" if glob.startswith("/") else "(?:.*/)?"
    # A pattern covers what is in the folders that it matches. With a final slash it covers only that.
    contents = ".*" if glob.endswith("/") else "(?:/.*)?"
    bare = glob[1:] if glob.startswith("/") else glob.removeprefix("**/")
    any_case = "(?i)" in prefixes or sys.platform in ("darwin", "win32")
    flags = re.DOTALL | (re.IGNORECASE if any_case else re.NOFLAG)
    return re.compile(at_any_depth + _translate(bare, escape) + contents, flags), "!" not in prefixes


def _translate(glob: str, escape: str) -> str:
    parts, depth = [], 0
    for token in re.findall(rf"{re.escape(escape)}.|\*\*|\[[^\]]+\]|.", glob):
        if token in _WILDCARDS:
            parts.append(_WILDCARDS[token])
        elif token == "[":
            raise re.error("a bracket is not closed")
        elif token.startswith("["):
            members = re.escape(token[1:-1].removeprefix("!")).replace("\\-", "-")
            parts.append(f"[{'^' if token[1] == '!' else ''}{members}]")
        elif token == "{" or (depth and token in ",}"):
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
            depth += (token == "{") - (token == "}")
        else:
            parts.append(re.escape(token[-1]))
    return "".join(parts)


# Clock skew: the date that a record was signed with, against when it reached this disk.


class Arrival(NamedTuple):
    writer: str
    signed: int
    landed: int


def check_clocks(survey: Survey) -> Iterator[Finding]:
    return judge_clocks(_arrivals(survey), survey.project.rules, survey.now)


def judge_clocks(arrivals: Iterable[Arrival], rules: LeaseRules, now: int) -> Iterator[Finding]:
    """Syncing can only delay a record, so each writer's promptest one says the most."""
    leads: dict[str, int] = {}
    for writer, signed, landed in arrivals:
        if landed > now + _TOLERANCE:
            yield fault(
                f"A record arrived {format_duration(landed - now)} from now: this machine's clock went back.", _REMEDY
            )
            return
        if now - landed < DAY:
            leads[writer] = max(signed - landed, leads.get(writer, signed - landed))
    found = []
    for writer, lead in sorted(leads.items()):
        if lead > _TOLERANCE:
            level = Level.FAULT if lead > rules.quiet_after // 3 else Level.WARNING
            found.append(
                Finding(level, f"{writer}'s clock is at least {format_duration(lead)} ahead of this one.", _REMEDY)
            )
        elif -lead > _TOLERANCE + rules.sync_delay:
            text = (
                f"{writer}'s records arrived {format_duration(-lead)} after their dates: a slow clock, or a late sync."
            )
            found.append(warning(text, f"{_REMEDY} If they agree and this stays, raise watch.sync_delay."))
    agree = f"The clock here agrees with the records of {', '.join(sorted(leads))}."
    yield from found or [
        ok(agree) if leads else Finding(Level.SKIPPED, "No record has arrived in the last day to compare clocks by.")
    ]


def _arrivals(survey: Survey) -> Iterator[Arrival]:
    memory = survey.memory
    for agent, page in memory.pages.items():
        if page.verified:
            yield Arrival(agent, page.verified.updated_at, memory.landed[agent, "brief"])
    for claim in claims(memory, survey.now):
        yield Arrival(claim.agent, claim.released_at or claim.holding.touched_at, memory.landed[claim.agent, "holding"])
    for name, (beacon, landed) in records.read_all(records.Beacon, survey.project, survey.membership.keyring).items():
        yield Arrival(name, beacon.at, landed)
    # A task has one arrival, that of its newest file. So its records can show a fast clock, but not a slow one.
    for entry in survey.fleet.entries.values():
        yield from (Arrival(actor, at, entry.landed) for _, actor, at in entry.summary.acts if at > entry.landed)


# Whether the arbiter answers, really refuses a stale swap, and is the one that the other watchers use.


def check_arbiter(survey: Survey) -> Iterator[Finding]:
    project, theirs = survey.project, _in_use_elsewhere(survey)
    if not project.arbiter:
        if users := [name for name, arbiter in theirs.items() if arbiter is not None]:
            yield fault(f"This machine has no arbiter, though one is in use on {', '.join(users)}.", _ALIKE)
        else:
            yield ok("No arbiter is set, so the shared folder alone says who is in charge.")
        return
    store = id_store(project.arbiter, project.home)
    stored = read_or_make(store)
    yield ok(f'The arbiter answers. This project is called "{project.arbiter.name}" there.')
    yield from (_compare(name, arbiter, id_of(stored)) for name, arbiter in theirs.items())
    yield _check_swaps(store, stored)
    if stranger := Exchange(project, SECONDS).read().stranger:
        yield fault(not_shared(stranger, project.agent), SHARE_IT)
    elif len(survey.membership.roster) < 2:
        yield warning("No other machine is on the roster, so the folder is not shared yet.", SHARE_IT)


def _check_swaps(store: Store, stored: Stored) -> Finding:
    """On the id, which is written again as it is. The lease is not touched."""
    for _ in range(_TRIES):
        if store.swap(stored.version, stored.content):
            if store.swap(stored.version, stored.content) or store.swap(None, stored.content):
                return fault("The arbiter took an outdated write, so two machines could both take over.", _ANOTHER)
            return ok("The arbiter takes a write, and refuses an outdated one, so only one machine can take over.")
        stored = read_or_make(store)
    return fault("The arbiter refuses writes that are up to date, so nobody could take over.", _ANOTHER)


def _compare(name: str, theirs: str | None, ours: str) -> Finding:
    if theirs is None:
        return fault(f"The watcher on {name} uses no arbiter.", _ALIKE)
    if not theirs:
        return warning(f"The watcher on {name} has not reached its arbiter yet.", "Run `marvin-watch doctor` there.")
    if theirs != ours:
        remedy = f"{_ALIKE} If this arbiter was just emptied, look again after one quiet window."
        return fault(f"The watcher on {name} uses another arbiter, or another lease.name.", remedy)
    return ok(f"The watcher on {name} uses the same arbiter.")


def _in_use_elsewhere(survey: Survey) -> dict[str, str | None]:
    """By each other watcher that has not left."""
    project, keyring = survey.project, survey.membership.keyring
    said = {name: record.arbiter for name, (record, _) in read_records(InUse, PREFIX, project, keyring).items()}
    return {
        name: said.get(name)
        for name, (beacon, landed) in sorted(records.read_all(records.Beacon, project, keyring).items())
        if name != project.agent and not beacon.signed_off and survey.now < landed + FORGET_PEER_AFTER
    }
