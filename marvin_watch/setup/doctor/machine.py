"""Whether this machine can sign, keep its secrets, watch, and tell the human."""

import os
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import anyio

from marvin_watch.alerts import courier
from marvin_watch.alerts.outbox import destinations
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import count
from marvin_watch.base.times import MINUTE, format_duration
from marvin_watch.ferryman.folder import Problem
from marvin_watch.memory.survey import Survey
from marvin_watch.project.config import content_of
from marvin_watch.project.config_text import holds_secrets
from marvin_watch.project.home import HOME, Home
from marvin_watch.project.locate import Project, ferryman_keys, key_names
from marvin_watch.project.packing import exposures
from marvin_watch.project.presence import flaw_of_watcher, is_wanted
from marvin_watch.project.settings import Alerts, Settings
from marvin_watch.project.trust import fingerprint, read_membership, signer_for
from marvin_watch.setup.doctor.finding import Finding, fault, fault_from, ok, warning
from marvin_watch.setup.doctor.sharing import is_ignored
from marvin_watch.state import database
from marvin_watch.state.lock import is_watched
from marvin_watch.system import awake, native
from marvin_watch.system.files import read_regular, real_path

_PROBLEMS_SHOWN = 3

_NEW_SECRETS = "Others may have it already: start under a new name with `init --agent NAME`, and change the alert URLs."

_OVERDUE_AFTER = MINUTE


# Whether this machine can sign, and whose records count here.


def check_keys(project: Project, settings: Settings) -> Iterator[Finding]:
    keyring = read_membership(project).keyring
    for agent in dict.fromkeys([project.agent, *(each.agent for each in settings.successor if each.agent)]):
        try:
            signer = signer_for(project, agent, keyring)
        except (MarvinError, OSError) as error:
            yield fault_from(error)
            continue
        if keyring.trusts(agent):
            yield ok(f"{agent} signs with the key {fingerprint(signer.public_key)}.")
        else:
            yield fault(f"{agent} signs here but is not trusted, so its text is withheld.", _trust(agent))


def check_roster(project: Project) -> Iterator[Finding]:
    members = read_membership(project)
    untrusted = sorted(members.pins.keys() - members.keyring.trusted)
    found = [
        *(
            fault(f"The key of {name} has changed, so what it writes now does not count.", _trust(name))
            for name in members.swapped()
        ),
        *(
            warning(f"{name} is not trusted: it counts as alive, but its text is withheld.", _trust(name))
            for name in untrusted
        ),
        *(warning(f"{problem}.", "Restore that file, or delete it.") for problem in members.unreadable),
    ]
    if project.agent in members.pins and project.agent not in members.roster:
        remedy = f"Restore agents/{project.agent}.json, or run `marvin-watch init`."
        found.append(fault(f"{project.agent} is not in the list of agents, so others cannot verify it.", remedy))
    if not members.roster and not found:
        found.append(fault("The list of agents is empty.", "Let the folder sync, or run `marvin-watch init`."))
    yield from found or [ok(f"{count(len(members.pins), 'name')} with a key, all trusted.")]


def check_records(survey: Survey) -> Iterator[Finding]:
    page, problems = survey.situation.page, [*survey.memory.problems, *survey.fleet.problems()]
    if survey.memory.vanished:
        yield fault(
            f"The records in {survey.project.channel / 'marvin'} have vanished, so no death can be noticed.",
            f"Restore the folder or, to start afresh, delete {survey.project.home.last_good}.",
        )
    elif page and page.withheld:
        remedy = _trust(page.agent) if page.verified else "Have its author write the brief again."
        yield fault(f"The last agent's brief is withheld, so no successor can start: {page.withheld}.", remedy)
    elif not problems:
        yield ok(f"{count(len(survey.memory.pages), 'brief')} in the shared folder, and every record verifies.")
    if problems:
        yield _refused(problems)


def _refused(problems: list[Problem]) -> Finding:
    examples = "; ".join(map(str, problems[:_PROBLEMS_SHOWN])) + ("; ..." if problems[_PROBLEMS_SHOWN:] else "")
    return warning(
        f"{count(len(problems), 'record')} refused: {examples}.",
        "Let the folder sync. If they stay, find out who wrote them, and restore or delete them.",
    )


def _trust(name: str) -> str:
    return f"Compare fingerprints with `marvin-watch trust` on both machines, then: marvin-watch trust {name}"


# Who else can read the keys and the config, or change them.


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
    yield from (warning(text, remedy) for text, remedy in exposures(home.root))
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


# Whether a watcher runs, and whether its saved state is sound.


def check_watcher(home: Home, now: int) -> Iterator[Finding]:
    if flaw := flaw_of_watcher(home):
        yield fault(
            f"The watcher cannot be relied on: {flaw}.", "`marvin-watch run --watch` replaces it, or restart it."
        )
    elif is_watched(home):
        yield ok("A watcher is running.")
    elif is_wanted(home) and home.starting_watcher.exists():
        yield fault("A hook has started a watcher, which has not come up.", f"Its log is {home.watcher_log}.")
    elif is_wanted(home):
        yield warning(
            "No watcher is running now.", "Your agent's next hook starts one, and so does `marvin-watch run`."
        )
    else:
        remedy = "Start your agent with `marvin-watch run --watch`, or run `marvin-watch service install`."
        yield warning("No watcher is running on this machine, so it will not notice a death.", remedy)
    yield _check_sleep()
    saved = database.load(home.database)
    ages = [now - item.notification.at for item in saved.outbox.items] if saved else []
    if overdue := [age for age in ages if age > _OVERDUE_AFTER]:
        text = f"{count(len(overdue), 'alert')} undelivered, for up to {format_duration(max(overdue))}."
        yield fault(text, "`marvin-watch test-alert` shows which destination fails. A running watcher keeps trying.")


def _check_sleep() -> Finding:
    try:
        awake.release(awake.inhibit())
    except MarvinError as error:
        remedy = "If it ever sleeps by itself, switch that off in its power settings for the night."
        return warning(f"The watcher cannot keep this machine awake: {str(error).rstrip('.')}.", remedy)
    return ok(
        "While a task is open, the watcher keeps this machine from idling to sleep. A closed lid still sleeps it."
    )


# Whether the human can be told.


def check_alerts(alerts: Alerts) -> Iterator[Finding]:
    if not alerts.urls:
        yield warning(
            "No alert URLs are set, so alerts go to the watcher's log only.",
            "Add any Apprise URL, for example: marvin-watch init --notify ntfys://ntfy.example.org/my-topic",
        )
    for destination in destinations(alerts):
        if why := anyio.run(courier.check, destination):
            yield fault(f"{destination.label}: {why}.", "Correct it under [alerts], then: marvin-watch test-alert")
        else:
            yield ok(f"{destination.label} is well formed. `marvin-watch test-alert` tries it.")
    if alerts.reply_url:
        yield _check_reply_url(alerts.reply_url.get_secret_value(), [each.url for each in destinations(alerts)])


def _check_reply_url(url: str, alert_urls: list[str]) -> Finding:
    from marvin_watch.alerts.buttons import reply_topic

    try:
        reply_topic(url)
    except MarvinError as error:
        return fault(error.cause, error.remedy)
    if not any(each.lower().startswith(("ntfy://", "ntfys://", "https://ntfy.sh/")) for each in alert_urls):
        return warning("reply_url is set, but only alerts to ntfy carry buttons.", "Add an ntfy topic to alerts.urls.")
    return ok("reply_url is well formed. Whoever can read the topic of the alerts can press their buttons.")
