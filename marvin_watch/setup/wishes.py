"""What the user asked of `init`, and the config with that in it. All else there stays as the user wrote it."""

import os
import re
import secrets
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from marvin_watch import agents
from marvin_watch.agents.accounts import keys_in_shell
from marvin_watch.agents.interface import AgentCli
from marvin_watch.base.access import Access
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.base.text import one_line
from marvin_watch.base.times import format_duration
from marvin_watch.base.usage import format_amount
from marvin_watch.project.config import text_of
from marvin_watch.project.config_text import saved_like
from marvin_watch.project.settings import Check, Settings, Successor, header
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

PUBLIC_SERVER = "https://ntfy.sh"
_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # None that is taken for another when it is typed on a phone.
_LENGTH = 26  # 128 bits.

MAY = {
    Access.ORCHESTRATE: "read, and give orders to other agents, but not edit",
    Access.WORK: "edit the project, run its commands and tests, and commit",
    Access.FULL: "do anything that you can, with no sandbox",
}


# What the user asked of `init`, by flags or by answers, and what this machine offers.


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
    has_fleet: bool = False  # Only then is a successor of use that can just give orders.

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


# A topic on an ntfy server that nobody will guess. A topic is not registered, so making one sends nothing.


class Topic(NamedTuple):
    name: str
    address: str  # For the phone.
    url: str  # For Apprise.


def new_topic(server: str) -> Topic:
    found = re.fullmatch(r"(?:(https?)://)?((?:[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::\d{1,5})?)/?", server.lower())
    if not found:
        raise ValueError("Give only the server's address, as in https://ntfy.example.org")
    scheme, host = found[1] or "https", found[2]
    name = "marvin-" + "".join(secrets.choice(_LETTERS) for _ in range(_LENGTH))
    # Without the mode, Apprise takes a host that it dislikes for a topic of the public server.
    return Topic(name, f"{scheme}://{host}/{name}", f"{scheme.replace('http', 'ntfy')}://{host}/{name}?mode=private")


# The config with the wishes in it. All else in the file stays as the user wrote it. Pure.


def edited(content: bytes, wishes: Wishes) -> tuple[bytes, list[str]]:
    """`content` is a valid config. Returns the new one, and each change in words."""
    text = text_of(content)
    before, wanted = tomllib.loads(text), tomllib.loads(text)
    if not (changes := list(_grant(wanted, wishes))):
        return content, []
    if wanted.get("successor") != before.get("successor"):
        changes.append(_caps_in_words(wanted))
    with suppress(TOMLKitError, ValueError):
        if text and not text.endswith("\n"):
            text += "\n"
        for table in wanted.keys() - before.keys():
            text = _in_its_place(text, table, wanted[table])
        document = tomlkit.parse(text)
        list(_grant(document, wishes))
        if tomllib.loads(text := document.as_string()) == wanted:
            return saved_like(content, text), changes
    raise MarvinError(
        "The config has a layout that `init` cannot edit safely, so nothing was changed.\n",
        "Write its tables as [alerts] and [[successor]], each in one piece, and try again.",
    )


def _grant(document: Any, wishes: Wishes) -> Iterator[str]:
    """Changes a plain dictionary and tomlkit's document alike, so that the one can check the other."""
    for url in wishes.notify:
        if url not in map(str.strip, document.get("alerts", {}).get("urls", ())):
            _append(document.setdefault("alerts", {}), "urls", url)
            yield f"Send alerts to your {one_line(url.partition('://')[0], 16)}:// address"
    if wishes.check and list(wishes.check) != document.get("check", {}).get("command"):
        document.setdefault("check", {})["command"] = list(wishes.check)
        yield f"Count work as finished only when `{Check(command=wishes.check)}` passes"
    for name in wishes.successors:
        if (table := _called(name, document)) is not None:
            yield from _give_rights(table, wishes)
        else:
            rights = wishes.answers.get(name, wishes)
            table = {"preset": name, "access": rights.access or Access.ORCHESTRATE.value}
            keys = list(_give_rights(table, rights))
            _append(document, "successor", table)
            yield f"Start {name} as a successor when the agent is gone. It may {MAY[Access(table['access'])]}"
            if not rights.access and not wishes.has_fleet:
                yield f"Leave {name} unable to finish your agent's work, until you run this again with `--access work`"
            yield from keys
    if not wishes.successors and (wishes.access or wishes.pass_env):
        if not (presets := [table for table in document.get("successor", ()) if "preset" in table]):
            raise UsageError("--access and --pass-env are for a successor. Name one with --successor NAME.")
        for table in presets:
            yield from _give_rights(table, wishes)


def _caps_in_words(document: dict[str, Any]) -> str:
    settings = Settings(**document)
    limits = [f"{settings.launch.max_per_day} launches"]
    for cap in settings.caps:
        limits.append(format_amount(cap.measure, cap.amount) + ("" if cap.counts(by_key=False) else " on API keys"))
    runtimes = [format_duration(each.max_runtime) for each in settings.successor if each.max_runtime]
    each_run = f", and one run to {' or '.join(dict.fromkeys(runtimes))}" if runtimes else ""
    return f"Hold a day to {', '.join(limits)}{each_run}; the config sets these caps"


def _called(name: str, document: Any) -> Any:
    """The successor of that name, or else the first with that preset. None for a preset that is not there yet."""
    tables = [(table, _read(table)) for table in document.get("successor", ())]
    found = [table for table, each in tables if each.name == name]
    found += [table for table, each in tables if each.preset == name]
    refuse_unknown(name, [each.name for _, each in tables])
    return found[0] if found else None


def refuse_unknown(name: str, successors: list[str]) -> None:
    if name not in successors and not agents.find(name):
        known = ", ".join(dict.fromkeys([*agents.BUILT_IN, *successors]))
        raise UsageError(f"No agent CLI is called {one_line(name, 40)!r}. Choose from: {known}.")


def _give_rights(table: Any, wishes: Wishes) -> Iterator[str]:
    successor = _read(table)
    if wishes.access and not successor.preset:
        raise UsageError(f"--access is for presets. {successor.name} has the rights that its own `command` gives it.")
    if wishes.access not in (None, successor.access):
        table["access"] = wishes.access
        yield f"Change {successor.name} from `{successor.access}`: it may now {MAY[Access(table['access'])]}"
    for name in dict.fromkeys(wishes.pass_env):
        if name not in map(str.upper, successor.pass_env):
            _append(table, "pass_env", name)
            yield f"Let {successor.name} use {name}"


def _read(table: Any) -> Successor:
    return Successor(**(table.unwrap() if hasattr(table, "unwrap") else table))


def _append(table: Any, key: str, value: object) -> None:
    if key in table:
        table[key].append(value)
    else:
        table[key] = [value]


def _in_its_place(text: str, table: str, value: Any) -> str:
    """A new table takes the place of its commented line, so that the keys explained below can be uncommented."""
    place, opened = f"\n# {header(table)}\n", {table: value[:1] if isinstance(value, list) else value}
    draft = text.replace(place, f"\n{tomlkit.dumps(opened)}", 1)
    with suppress(ValueError):
        if tomllib.loads(draft) == tomllib.loads(text) | opened:  # Or it would capture the keys that follow.
            return draft
    return text
