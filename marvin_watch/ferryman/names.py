"""Names of agents, projects and tasks."""

import re

_SAFE = re.compile(r"[A-Za-z0-9._-]{1,128}")
NAME_RULE = "up to 128 ASCII letters, digits, dots, dashes and underscores"
CONFLICT_COPY = ".sync-conflict-"


def canonical(name: str) -> str:
    return fold(name.strip())


def fold(name: str) -> str:
    # Ferryman ignores ASCII case only; str.lower would turn the Kelvin sign into a k.
    return name.lower() if name.isascii() else name


def is_safe(name: str) -> bool:
    return bool(_SAFE.fullmatch(name)) and name not in (".", "..")


def shown(name: str, limit: int = 64) -> str:
    """A name from an unsigned field, in a form too small and too plain to carry an instruction."""
    if not is_safe(name):
        return "(unsafe-name)"
    return name if len(name) <= limit else name[: limit - 1] + "…"


def from_host(host: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "-", host.split(".")[0].lower()).strip("-") or "orchestrator"
