"""What a successor inherits of the watcher's environment."""

import os
import sysconfig
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from marvin_watch.memory.terms import TOKEN_VARIABLE
from marvin_watch.project.locate import PROJECT_VARIABLE, Project

AGENT_VARIABLE = "MARVIN_WATCH_AGENT"

# These tell a CLI that it is nested in another run, or tie it to that run's session.
_AGENT_RUN = (
    *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE", "AI_AGENT"),
    *("CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_SIMPLE"),
    *("CLAUDE_CODE_SESSION_*", "CLAUDE_CODE_CHILD_*", "CLAUDE_CODE_MESSAGING_*"),
    *("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_CI", "CODEX_SANDBOX*"),
    *("GEMINI_CLI", "GEMINI_SESSION_ID", "GEMINI_CLI_TRUST_WORKSPACE", "GEMINI_PROJECT_DIR", "GEMINI_CWD"),
    *("OPENCODE", "OPENCODE_PID"),
)
# Too common to drop, unless the CLI that sets them has left its mark as well.
_SET_BY = {"OPENCODE": ("AGENT",), "GEMINI_CLI": ("GIT_CONFIG_*",)}
_WATCHER = ("NOTIFY_SOCKET", "WATCHDOG_*", "MARVIN_WATCH_ALERTS*", TOKEN_VARIABLE, "APPRISE_*")
# A stray key wins over a subscription, and so changes who pays. Subscription tokens pass.
_VENDORS = (
    *("ANTHROPIC", "CLAUDE", "OPENAI", "AZURE", "AZURE_OPENAI", "CODEX", "GEMINI", "GOOGLE", "OPENCODE"),
    *("GOOGLE_GENERATIVE_AI", "ANTHROPIC_FOUNDRY", "OPENROUTER", "AI_GATEWAY", "XAI", "GROQ", "MISTRAL"),
    *("DEEPSEEK", "TOGETHER", "FIREWORKS", "CEREBRAS", "COHERE", "PERPLEXITY", "MOONSHOT", "DASHSCOPE"),
)
_API_KEYS = {"ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", *(f"{name}_API_KEY" for name in _VENDORS)}


def without_agent_run(env: Mapping[str, str]) -> dict[str, str]:
    """The environment without what an enclosing agent run put there."""
    marked = [pattern for mark, patterns in _SET_BY.items() if mark in env for pattern in patterns]
    return {name: value for name, value in env.items() if not _among(name, [*_AGENT_RUN, *marked])}


def successor_environment(
    inherited: Mapping[str, str], *, pass_env: Sequence[str], alert_urls: Sequence[str]
) -> dict[str, str]:
    """`pass_env` lets API keys through, and nothing else: never an alert URL."""
    withheld_keys = _API_KEYS - {name.upper() for name in pass_env}
    return {
        name: value
        for name, value in without_agent_run(inherited).items()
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


def _among(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern) for pattern in patterns)
