"""Giving git settings through its environment, where no command line shows them."""

import re
from collections.abc import Mapping, Sequence

NO_PUSH = "marvin-watch-forbids-pushing"  # Git quotes it when it refuses a successor's push.
NO_PUSH_FILE = "marvin-watch-no-push.gitconfig"


def config_variables(env: Mapping[str, str], settings: Sequence[tuple[str, str]]) -> dict[str, str]:
    """To add to `env`. The settings that it gives already are kept."""
    first = int(count) if (count := env.get("GIT_CONFIG_COUNT", "")).isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def allowing_pushes(env: Mapping[str, str]) -> dict[str, str]:
    """For a push of our own, from a command that a successor runs."""
    # Git passes over an included file that is missing, and the other settings keep their numbers.
    return {name: f"{value}.unused" if value.endswith(NO_PUSH_FILE) else value for name, value in env.items()}


def literal_pattern(path: str) -> str:
    """As a pattern of git's, which is also the syntax of Claude Code's rules for files."""
    return re.sub(r"[][*?\\]", r"\\\g<0>", path)
