"""Giving git settings through its environment, where no command line shows them."""

from collections.abc import Mapping, Sequence


def config_variables(env: Mapping[str, str], settings: Sequence[tuple[str, str]]) -> dict[str, str]:
    """To add to `env`. The settings that it gives already are kept."""
    first = int(count) if (count := env.get("GIT_CONFIG_COUNT", "")).isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables
