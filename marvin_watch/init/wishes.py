"""What the user asked of `init`, by flags or by answers, and what this machine offers."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from marvin_watch import agents
from marvin_watch.agents.interface import AgentCli
from marvin_watch.base.access import Access
from marvin_watch.base.errors import UsageError
from marvin_watch.system import native


class Wishes(NamedTuple):
    notify: tuple[str, ...] = ()
    successors: tuple[str, ...] = ()
    access: str | None = None  # For `successors` or, with none, for every preset in the config.
    pass_env: tuple[str, ...] = ()  # For the same.
    hooks: bool = False
    service: bool = False
    answers: Mapping[str, "Wishes"] = {}  # The `access` and `pass_env` of a successor that is new, by its name.

    @property
    def change_config(self) -> bool:
        return bool(self.notify or self.successors or self.access or self.pass_env)

    def checked(self) -> "Wishes":
        """Each in one spelling, and once. Quotes no URL or variable: either may be a secret."""
        access = self.access.strip().lower() if self.access is not None else None
        if access not in (None, *Access):
            raise UsageError(f"The access level must be one of {', '.join(Access)}.")
        if not all(re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) for name in self.pass_env):
            raise UsageError("--pass-env takes the name of a variable, in capitals, and not its value.")
        return self._replace(
            notify=tuple(dict.fromkeys(url.strip() for url in self.notify)),
            successors=tuple(dict.fromkeys(name.strip().lower() for name in self.successors)),
            access=access,
        )


def installed_clis() -> list[AgentCli]:
    """None is run: an agent CLI may update itself, or call home, even for --version."""
    return [cli for cli in agents.built_in() if native.find_program(cli.name, os.environ)]
