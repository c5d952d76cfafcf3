"""Telling the human's commands from an agent's, as far as processes and variables show it."""

import os

from marvin_watch.base.access import ACCESS_VARIABLE
from marvin_watch.memory.callers import own_caller
from marvin_watch.memory.terms import SUPERVISED_VARIABLE, TOKEN_VARIABLE
from marvin_watch.system import ancestry

_OURS = ("marvin-watch", "marvin_watch")
_START_AGENTS = ("run", "take-back")


def sign_of_an_agent() -> str | None:
    """Why this process is taken for an agent's. None for a person or their script."""
    if name := next(filter(os.environ.get, (TOKEN_VARIABLE, SUPERVISED_VARIABLE, ACCESS_VARIABLE)), None):
        return f"{name} is set"
    if caller := own_caller(None):
        return f"it runs under {caller}"
    if above := next((each for each in ancestry.ancestors() if _starts_agents(each.argv)), None):
        return f"it runs under an agent that process {above.pid} started"
    return None


def _starts_agents(argv: list[str]) -> bool:
    """A keeper, `run` or `take-back`. They adopt orphans, so a child that detaches itself stays below them."""
    names = [os.path.basename(word).removesuffix(".exe") for word in argv]
    if "marvin_watch.successors.keeper" in names[:4]:
        return True
    words = next((names[place + 1 :] for place, name in enumerate(names[:4]) if name in _OURS), [])
    while words and words[0].startswith("-C"):
        words = words[2 if words[0] == "-C" else 1 :]
    return bool(words) and words[0] in _START_AGENTS
