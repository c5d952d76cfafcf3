"""What a successor inherits of the watcher's environment."""

import os
import sysconfig
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from marvin_watch import agents
from marvin_watch.agents.interface import AgentCli
from marvin_watch.memory.terms import TOKEN_VARIABLE
from marvin_watch.project.locate import PROJECT_VARIABLE, Project

AGENT_VARIABLE = "MARVIN_WATCH_AGENT"

_WATCHER = ("NOTIFY_SOCKET", "WATCHDOG_*", "MARVIN_WATCH_ALERTS*", TOKEN_VARIABLE, "APPRISE_*")
# A stray key wins over a subscription, and so changes who pays. Subscription tokens pass.
_VENDORS = (
    *("ANTHROPIC", "OPENAI", "AZURE", "AZURE_OPENAI", "GOOGLE"),
    *("GOOGLE_GENERATIVE_AI", "ANTHROPIC_FOUNDRY", "OPENROUTER", "AI_GATEWAY", "XAI", "GROQ", "MISTRAL"),
    *("DEEPSEEK", "TOGETHER", "FIREWORKS", "CEREBRAS", "COHERE", "PERPLEXITY", "MOONSHOT", "DASHSCOPE"),
)
_API_KEYS = {"ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", *(f"{name}_API_KEY" for name in _VENDORS)}


def without_agent_run(env: Mapping[str, str], own: AgentCli | None = None) -> dict[str, str]:
    """The environment without what an enclosing agent run put there. `own` is the CLI that it is for."""
    patterns: list[str] = []
    for cli in _clis(own):
        nested = bool(env.keys() & cli.session_variables[:1])
        patterns += cli.session_variables + cli.borrowed_variables * nested
    return {name: value for name, value in env.items() if not _among(name, patterns)}


def successor_environment(
    inherited: Mapping[str, str], *, pass_env: Sequence[str], alert_urls: Sequence[str], own: AgentCli | None = None
) -> dict[str, str]:
    """`pass_env` lets API keys through, and nothing else: never an alert URL."""
    withheld_keys = _API_KEYS.union(*(cli.api_keys for cli in _clis(own))) - {name.upper() for name in pass_env}
    return {
        name: value
        for name, value in without_agent_run(inherited, own).items()
        if name.upper() not in withheld_keys
        and not _among(name, _WATCHER)
        and not any(url in value for url in alert_urls if url)
    }


def run_variables(project: Project, agent: str, token: str, path: str) -> dict[str, str]:
    """What lets an orchestrator's own `marvin-watch` calls find the program, the project and its term."""
    return {
        "PATH": os.pathsep.join(dict.fromkeys([*filter(None, path.split(os.pathsep)), sysconfig.get_path("scripts")])),
        PROJECT_VARIABLE: str(project.root),
        AGENT_VARIABLE: agent,
        TOKEN_VARIABLE: token,
    }


def _clis(own: AgentCli | None) -> list[AgentCli]:
    return agents.built_in() + ([own] if own else [])


def _among(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern) for pattern in patterns)
