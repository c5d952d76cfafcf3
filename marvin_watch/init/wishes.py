"""What the user asked of `init`, by flags or by answers, and what this machine offers."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from marvin_watch import agents
from marvin_watch.agents.endpoints import keys_in_shell
from marvin_watch.agents.interface import AgentCli
from marvin_watch.base.access import Access
from marvin_watch.base.errors import UsageError
from marvin_watch.system import native
from marvin_watch.system.files import read_regular

# A file, what it must hold, and the command.
_TEST_COMMANDS = (
    ("Makefile", r"^test *:", "make test"),
    ("Makefile", r"^check *:", "make check"),
    ("justfile", r"^test *:", "just test"),
    ("package.json", r'"test"\s*:\s*"(?!echo )', "npm run test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("pytest.ini", "", "pytest"),
    ("pyproject.toml", "pytest", "pytest"),
    ("pom.xml", "", "mvn test"),
    ("gradlew", "", "./gradlew test"),
    ("mix.exs", "", "mix test"),
    (".rspec", "", "bundle exec rspec"),
)
# A file that shows that a program is run in another way.
_RUNNERS = (
    ("pnpm-lock.yaml", "npm", "pnpm"),
    ("yarn.lock", "npm", "yarn"),
    ("bun.lock", "npm", "bun"),
    ("uv.lock", "pytest", "uv run pytest"),
    ("poetry.lock", "pytest", "poetry run pytest"),
    (".venv/bin/pytest", "pytest", ".venv/bin/pytest"),
    ("mvnw", "mvn", "./mvnw"),
)


class Wishes(NamedTuple):
    notify: tuple[str, ...] = ()
    successors: tuple[str, ...] = ()
    access: str | None = None  # For `successors` or, with none, for every preset in the config.
    pass_env: tuple[str, ...] = ()  # For the same.
    hooks: bool = False
    service: bool = False
    check: tuple[str, ...] | None = None  # Empty for none.
    watch: bool = False
    answers: Mapping[str, "Wishes"] = {}  # The `access` and `pass_env` of a successor that is new, by its name.

    @property
    def change_config(self) -> bool:
        return bool(self.notify or self.successors or self.access or self.pass_env or self.check)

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


def is_signed_in(cli: AgentCli) -> bool:
    """As far as its files show. An API key in the shell does not count, since a successor is not given one unasked."""
    if any(os.environ.get(name) for name in cli.account_variables if name not in keys_in_shell(cli)):
        return True
    for name, sign in cli.sign_in_signs:
        with suppress(OSError, ValueError):
            if sign.encode() in read_regular(os.path.realpath(cli.sign_in_folder(os.environ) / name), 2**26):
                return True
    return not cli.sign_in_signs


def own_test_command(root: Path) -> tuple[str, ...]:
    """How the project seems to run its tests. Empty if nothing shows that it has any."""
    for name, sign, command in _TEST_COMMANDS:
        with suppress(OSError, ValueError):
            if re.search(sign, read_regular(root / name, 2**20).decode(errors="replace"), re.MULTILINE):
                return _as_the_project_runs(root, command.split())
    return ()


def _as_the_project_runs(root: Path, words: list[str]) -> tuple[str, ...]:
    for file, program, instead in _RUNNERS:
        if words[0] == program and (root / file).exists():
            return (*instead.split(), *words[1:])
    return tuple(words)
