"""Which folders to watch for a project, and which changes in them matter."""

import os
from contextlib import suppress
from pathlib import Path

from marvin_watch.channel.fleet import Fleet
from marvin_watch.memory.own_records import FOLDER
from marvin_watch.project.home import user_config_file
from marvin_watch.project.locate import Project
from marvin_watch.watcher.file_events import Places

# Each task folder takes one of the user's inotify watches, and Syncthing needs them too.
MOST_WATCHED_TASKS = 20_000
_MATTER = {"", "marvin", "agents", "tasks", "messages", "questions", "handins", "access", "master.json"}


def places_of(project: Project, fleet: Fleet, transcript: Path | None, sights: int) -> Places:
    """`sights` counts how often the channel has come back."""
    home = project.home
    local = [home.inbox, home.user_inbox, home.project_inbox, home.term_inbox, home.config, home.secrets]
    local += [home.user_secrets, user_config_file()]
    if transcript:
        local.append(transcript)
    core = [*local, project.channel / "marvin", project.roster]
    whole = [*local, project.channel, *([] if fleet.handins.is_relative_to(project.channel) else [fleet.handins])]
    if fleet.workload().tasks > MOST_WATCHED_TASKS:
        whole = []
    inodes = {}
    for path in (*core, *whole):
        with suppress(OSError):
            inodes[str(path)] = path.stat().st_ino
    watched, fallback = (tuple(str(path) for path in paths if str(path) in inodes) for paths in (whole, core))
    return Places(watched, fallback, (sights, *(inodes[path] for path in watched or fallback)))


def matters(project: Project, path: str) -> bool:
    """Presence files, ledgers, temporary files and our own beacon change often and mean nothing."""
    channel = str(project.channel) + os.sep
    if not path.startswith(channel):
        return not path.endswith(".tmp")
    within = path.removeprefix(channel).replace(os.sep, "/")
    own = within == f"{FOLDER}/watcher.{project.agent}.json"
    return within.partition("/")[0] in _MATTER and not own and not path.endswith(".tmp")
