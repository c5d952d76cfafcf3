"""A project's key, roster entry, channel and config: make what is missing, and replace nothing."""

import os
from itertools import count
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.ferryman import folder
from marvin_watch.ferryman.roster import Member, ferryman_pin
from marvin_watch.project import trust
from marvin_watch.project.config import content_of, remember, saved_layers
from marvin_watch.project.config_text import example, with_agent
from marvin_watch.project.home import HOME, Home
from marvin_watch.project.locate import Project, open_home, project_from, refuse_inside_channel
from marvin_watch.system.files import make_folder, rewrite, write_atomic


class Foundation(NamedTuple):
    project: Project  # As the agent that is being set up.
    member: Member
    has_key: bool
    first_config: bytes  # What a missing config file is to hold.
    is_copy: bool

    @property
    def was_set_up(self) -> bool:
        return self.project.home.is_set_up

    @property
    def finds_a_config(self) -> bool:
        return not self.was_set_up and self.project.home.config.exists()

    @property
    def is_incomplete(self) -> bool:
        return not (self.has_key and self.member.public_key and self.project.home.config.exists())


def foundation_of(root: Path, agent: str | None = None, channel: Path | None = None) -> Foundation:
    """What is there. Raises what would keep it from being set up, and sets nothing up."""
    refuse_inside_channel(root)
    home = Home(root / HOME)
    is_copy = home.fault is not None  # Or a clone, or its state is lost. It gets a state folder of its own.
    home = Home(home.folder, home.state) if is_copy else open_home(root)
    home.is_being_set_up = True
    layers = saved_layers(home)
    project = project_from(home, layers, channel)
    present = project_from(home, layers).channel if home.config.exists() or project.ferryman_id else channel
    if channel and present != channel:
        raise MarvinError(
            f"This project already uses the shared folder {present}.\nTo change it, set `channel` in {home.config}."
        )
    local = trust.local_keys(project)
    if not agent and project.ferryman_id and local and project.agent not in local:
        raise MarvinError(f"Several keys are here: {', '.join(sorted(local))}. Choose one with --agent NAME.")
    membership = trust.read_membership(project)
    if is_copy and not agent and project.channel == home.channel:
        agent = _free_name(project, membership)
    project = project._replace(agent=agent or project.agent)
    agent = project.agent

    has_key = agent in local
    if not has_key and _is_known(project, membership):
        raise MarvinError(
            f"The name {agent} is taken in the shared folder, and its key is not here. A new key would not verify.\n"
            f"Restore {project.key_folders[0] / f'{agent}.key'}, or choose another name with --agent NAME."
        )
    if not project.channel.is_dir() and (project.ferryman_id or home.last_good.exists()):
        raise MarvinError(
            f"The shared folder {project.channel} is missing.\n"
            "Mount or restore it, then try again. If it is gone for good, make an empty folder there first."
        )
    given = {"agent": agent} | ({"channel": str(channel)} if channel and not project.ferryman_id else {})
    member = membership.roster.get(agent, Member(agent, "orchestrator"))
    return Foundation(project, member, has_key, example(**given).encode(), is_copy)


def set_up(root: Path, agent: str | None = None, channel: Path | None = None) -> tuple[Project, list[str]]:
    """The project as this agent, and what was done."""
    project, member, has_key, first_config, is_copy = foundation_of(root, agent, channel)
    home, agent, done = project.home, project.agent, []
    with home.lock():
        if not (home.owner or home.is_old):
            home.begin_state()  # It says why it cannot.
        if home.owner and not home.owner.set_up:
            home.record_owner(home.owner._replace(set_up=True))
            if home.config.exists():
                done.append(f"Took up {home.config}, which was there already")
        if not project.channel.is_dir():
            make_folder(project.channel)
            done.append(f"Made {project.channel}, the folder for what agents write down")
        signer = trust.read_signer(project, agent) if has_key else trust.make_key(project, agent)
        if not has_key:
            done.append(f"Made a key for {agent} in {home.keys}")
        if not member.public_key:
            folder.write(project.channel, member._replace(public_key=signer.public_key))
            done.append(f"Added {agent} to the list of agents")
        trust.signer_for(project, agent, trust.pin_new_names(project).keyring)
        if agent not in trust.read_membership(project).swapped():
            trust.trust(project, agent)
        if not home.config.exists():
            write_atomic(home.config, first_config, 0o600)
            remember(home, saved_layers(home))
            done.append(f"Wrote {home.config}")
        elif is_copy:
            rewrite(home.config, with_agent(content_of(home.config), agent))
            remember(home, saved_layers(home))
            done.append(f"Set `agent` to {agent} in {home.config}")
    return project, done


def _free_name(project: Project, membership: trust.Membership) -> str:
    """The name in the config belongs to a key that is not here."""
    names = (f"{project.agent}-{number}" for number in count(2))
    return next(name for name in names if not _is_known(project._replace(agent=name), membership))


def _is_known(project: Project, membership: trust.Membership) -> bool:
    """An entry that cannot be read still holds someone's name."""
    agent, channel = project.agent, project.channel
    listed = agent in membership.roster or os.path.lexists(channel / "agents" / f"{agent}.json")
    return listed or agent in membership.pins or ferryman_pin(channel, agent) is not None
