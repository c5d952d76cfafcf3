"""What marvin-watch asks of an agent CLI."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from marvin_watch.agents import built_in
from marvin_watch.agents.dialect import HookDialect
from marvin_watch.agents.events import Event, UsageEvent
from marvin_watch.agents.records import Record
from marvin_watch.base.access import HOLDER_COMMANDS, Access

OPEN_COMMANDS = (*(f"marvin-watch {name}" for name in (*HOLDER_COMMANDS, "--help")), "ferry")  # At every level.
MAX_TURNS = 200

Version = tuple[int, ...]


class LaunchSpec(NamedTuple):
    folder: Path  # The run's own, for policy files: the user's settings stay as they are.
    env: Mapping[str, str]  # The successor's finished environment.
    cwd: Path
    writable: Sequence[Path]  # What its commands have to write to, for a CLI that confines them.
    guarded: Sequence[Path]  # Files in there that are not a successor's to change.
    needed: Sequence[str]  # Variables that must reach its commands.
    access: Access = Access.ORCHESTRATE
    args: Sequence[str] = ()  # The user's own, which `with_args` adds.
    sandbox: bool = False  # As `hold` says.
    keys: Sequence[Path] = ()  # What its commands must read to sign a commit.
    state: Sequence[Path] = ()  # What `marvin-watch` must read, whatever the user has hidden.


class Endpoint(NamedTuple):
    addresses: tuple[str, ...]  # Or switches, which choose another host just as well.
    credentials: tuple[str, ...]
    companions: tuple[str, ...] = ()  # They make sense only at that address. Patterns may hold *.


class Hold(NamedTuple):
    """What keeps a successor to its level."""

    sandbox: bool = False  # If not, only the CLI's rules for tool calls do.
    obstacle: str | None = None  # Why a sandbox that the CLI has is not used.


class PastSession(NamedTuple):
    id: str
    transcript: str  # Empty if it is not known.
    homes: Sequence[Mapping[str, str]]  # The environments that it may have run in, ours first.


class Invocation(NamedTuple):
    argv: list[str]
    env: dict[str, str]  # To add to the successor's environment.


class Followed(NamedTuple):
    """A command line of the human's, changed so that its session can be told from every other."""

    argv: list[str]
    env: dict[str, str]  # To add.
    session: str = ""
    transcripts: str = ""  # A glob pattern, of which one match is that session's.


class AgentCli:
    name = ""  # The preset's name, and the program's.
    title = ""
    package = ""  # Its name at npm.
    oldest: Version = ()  # The oldest version that is known to work.
    too_new: Version = ()  # The first that is known not to.
    hooks: HookDialect | None = None
    plugin_hooks: HookDialect | None = None  # Without hooks to install: what our plug-in sends in their place.
    # They tell it that it is nested in another run, or tie it to that run's session. Patterns may end in *.
    session_variables: tuple[str, ...] = ()
    # Too common to drop, unless the first of `session_variables` shows that this CLI set them.
    borrowed_variables: tuple[str, ...] = ()
    id_variables: tuple[str, ...] = ()  # The first that is set gives its commands the session's id.
    pid_variable = ""  # It gives them the id of its process.
    home_variables: tuple[str, ...] = ()  # They say where its files are, and hold no secret.
    api_keys: tuple[str, ...] = ()  # They win over a subscription, and so change who pays.
    endpoints: tuple[Endpoint, ...] = ()  # Its maker's.
    plain_variables: tuple[str, ...] = ()  # Other settings that hold no secret, so that a service may have them.
    account_variables: tuple[str, ...] = ()  # Whatever, beside its folder, decides whose allowance it spends.
    model_variable: str = ""
    install_folders: tuple[str, ...] = ()  # Where its installer puts it, if that is not a usual place.
    # Files in its `sign_in_folder`, each with a word that shows a login. With none, that cannot be seen.
    sign_in_signs: tuple[tuple[str, str], ...] = ()
    project_settings: tuple[str, ...] = ()  # A project's files that set its limits, or name programs that it runs.
    transcripts = ""  # A glob pattern in its config folder, with `{id}` for the session's.
    reports: tuple[str, ...] = ()  # Which of "dollars", "tokens" and "allowance" its `usage_events` give.
    own_cap: float | None = None  # The dollars at which the preset ends a run, unless `args` say otherwise.

    def command(self, launch: LaunchSpec) -> Invocation:
        """How to start it unattended, with the handoff on standard input."""
        raise NotImplementedError

    def version_at(self, program: str | None) -> Version | None:
        """From its package or its path. It is not run, as a CLI may update itself or call home even for --version."""
        if not program:
            return None
        file = Path(os.path.realpath(program))
        for folder in (*file.parents[:3], Path(program).parent / "node_modules" / self.package):
            with suppress(OSError, ValueError, LookupError, TypeError):
                package = json.loads((folder / "package.json").read_bytes())
                if package["name"] == self.package:
                    return _version_in(package["version"])
        # As in claude/versions/2.1.358 and Caskroom/codex/0.177.3, but not in node/v22.1.0/bin.
        found = re.search(rf"/\.?{re.escape(self.name)}[\w-]*/(?:[a-z]+/){{0,3}}(\d+\.\d+\.\d+)", file.as_posix())
        return _version_in(found[1]) if found else None

    def with_args(self, launch: LaunchSpec, argv: Sequence[str], args: Sequence[str]) -> list[str]:
        """The command with the user's own arguments."""
        return [*argv, *args]

    def hold(self, access: Access, env: Mapping[str, str]) -> Hold:
        """Raises `MarvinError` if it would not start at that level."""
        return Hold()

    def hides(self, launch: LaunchSpec, path: Path) -> bool:
        """Whether the user's own settings keep its commands from that path, which we then must not open."""
        return False

    def closed_servers(self, launch: LaunchSpec) -> dict[str, str]:
        """The user's MCP servers whose tools it would be refused, each with the way to allow them."""
        return {}

    def tidy(self, cwd: Path, env: Mapping[str, str]) -> bool:
        """Clear away what a killed run left in its working folder or its account's files. True if `cwd` changed."""
        return False

    def fork(self, argv: Sequence[str], past: PastSession) -> list[str] | None:
        """The command, changed to continue a copy of that session, which this may first bring to our account."""
        return None

    def reopen(self, session: str) -> list[str] | None:
        """The command that opens that session in the human's terminal."""
        return None

    def with_handoff(self, command: Sequence[str], handoff: str) -> list[str]:
        """The human's command, changed to begin with it. Where a flag adds our hooks, they bring it."""
        return list(command)

    def transcript_of(self, past: PastSession) -> Path | None:
        if past.transcript and Path(past.transcript).is_file():
            return Path(past.transcript)
        return next(filter(None, (self.transcript_in(self.config_folder(env), past.id) for env in past.homes)), None)

    def transcript_in(self, config_folder: Path, session: str) -> Path | None:
        if not (self.transcripts and re.fullmatch(r"[\w-]{1,200}", session)):
            return None
        return next(config_folder.glob(self.transcripts.format(id=session)), None)

    def capped(self, argv: Sequence[str], dollars: float | None) -> tuple[list[str], float | None]:
        """The command, with its own cap on money cut to `dollars`; and that cap, if it has one."""
        return list(argv), None

    def room_for_a_command(self, env: Mapping[str, str], milliseconds: int) -> dict[str, str]:
        """Variables that let its model ask for so long a timeout, if the CLI has a limit on that."""
        return {}

    def is_billed_by_key(self, env: Mapping[str, str]) -> bool:
        """Whether the dollars that it reports are really charged, as they are not on a subscription."""
        names = [*self.api_keys, *(name for endpoint in self.endpoints for name in endpoint.credentials)]
        return any(env.get(name) for name in names)

    def config_folder(self, env: Mapping[str, str]) -> Path:
        moved = env.get(self.home_variables[0]) if self.home_variables else None
        return Path(moved) if moved else user_home(env) / f".{self.name}"

    def sign_in_folder(self, env: Mapping[str, str]) -> Path:
        return self.config_folder(env)

    def process_lock(self, env: Mapping[str, str]) -> str:
        """A file that the process which gave a command this environment keeps locked while it lives."""
        return ""

    def run_flags(self) -> list[str]:
        """What the installed version needs in the human's terminal, under `marvin-watch run`."""
        return []

    def advice_for_run(self, command: Sequence[str]) -> str | None:
        """What is amiss with this command line under `marvin-watch run`."""
        return None

    def follow(self, command: Sequence[str], env: Mapping[str, str]) -> Followed | None:
        """For the session notes under `marvin-watch run`, if no flag can give it our hooks."""
        return None

    def output_events(self, record: Record) -> Iterable[Event]:
        """What one JSON line of its output says."""
        return ()

    def log_events(self, line: str) -> list[Event] | None:
        """What a line of its own log says. None if it is no such line."""
        return None

    def transcript_events(self, record: Record) -> Iterable[Event]:
        """What one JSON line of its transcript says of the main session."""
        return ()

    def unprinted_refusals(self, record: Record) -> Iterable[Event]:
        """The calls and denials in one line of its transcript, if its output leaves some refusals out."""
        return ()

    def usage_events(self, record: Record) -> Iterable[UsageEvent]:
        """What one JSON line of its output or its transcript says has been used."""
        return ()

    def own_lines(self, lines: Sequence[str]) -> Sequence[str]:
        """The end of its plain output, without what it shows of the model and the tools."""
        return lines


def addresses_of(vendor: str) -> tuple[str, ...]:
    return tuple(f"{vendor}_{name}" for name in ("BASE_URL", "API_BASE", "API_BASE_URL", "ENDPOINT"))


def with_value_apart(argv: Sequence[str], flag: str) -> list[str]:
    """`--flag=value` as two words."""
    return [part for word in argv for part in (word.split("=", 1) if word.startswith(f"{flag}=") else [word])]


def tail_of(path: Path) -> str:
    """For a rule that sees a path as the model spelled it: its end, from the last hidden folder such as `.git`."""
    start = max((at for at, part in enumerate(path.parts) if part.startswith(".")), default=1)
    return "/".join(path.parts[start:])


def user_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def toml(value: object) -> str:
    """On one line."""
    import tomlkit  # Hooks load this file, and cannot afford that package.

    line = tomlkit.array()  # Inside an array, every table is written inline.
    line.append(value)
    return line.as_string()[1:-1]


def _version_in(text: str) -> Version | None:
    return tuple(map(int, re.findall(r"\d+", text)[:3])) or None


def format_version(version: Version) -> str:
    return ".".join(map(str, version))


class _Other(AgentCli):
    """Any other command. It may be a script around one of the CLIs, so its output is read as any of theirs."""

    def output_events(self, record: Record) -> Iterable[Event]:
        return next(filter(None, (list(cli.output_events(record)) for cli in built_in())), ())

    def usage_events(self, record: Record) -> Iterable[UsageEvent]:
        return next(filter(None, (list(cli.usage_events(record)) for cli in built_in())), ())

    def log_events(self, line: str) -> list[Event] | None:
        return next((events for cli in built_in() if (events := cli.log_events(line)) is not None), None)

    def own_lines(self, lines: Sequence[str]) -> Sequence[str]:
        return min((cli.own_lines(lines) for cli in built_in()), key=len)


OTHER = _Other()
