"""Every config key: its type, default and meaning. The example and the docs are made from this."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from marvin_watch import agents
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.hours import parse_hours
from marvin_watch.base.text import one_line
from marvin_watch.base.times import HOUR, MINUTE, format_duration, parse_duration
from marvin_watch.base.usage import Cap
from marvin_watch.project import config
from marvin_watch.project.arbiter_address import parse_address
from marvin_watch.project.config import ENV_PREFIX, LeaseRules


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _hours(value: object) -> str:
    parse_hours(str(value))
    return "".join(str(value).split())


def _preset(value: object) -> str:
    try:
        return agents.named(str(_lower(value))).name
    except MarvinError as error:
        raise ValueError(str(error).rstrip(".")) from None


def _off(value: object) -> object:
    """`false` switches a cap off. `true` would otherwise pass for 1."""
    if str(value).strip().lower() == "true":
        raise ValueError("must be an amount, or false for no cap")
    return None if str(value).strip().lower() == "false" else value


Duration = Annotated[int, BeforeValidator(parse_duration), "duration"]
Interval = Annotated[int, BeforeValidator(config.positive_duration), "duration"]
Name = Annotated[str, BeforeValidator(config.agent_name)]
Folder = Annotated[str, BeforeValidator(config.folder_path)]
Signs = Annotated[tuple[str, ...], BeforeValidator(config.signs_of_life)]
Switch = Annotated[bool, BeforeValidator(config.switch)]
Trigger = Annotated[Literal["gone", "released", "idle"], BeforeValidator(_lower)]
Preset = Annotated[str, BeforeValidator(_preset)]
Level = Annotated[Literal["orchestrate", "work", "full"], BeforeValidator(_lower)]
Hours = Annotated[str, BeforeValidator(_hours)]
LeaseName = Annotated[str, BeforeValidator(config.lease_name)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Argument = Annotated[str, Field(pattern=r"^[^\x00]*$")]

_RULES, _HANDOFF = LeaseRules(), config.HandoffRules()
_REMEDIES = {
    "tuple_type": 'must be a list, like ["a", "b"]',
    "model_type": "must be a table, with its [name] on a line above its keys",
    "dict_type": 'must be a table, like {NAME = "value"}',
    "string_type": "must be text, in quotes",
    "string_pattern_mismatch": "must not hold a NUL character",
    "bool_parsing": "must be true or false",
}


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Watch(_Table):
    """When the agent in charge counts as gone."""

    quiet_after: Interval = _RULES.quiet_after
    """The quiet window: an agent that is silent for this long can be replaced."""
    grace: Duration = 2 * MINUTE
    """How long new work, or a question to you, may wait before the watcher acts on it."""
    settle: Duration = 2 * MINUTE
    """How long the watcher lets the shared folder sync after it starts, wakes, or can read the folder again."""
    stale_after: Interval = _RULES.stale_after
    """A brief (the agent's written plan) older than this is out of date. It is also the longest `--busy-for`."""
    signs_of_life: Signs = _RULES.signs_of_life
    """In a Ferryman fleet, the records that show the agent in charge alive, besides its brief and heartbeats."""
    sync_delay: Duration = _RULES.sync_delay
    """How long a record may take to reach another machine."""
    poll_every: Interval | None = Field(default=None, examples=["30s"])
    """Also read the shared folder this often, if it is on a mount that does not announce changes."""


class Alerts(_Table):
    """How you are told."""

    urls: tuple[SecretStr, ...] = Field(default=(), examples=[["ntfys://ntfy.example.org/my-fleet"]])
    """Where alerts go: any Apprise URL. With none, they go to the log alone."""
    remind_every: Interval = HOUR
    """How often you are reminded of a trouble, until you run `marvin-watch ack` or it is over."""
    escalate_urls: tuple[SecretStr, ...] = Field(default=(), examples=[["mailtos://user:password@example.org"]])
    """Who else is told of a trouble that nobody acknowledges."""
    escalate_after: Duration = 30 * MINUTE
    """How long after the first alert that happens."""
    ping_url: SecretStr | None = Field(default=None, examples=["https://healthchecks.example.org/ping/my-check"])
    """The watcher fetches this while it works, so that a service such as Healthchecks notices if it stops."""
    ping_every: Interval = MINUTE
    """How often `ping_url` is fetched; never less often than three times in a quiet window."""
    web_url: SecretStr | None = Field(default=None, examples=["https://laptop.example.org/"])
    """Where a tap on an alert leads. It is sent as it is written."""
    reply_url: SecretStr | None = Field(default=None, examples=["ntfys://TOKEN@ntfy.example.org/my-replies"])
    """An ntfy topic that the watcher listens to. Alerts to ntfy then carry one-use buttons: ack, pause and stop."""

    @field_validator("ping_url", "web_url")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().lower().startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return url


class Launch(_Table):
    """When successors start, and how many."""

    on: tuple[Trigger, ...] = ("gone", "released")
    """The states in which a successor is launched; `status --help` explains them. You may add "idle"."""
    delay: Duration = 0
    """The time between the alert and the launch, in which you can run `marvin-watch pause`."""
    confirm_within: Interval = 10 * MINUTE
    """A successor that does not confirm in this time that it is at work, with `beat` or `brief`, has failed."""
    backoff: Duration = MINUTE
    """How long a failed successor rests before another try. This doubles while it keeps failing, up to an hour."""
    reset_margin: Duration = 3 * MINUTE
    """How long a successor rests on after its usage limit has reset."""
    max_per_hour: int = Field(default=4, ge=0)
    """The most launches on this machine in any hour, however they end."""
    max_per_day: int = Field(default=24, ge=0)
    """The most launches on this machine in any 24 hours."""
    max_dollars_per_day: Annotated[Dollars | None, BeforeValidator(_off)] = 100
    """What successors may spend in any 24 hours, or false. Unless you set it, it counts only runs on an API key."""
    max_tokens_per_day: Annotated[NonNegativeInt | None, BeforeValidator(_off)] = 500_000_000
    """The same in tokens, cached ones included, or false. It also limits the CLIs that report no money."""
    max_allowance: float | None = Field(default=None, ge=1, le=100, examples=[80])
    """The percent of a subscription's usage limit at which a successor is stopped, to rest until the limit resets."""
    hours: Hours | None = Field(default=None, examples=["22:00-07:00"])
    """Launch only between these times of day, by this machine's clock. Alerts and running successors go on."""
    when_alone: bool = False
    """Launch even when no other machine's watcher is heard. A broken link can then leave two agents in charge."""
    spare: tuple[str, ...] = Field(default=(), examples=[["ssh-agent", "my-worker"]])
    """Programs that are not ended with an agent, nor is what they start. tmux, screen and the like never are."""

    @property
    def has_budget(self) -> bool:
        return 0 not in (self.max_per_hour, self.max_per_day, self.max_dollars_per_day, self.max_tokens_per_day)


class Lease(_Table):
    """For several machines: a store that each asks before an agent takes charge, so that there are never two."""

    arbiter: SecretStr | None = Field(default=None, examples=["git+ssh://git@example.org/me/leases.git"])
    """Any git URL after "git+", or "etcd://a:2379,b:2379,c:2379" ("etcds://" for TLS). It is kept as a secret."""
    name: LeaseName | None = Field(default=None, examples=["my-project"])
    """What the project's record is called there; the same on every machine. By default the project's name."""

    @field_validator("arbiter")
    @classmethod
    def _is_an_address(cls, address: SecretStr | None) -> SecretStr | None:
        if address is not None:
            parse_address(address.get_secret_value())
        return address


class Handoff(_Table):
    """What a successor is told, besides what the last agent wrote down."""

    session: Switch = _HANDOFF.session
    """Add the session notes: your prompts, the to-do list, the last reply and the last summary."""
    git: Switch = _HANDOFF.git
    """Add the state of the working tree: the branch, the commits made here, and the changed paths."""
    share: Switch = _HANDOFF.share
    """Also put both in the shared folder, for successors on other machines. All who share it can then read them."""


class Successor(_Table):
    """An agent to start when the one in charge is gone. Repeat the table for more; they are tried in order."""

    name: Name = Field(default="", examples=[agents.BUILT_IN[0]])
    """What logs and alerts call it. By default its preset or its program."""
    preset: Preset | None = Field(
        default=None,
        examples=[agents.BUILT_IN[0]],
        description=f"A ready command: {', '.join(agents.BUILT_IN)}, or a plug-in. Give this or `command`.",
    )
    access: Level = "orchestrate"
    """What a preset may do: "orchestrate" (read and give orders), "work" (also edit, test and commit) or "full"."""
    push: bool = False
    """Whether a preset below "full" may push to a remote."""
    writable: tuple[Folder, ...] = Field(default=(), examples=[["~/.conan2", "../build"]])
    """More folders that its sandbox may write, besides the project, the temporary folder and the download caches."""
    resume: bool = True
    """A preset continues a copy of the session that died, if that ran here in the same CLI."""
    args: tuple[Argument, ...] = Field(default=(), examples=[["--model", "opus"]])
    """More arguments for the preset or command."""
    command: tuple[Argument, ...] = Field(default=(), examples=[["my-agent", "--prompt-file", "{resume_file}"]])
    """An argument list, never a shell line. The handoff is on standard input, and in `{resume_file}`."""
    agent: Name | None = Field(default=None, examples=["night-shift"])
    """The name it signs with. By default this machine's agent."""
    cwd: Argument | None = Field(default=None, examples=["."])
    """Its working folder, from the project folder."""
    env: dict[str, SecretStr] = Field(default={}, examples=[{"LOG_LEVEL": "info"}])
    """Variables to set for it."""
    pass_env: tuple[str, ...] = Field(default=(), examples=[["ANTHROPIC_API_KEY"]])
    """Vendor API keys that it may inherit. All others are dropped, as they change who pays."""
    max_runtime: Annotated[Interval | None, BeforeValidator(_off), "duration"] = 8 * HOUR
    """It is stopped after this long, even if the watcher is down; false lets it run on."""

    @property
    def own_cap(self) -> float | None:
        """In dollars, if its arguments give its CLI one."""
        name = self.preset or agents.vendor_of(self.command)
        return agents.named(name).capped([*self.command, *self.args], None)[1] if name else None

    @property
    def may_edit(self) -> bool:
        """Of the user's own command we assume it."""
        return not self.preset or self.access != "orchestrate"

    @model_validator(mode="after")
    def _is_runnable(self) -> Self:
        if bool(self.preset) == bool(self.command):
            raise ValueError("give either `preset` or `command` (more arguments for a preset go in `args`)")
        if self.command and self.access != "orchestrate":
            raise ValueError("`access` is for presets; a `command` has whatever rights its own flags give it")
        if not self.name:
            program = "".join(c for c in Path(self.preset or self.command[0]).stem if c.isascii() and c.isalnum())
            object.__setattr__(self, "name", self.preset or program.lower() or "successor")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
    )

    version: Literal[1] = 1
    """The format of this file."""
    agent: Name | None = Field(default=None, examples=["laptop"])
    """The name this machine signs with. By default Ferryman's only key here, or the host name."""
    channel: Folder | None = Field(default=None, examples=["~/Sync/my-fleet"])
    """The shared folder. By default Ferryman's, or `.marvin-watch/channel`."""
    watch: Watch = Watch()
    alerts: Alerts = Alerts()
    launch: Launch = Launch()
    lease: Lease = Lease()
    handoff: Handoff = Handoff()
    successor: tuple[Successor, ...] = ()

    @field_validator("successor")
    @classmethod
    def _have_own_names(cls, successors: tuple[Successor, ...]) -> tuple[Successor, ...]:
        names = [successor.name for successor in successors]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two successors are called {twice[0]}; give each its own `name`")
        return successors

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @property
    def rules(self) -> LeaseRules:
        return LeaseRules(*(getattr(self.watch, name) for name in LeaseRules._fields))

    @property
    def caps(self) -> list[Cap]:
        """The day's caps that are not switched off."""
        caps = []
        for measure in ("dollars", "tokens"):
            key = f"max_{measure}_per_day"
            amount, is_default = getattr(self.launch, key), key not in self.launch.model_fields_set
            if is_default and measure == "dollars":  # A default never lowers a cap that the user has set.
                amount = max([amount, *(successor.own_cap or 0 for successor in self.successor)])
            if amount is not None:
                caps.append(Cap(measure, amount, key, is_default))
        return caps

    def successor_named(self, name: str) -> Successor | None:
        return next((each for each in self.successor if each.name == name), None)

    def doubts(self) -> list[str]:
        """Values that are each valid but work against each other."""
        watch, launch = self.watch, self.launch
        quiet = f"watch.quiet_after ({format_duration(watch.quiet_after)})"
        checks = {
            f"watch.stale_after is shorter than {quiet}, so a working agent's brief is called stale": (
                watch.stale_after < watch.quiet_after
            ),
            f"watch.sync_delay is over a third of {quiet}, so an agent may count as gone while its beat is syncing": (
                watch.sync_delay * 3 > watch.quiet_after
            ),
            f"watch.grace is longer than {quiet}, so it decides when a death is seen": (
                watch.grace > watch.quiet_after
            ),
            f"watch.settle is longer than {quiet}, so a death is seen late after each start of the watcher": (
                watch.settle > watch.quiet_after
            ),
            f"watch.poll_every is longer than {quiet}": (watch.poll_every or 0) > watch.quiet_after,
            "launch.max_per_hour is above launch.max_per_day": launch.max_per_hour > launch.max_per_day,
        }
        for successor in self.successor:
            short = (successor.max_runtime or launch.confirm_within) < launch.confirm_within
            checks[f"successor {successor.name}: max_runtime is shorter than launch.confirm_within"] = short
        return [doubt for doubt, applies in checks.items() if applies]


def load_settings(file: Path) -> Settings:
    document, variables = config.read_config(file), config.overrides()
    try:
        return Settings(**document)
    except SettingsError:  # The library does not say which.
        names = ", ".join(name for name, value in variables.items() if _wants_list(name) and not _is_json(value))
        raise MarvinError(f'{names or ENV_PREFIX}: must be a list, like ["a", "b"], as JSON.') from None
    except ValidationError as error:
        first = error.errors()[0]
        line = "" if _variable_for(first) in variables else config.see_line(file, first["loc"])
        raise MarvinError(_explain(file, variables, first) + line) from None


def table_of(name: str) -> Any:
    """The model behind one of the top-level keys, if it is a table."""
    hint = Settings.model_fields[name].annotation
    model = get_args(hint)[0] if name == "successor" else hint
    return model if isinstance(model, type) and issubclass(model, _Table) else None


def header(table: str) -> str:
    return "[[successor]]" if table == "successor" else f"[{table}]"


def _wants_list(variable: str) -> bool:
    table, _, key = variable.removeprefix(ENV_PREFIX).lower().rpartition("__")
    field = (table_of(table) if table else Settings).model_fields.get(key)
    return field is not None and isinstance(field.default, tuple)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _variable_for(error: ErrorDetails) -> str:
    return ENV_PREFIX + "__".join(part for part in error["loc"] if isinstance(part, str)).upper()


def _explain(file: Path, variables: dict[str, str], error: ErrorDetails) -> str:
    """Never quotes the value, which may be a secret."""
    place = [part for part in error["loc"] if isinstance(part, str)]
    variable = _variable_for(error)
    source = variable if variable in variables else file
    if error["type"] == "extra_forbidden":
        tables = {name: model.model_fields for name in Settings.model_fields if (model := table_of(name))}
        for name, keys in {"": Settings.model_fields, **tables}.items():
            if place[-1] in keys:
                belongs = f"under {header(name)}" if name else "at the top, above the first table"
                return f"{source}: `{place[-1]}` is under {header(place[0])} but belongs {belongs}."
        return f"{source}: {config.unknown_key(place[-1], tables[place[0]], f'{place[0]}.')}"
    why = _REMEDIES.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if error["type"] == "tuple_type" and source == variable:
        why += ", as JSON"
    elif error["type"] == "tuple_type" and place == ["successor"]:
        why = "write it as [[successor]]"
    key = "".join(f".{part}" if isinstance(part, str) else f" #{part + 1}" for part in error["loc"])
    return f"{source}: {one_line(key[1:], 80)}: {why}."
