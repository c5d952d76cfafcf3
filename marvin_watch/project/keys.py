"""This machine's signing keys."""

import os
from pathlib import Path

from marvin_watch.base.errors import MarvinError
from marvin_watch.channel.signatures import KEY_BYTES, Keyring, Signer
from marvin_watch.project.locate import Project, key_names
from marvin_watch.system.files import make_folder, write_atomic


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
