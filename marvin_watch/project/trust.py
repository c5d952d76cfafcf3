"""This machine's signing keys, whose key is whose, and whose text may reach a prompt.

The roster is unsigned. So a key is pinned on first sight, and only the names present at set-up are trusted unasked.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.ferryman.folder import Problem
from marvin_watch.ferryman.roster import Member, ferryman_pin, read_roster, state_folder
from marvin_watch.ferryman.signatures import KEY_BYTES, Keyring, Signer
from marvin_watch.project import home
from marvin_watch.project.locate import Project, key_names
from marvin_watch.system.files import make_folder, write_atomic


class Pin(NamedTuple):
    key: str
    trusted: bool


class Membership(NamedTuple):
    roster: dict[str, Member]
    pins: dict[str, Pin]
    unpinned: bool  # Some of `pins` are not on disk yet.
    unreadable: list[Problem]

    @property
    def keyring(self) -> Keyring:
        trusted = frozenset(name for name, pin in self.pins.items() if pin.trusted)
        return Keyring({name: pin.key for name, pin in self.pins.items()}, trusted)

    def swapped(self) -> list[str]:
        """Names whose key on the roster is not the pinned one."""
        return [
            name
            for name, member in self.roster.items()
            if member.public_key and member.public_key.lower() != self.pins[name].key
        ]

    def problems(self) -> list[Problem]:
        return self.unreadable + [
            Problem.at(
                f"agents/{name}.json",
                f"its key has changed, and the old one stays in force. To accept it: `marvin-watch trust {name}`",
            )
            for name in self.swapped()
        ]


def read_membership(project: Project) -> Membership:
    roster, unreadable = read_roster(project.roster)
    if project.ferryman_id:
        roster = read_roster(state_folder() / "fleet" / "agents")[0] | roster
    remedy = "Restore it, or delete it to trust every agent and key that is listed now."
    saved = home.load(project.home.pins, _pins_from, remedy)
    new = {
        name: Pin((ferryman_pin(project.channel, name) or member.public_key).lower(), trusted=saved is None)
        for name, member in roster.items()
        if member.public_key and name not in (saved or {})
    }
    return Membership(dict(sorted(roster.items())), (saved or {}) | new, bool(new), unreadable)


def pin_new_names(project: Project) -> Membership:
    """Call with the home's lock held."""
    membership = read_membership(project)
    if membership.unpinned:
        with suppress(OSError):  # In a sandbox. The next writer outside, or the watcher, pins them.
            _save(project, membership.pins)
    return membership


def trust(project: Project, name: str) -> Pin:
    """Accept a name, with the key that the roster now gives it. Call with the home's lock held."""
    membership = read_membership(project)
    member, pinned = membership.roster.get(name), membership.pins.get(name)
    key = (member and member.public_key) or (pinned and pinned.key)
    if not key:
        raise MarvinError(
            f"{name} has no key in the list of agents, {project.roster}.\n",
            "Let the folder sync, or see the names with `marvin-watch trust`.",
        )
    pin = Pin(key.lower(), trusted=True)
    _save(project, membership.pins | {name: pin})
    return pin


def fingerprint(key: str) -> str:
    from hashlib import sha256  # Slow to load, and a heartbeat shows no fingerprint.

    digits = sha256(key.lower().encode()).hexdigest()
    return "-".join(digits[start : start + 4] for start in range(0, 24, 4))


def _pins_from(document: dict[str, Any]) -> dict[str, Pin]:
    return {name: Pin(pin["key"].lower(), pin["trusted"] is True) for name, pin in document["pins"].items()}


def _save(project: Project, pins: dict[str, Pin]) -> None:
    home.save(project.home.pins, {"pins": {name: pin._asdict() for name, pin in pins.items()}})


# This machine's signing keys.


def local_keys(project: Project) -> dict[str, Path]:
    """Key files by name. Ferryman's come first."""
    return {name: file for folder in reversed(project.key_folders) for name, file in key_names(folder).items()}


def read_signer(project: Project, agent: str) -> Signer:
    keys = local_keys(project)
    if agent not in keys:
        others = f"pass --agent with one of {', '.join(sorted(keys))}, or " if keys else ""
        raise MarvinError(
            f"No key for {agent}: {project.key_folders[0] / f'{agent}.key'} is missing.\n",
            f"Restore that file, or {others}make a key with `marvin-watch init --agent NAME`.",
        )
    try:
        if len(seed := bytes.fromhex(keys[agent].read_text(encoding="utf-8-sig"))) != KEY_BYTES:
            raise ValueError
        return Signer(agent, seed)
    except ValueError:
        raise MarvinError(
            f"{keys[agent]} is not a key: it should hold 64 hex digits.\n",
            "Restore it from a backup, or start under a new name with `marvin-watch init --agent NAME`.",
        ) from None


def signer_for(project: Project, agent: str, keyring: Keyring) -> Signer:
    """A signer whose records the others can verify."""
    signer = read_signer(project, agent)
    known = keyring.keys.get(agent)
    if known is None:
        raise MarvinError(
            f"{agent} has no key in the list of agents, {project.roster}, so nobody could verify it.\n",
            f"Run `marvin-watch init --agent {agent}`.",
        )
    if known.lower() != signer.public_key:
        raise MarvinError(
            f"{local_keys(project)[agent]} is not the key that {agent} is known by.\n",
            f"Restore the right key, or run `marvin-watch trust {agent}` if it is listed with its new one.",
        )
    return signer


def make_key(project: Project, agent: str) -> Signer:
    key = os.urandom(KEY_BYTES)
    make_folder(project.home.keys, 0o700)
    write_atomic(project.home.keys / f"{agent}.key", key.hex().encode(), 0o600)
    return Signer(agent, key)
