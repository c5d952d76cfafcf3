"""Whether a change in the channel wakes the watcher."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psutil
import watchfiles

from marvin_watch.base.errors import describe
from marvin_watch.base.times import format_duration
from marvin_watch.doctor.finding import Finding, fault, ok, warning
from marvin_watch.project.settings import Watch

SECONDS_TO_ARRIVE = 3.0
# These report our own writes, and so pass the probe, but not those of another machine.
_REMOTE = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "9p", "drvfs", "virtiofs", "fuse.sshfs", "fuse.rclone"}
_POLL = 'Set poll_every = "30s" under [watch], or keep the shared folder on a local disk.'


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
