"""What a successor inherits of the watcher's environment."""

import os
import sysconfig
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from marvin_watch import agents
from marvin_watch.agents.accounts import endpoints
from marvin_watch.agents.interface import AgentCli
from marvin_watch.base.access import ACCESS_VARIABLE
from marvin_watch.hooks.gate import RUN_VARIABLE
from marvin_watch.memory.terms import TOKEN_VARIABLE
from marvin_watch.project.home import CONFIG_VARIABLE, STATE_VARIABLE, user_config_file
from marvin_watch.project.locate import PROJECT_VARIABLE, Project

AGENT_VARIABLE = "MARVIN_WATCH_AGENT"

_WATCHER = (
    *("NOTIFY_SOCKET", "WATCHDOG_*", "MARVIN_WATCH_ALERTS*", "APPRISE_*"),
    *(TOKEN_VARIABLE, ACCESS_VARIABLE, RUN_VARIABLE),
)


def without_agent_run(env: Mapping[str, str], own: AgentCli | None = None) -> dict[str, str]:
    """The environment without what an enclosing agent run put there. `own` is the CLI that it is for."""
    patterns: list[str] = []
    for cli in _clis(own):
        patterns += cli.session_variables
        if env.keys() & cli.session_variables[:1]:  # It runs inside a session of this CLI.
            patterns += cli.borrowed_variables
    return {name: value for name, value in env.items() if not among(name, patterns)}


def successor_environment(
    inherited: Mapping[str, str],
    *,
    pass_env: Sequence[str],
    alert_urls: Sequence[str],
    own: AgentCli | None = None,
    given: Collection[str] = (),
) -> dict[str, str]:
    """`pass_env` lets API keys through, and nothing else: never an alert URL. `given` is set by its own `env`."""
    # A stray key wins over a subscription, and so changes who pays. Subscription tokens pass.
    keys = set[str]().union(*(each.credentials for each in endpoints()), *(cli.api_keys for cli in _clis(own)))
    withheld = [*keys - {name.upper() for name in pass_env}, *_WATCHER, *orphaned(inherited, [*pass_env, *given])]
    return {
        name: value
        for name, value in without_agent_run(inherited, own).items()
        if not among(name, withheld) and not any(url in value for url in alert_urls if url)
    }


def orphaned(env: Mapping[str, str], kept: Collection[str] = ()) -> list[str]:
    """The endpoints that `env` sets with a credential which is not `kept`, and what goes with them.

    Left alone, such an address would be sent the user's subscription login.
    """
    names, kept = {name.upper() for name, value in env.items() if value}, {name.upper() for name in kept}
    patterns: list[str] = []
    for addresses, credentials, companions in endpoints():
        if names & {*addresses} and (own := names & {*credentials}) and not own & kept:
            patterns += addresses + companions
    return [name for name in env if among(name, patterns)]


def run_variables(project: Project, agent: str, token: str, path: str) -> dict[str, str]:
    """What lets an orchestrator's own `marvin-watch` calls find the program, the project and its term."""
    return {
        "PATH": os.pathsep.join(dict.fromkeys([*filter(None, path.split(os.pathsep)), sysconfig.get_path("scripts")])),
        PROJECT_VARIABLE: str(project.root),
        STATE_VARIABLE: str(project.home.user_state),
        CONFIG_VARIABLE: str(user_config_file().parent),
        AGENT_VARIABLE: agent,
        TOKEN_VARIABLE: token,
    }


def _clis(own: AgentCli | None) -> list[AgentCli]:
    return agents.built_in() + ([own] if own else [])


def among(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern) for pattern in patterns)
