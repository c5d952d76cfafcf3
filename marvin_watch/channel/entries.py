"""Reading one task, message or question from the disk, and telling later whether it has to be read again."""

import marshal
import time
from collections.abc import Generator
from hashlib import blake2b
from typing import NamedTuple

from marvin_watch.channel import summaries
from marvin_watch.channel.listing import Found, Listing
from marvin_watch.channel.summaries import Context, Summary
from marvin_watch.system import native

# Raise it whenever the same files would come to another summary.
RULES = 3
# Keys that are read together.
BATCH = 32
# What is read ahead is in memory all at once, and any peer can plant many files or large ones.
_MOST_AHEAD, _LARGEST_AHEAD = 256, 16 * 2**10

_SUMMARISERS = {
    "tasks": summaries.summarise_task,
    "messages": summaries.summarise_message,
    "questions": summaries.summarise_question,
}
_PLAIN_MARSHAL = 2  # Quicker than repr, and the last version that gives equal values equal bytes.


class Entry(NamedTuple):
    stamp: str  # Of the files and of the keys that they were judged with.
    landed: int  # When the newest of its files reached this disk.
    summary: Summary


class Reader:
    """It knows nothing of earlier reads, so a copy in another process reads the same."""

    def __init__(self, listing: Listing, context: Context, too_young_to_stamp: int) -> None:
        self.listing, self.context, self._too_young = listing, context, too_young_to_stamp
        self._stamps_of_signers: dict[tuple[str, ...], bytes] = {}

    def read_all(self, keys: list[str], now: int) -> Generator[Entry | None, None, None]:
        """The entry of each key, or None if it has no files."""
        for start in range(0, len(keys), BATCH):
            yield from self._read_batch(keys[start : start + BATCH], now)

    def is_current(self, key: str, entry: Entry, now: int) -> bool:
        recheck_at = entry.summary.recheck_at
        if not entry.stamp or (recheck_at is not None and recheck_at <= now):
            return False
        return entry.stamp == self._stamp(self.listing.files(key), entry.summary.signers)

    def _read_batch(self, keys: list[str], now: int) -> Generator[Entry | None, None, None]:
        listed = [(key.partition("/")[0], self.listing.files(key)) for key in keys]
        listed_at = time.time_ns()  # By the real clock: `now` may be minutes old in a long sweep.
        of_tasks = [each for area, found in listed if area == "tasks" for each in found]
        small = [source for source, status in of_tasks[:_MOST_AHEAD] if status.st_size <= _LARGEST_AHEAD]
        ahead = summaries.read_ahead(small, self.context.keyring)
        for area, found in listed:
            if not found:
                yield None
                continue
            summary = _SUMMARISERS[area]([ahead.get(source.file, source) for source, _ in found], self.context, now)
            landed = max([native.landed_at(status) for _, status in found])
            settled = abs(listed_at - landed) > self._too_young
            yield Entry(self._stamp(found, summary.signers) if settled else "", landed, summary)

    def _stamp(self, found: Found, signers: tuple[str, ...]) -> str:
        # Only the keys of its own signers, so that a new member does not outdate every entry.
        if (judged_with := self._stamps_of_signers.get(signers)) is None:
            keyring, project, master, handing_in = self.context
            keys = [(keyring.keys.get(name), keyring.trusts(name)) for name in signers]
            judged_with = self._stamps_of_signers[signers] = repr((keys, project, master, sorted(handing_in))).encode()
        files = [(source.file, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for source, s in found]
        return blake2b(marshal.dumps(files, _PLAIN_MARSHAL) + judged_with, digest_size=12).hexdigest()
