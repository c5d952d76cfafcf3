"""Every config key, with its type, default and meaning, and the one reader. The example and the docs come from it."""

import json
import shlex
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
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

from marvin_watch import agents
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import one_line
from marvin_watch.base.times import HOUR, MINUTE, format_duration, parse_duration, parse_hours
from marvin_watch.base.usage import Cap
from marvin_watch.project import config
from marvin_watch.project.arbiter_address import parse_address
from marvin_watch.project.config import ENV_PREFIX, MAX_CONFIG_BYTES, Basics, HandoffRules, Layer, Layers, LeaseRules
from marvin_watch.project.home import Home

_LINES_SEARCHED = 500


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _lease_name(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("must be text, in quotes, and not blank")
    name = value.strip()
    if len(name.encode(errors="replace")) > 64 or not name.isprintable():
        raise ValueError("must be one line of at most 64 bytes")
    return name


def _signs_of_life(signs: object) -> tuple[str, ...]:
    known = LeaseRules().signs_of_life
    if not isinstance(signs, list | tuple) or not all(_lower(sign) in known for sign in signs):
        raise ValueError(f"must be a list of any of {json.dumps(known)}")
    return tuple(sign.strip().lower() for sign in signs)


def folder_path(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("must be a folder's path, in quotes")
    return value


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
Folder = Annotated[str, BeforeValidator(folder_path)]
Signs = Annotated[tuple[str, ...], BeforeValidator(_signs_of_life)]
Trigger = Annotated[Literal["gone", "released", "idle"], BeforeValidator(_lower)]
Preset = Annotated[str, BeforeValidator(_preset)]
Level = Annotated[Literal["orchestrate", "work", "full"], BeforeValidator(_lower)]
Hours = Annotated[str, BeforeValidator(_hours)]
LeaseName = Annotated[str, BeforeValidator(_lease_name)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Argument = Annotated[str, Field(pattern=r"^[^\x00]*$")]

_RULES, _HANDOFF = LeaseRules(), HandoffRules()
_REMEDIES = {
    "tuple_type": 'must be a list, like ["a", "b"]',
    "model_type": "must be a table, with its [name] on a line above its keys",
    "dict_type": 'must be a table, like {NAME = "value"}',
    "string_type": "must be text, in quotes",
    "string_pattern_mismatch": "must not hold a NUL character",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
}


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Watch(_Table):
    """When the agent in charge counts as gone."""

    quiet_after: Interval = Field(
        default=_RULES.quiet_after,
        description="The quiet window: an agent that is silent for this long can be replaced.",
    )
    grace: Duration = Field(
        default=2 * MINUTE,
        description="How long new work, or a question to you, may wait before the watcher acts on it.",
    )
    settle: Duration = Field(
        default=2 * MINUTE,
        description="How long the watcher lets the shared folder sync after it starts, wakes, or can read the folder "
        "again.",
    )
    stale_after: Interval = Field(
        default=_RULES.stale_after,
        description="A brief (the agent's written plan) older than this is out of date. It is also the longest "
        "`--busy-for`.",
    )
    signs_of_life: Signs = Field(
        default=_RULES.signs_of_life,
        description="In a fleet of agents, the records that show the agent in charge alive, besides its brief and "
        "heartbeats.",
    )
    sync_delay: Duration = Field(
        default=_RULES.sync_delay, description="How long a record may take to reach another machine."
    )
    poll_every: Interval | None = Field(
        default=None,
        examples=["30s"],
        description="Also read the shared folder this often, if it is on a mount that does not announce changes.",
    )


class Alerts(_Table):
    """How you are told."""

    urls: tuple[SecretStr, ...] = Field(
        default=(),
        examples=[["ntfys://ntfy.example.org/my-topic"]],
        description="Where alerts go: any Apprise URL. With none, they go to the log alone.",
    )
    remind_every: Interval = Field(
        default=HOUR,
        description="How often you are reminded of a trouble, until you run `marvin-watch ack` or it is over.",
    )
    escalate_urls: tuple[SecretStr, ...] = Field(
        default=(),
        examples=[["mailtos://user:password@example.org"]],
        description="Who else is told of a trouble that nobody acknowledges.",
    )
    escalate_after: Duration = Field(default=30 * MINUTE, description="How long after the first alert that happens.")
    ping_url: SecretStr | None = Field(
        default=None,
        examples=["https://healthchecks.example.org/ping/my-check"],
        description="The watcher fetches this while it works, so that a service such as Healthchecks notices if it "
        "stops.",
    )
    ping_every: Interval = Field(
        default=MINUTE,
        description="How often `ping_url` is fetched; never less often than three times in a quiet window.",
    )
    web_url: SecretStr | None = Field(
        default=None,
        examples=["https://laptop.example.org/"],
        description="Where a tap on an alert leads. It is sent as it is written.",
    )
    reply_url: SecretStr | None = Field(
        default=None,
        examples=["ntfys://TOKEN@ntfy.example.org/my-replies"],
        description="An ntfy topic that the watcher listens to. Alerts to ntfy then carry one-use buttons: ack, pause"
        " and stop.",
    )

    @field_validator("ping_url", "web_url")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().lower().startswith(("http://", "https://")):
            raise ValueError("must start with http:// or https://")
        return url


class Launch(_Table):
    """When successors start, and how many."""

    on: tuple[Trigger, ...] = Field(
        default=("gone", "released"),
        description='The states in which a successor is launched; `status --help` explains them. You may add "idle".',
    )
    delay: Duration = Field(
        default=0, description="The time between the alert and the launch, in which you can run `marvin-watch pause`."
    )
    confirm_within: Interval = Field(
        default=10 * MINUTE,
        description="A successor that does not confirm in this time that it is at work, with `beat` or `brief`, has "
        "failed.",
    )
    backoff: Duration = Field(
        default=MINUTE,
        description="How long a failed successor rests before another try. This doubles while it keeps failing, up to"
        " an hour.",
    )
    reset_margin: Duration = Field(
        default=3 * MINUTE, description="How long a successor rests on after its usage limit has reset."
    )
    max_per_hour: int = Field(
        default=4, ge=0, description="The most launches on this machine in any hour, however they end."
    )
    max_per_day: int = Field(default=24, ge=0, description="The most launches on this machine in any 24 hours.")
    max_dollars_per_day: Annotated[Dollars | None, BeforeValidator(_off)] = Field(
        default=100,
        description="What successors may spend in any 24 hours, or false. Unless you set it, it counts only runs on "
        "an API key.",
    )
    max_tokens_per_day: Annotated[NonNegativeInt | None, BeforeValidator(_off)] = Field(
        default=500_000_000,
        description="The same in tokens, cached ones included, or false. It also limits the CLIs that report no money.",
    )
    max_allowance: float | None = Field(
        default=None,
        ge=1,
        le=100,
        examples=[80],
        description="The percent of a subscription's usage limit at which a successor is stopped, to rest until the "
        "limit resets.",
    )
    hours: Hours | None = Field(
        default=None,
        examples=["22:00-07:00"],
        description="Launch only between these times of day, by this machine's clock. Alerts and running successors "
        "go on.",
    )
    when_alone: bool = Field(
        default=False,
        description="Launch even when no other machine's watcher is heard. A broken link can then leave two agents in"
        " charge.",
    )
    spare: tuple[str, ...] = Field(
        default=(),
        examples=[["ssh-agent", "my-worker"]],
        description="Programs that are not ended with an agent, nor is what they start. tmux, screen and the like "
        "never are.",
    )

    @property
    def has_budget(self) -> bool:
        return 0 not in (self.max_per_hour, self.max_per_day, self.max_dollars_per_day, self.max_tokens_per_day)


class Lease(_Table):
    """For several machines: a store that each asks before an agent takes charge, so that there are never two."""

    arbiter: SecretStr | None = Field(
        default=None,
        examples=["git+ssh://git@example.org/me/leases.git"],
        description='Any git URL after "git+", or "etcd://a:2379,b:2379,c:2379" ("etcds://" for TLS). It is kept as a'
        " secret.",
    )
    name: LeaseName | None = Field(
        default=None,
        examples=["my-project"],
        description="What the project's record is called there; the same on every machine. By default the project's "
        "name.",
    )

    @field_validator("arbiter")
    @classmethod
    def _is_an_address(cls, address: SecretStr | None) -> SecretStr | None:
        if address is not None:
            parse_address(address.get_secret_value())
        return address


class Handoff(_Table):
    """What a successor is told, besides what the last agent wrote down."""

    session: bool = Field(
        default=_HANDOFF.session,
        description="Add the session notes: your prompts, the to-do list, the last reply and the last summary.",
    )
    git: bool = Field(
        default=_HANDOFF.git,
        description="Add the state of the working tree: the branch, the commits made here, and the changed paths.",
    )
    share: bool = Field(
        default=_HANDOFF.share,
        description="Also put both, and the unpushed commits and changed files, in the shared folder for successors on "
        "other machines. All who share it can then read them.",
    )


class Check(_Table):
    """What has to pass before the work counts as finished."""

    command: tuple[Argument, ...] = Field(
        default=(),
        examples=[["make", "test"]],
        description="An argument list, never a shell line. `marvin-watch done` runs it in the project's folder.",
    )
    timeout: Interval = Field(default=30 * MINUTE, description="A check that takes longer is stopped, and has failed.")

    def __str__(self) -> str:
        return one_line(shlex.join(self.command), 300)


class Successor(_Table):
    """An agent to start when the one in charge is gone. Repeat the table for more; they are tried in order."""

    name: Name = Field(
        default="",
        examples=[agents.BUILT_IN[0]],
        description="What logs and alerts call it. By default its preset or its program.",
    )
    preset: Preset | None = Field(
        default=None,
        examples=[agents.BUILT_IN[0]],
        description=f"A ready command: {', '.join(agents.BUILT_IN)}, or a plug-in. Give this or `command`.",
    )
    access: Level = Field(
        default="orchestrate",
        description='What a preset may do: "orchestrate" (read and give orders), "work" (also edit, test and commit) '
        'or "full".',
    )
    push: bool = Field(default=False, description='Whether a preset below "full" may push to a remote.')
    writable: tuple[Folder, ...] = Field(
        default=(),
        examples=[["~/.conan2", "../build"]],
        description="More folders that its sandbox may write, besides the project, the temporary folder and the "
        "download caches.",
    )
    resume: bool = Field(
        default=True,
        description="A preset continues a copy of the session that died, if that ran here in the same CLI.",
    )
    args: tuple[Argument, ...] = Field(
        default=(), examples=[["--model", "opus"]], description="More arguments for the preset or command."
    )
    command: tuple[Argument, ...] = Field(
        default=(),
        examples=[["my-agent", "--prompt-file", "{resume_file}"]],
        description="An argument list, never a shell line. The handoff is on standard input, and in `{resume_file}`.",
    )
    agent: Name | None = Field(
        default=None, examples=["night-shift"], description="The name it signs with. By default this machine's agent."
    )
    cwd: Argument | None = Field(
        default=None, examples=["."], description="Its working folder, from the project folder."
    )
    env: dict[str, SecretStr] = Field(
        default={}, examples=[{"LOG_LEVEL": "info"}], description="Variables to set for it."
    )
    pass_env: tuple[str, ...] = Field(
        default=(),
        examples=[["ANTHROPIC_API_KEY"]],
        description="Vendor API keys that it may inherit. All others are dropped, as they change who pays.",
    )
    max_runtime: Annotated[Interval | None, BeforeValidator(_off), "duration"] = Field(
        default=8 * HOUR,
        description="It is stopped after this long, even if the watcher is down; false lets it run on.",
    )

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


class Settings(_Table):
    version: Literal[1] = Field(default=1, description="The format of this file.")
    agent: Name | None = Field(
        default=None,
        examples=["laptop"],
        description="The name this machine signs with. By default the host name, or a fleet's only key here.",
    )
    channel: Folder | None = Field(
        default=None,
        examples=["~/Sync/shop"],
        description="The shared folder. By default `.marvin-watch/channel`, or a fleet's own.",
    )
    watch: Watch = Watch()
    alerts: Alerts = Alerts()
    launch: Launch = Launch()
    lease: Lease = Lease()
    handoff: Handoff = Handoff()
    check: Check = Check()
    successor: tuple[Successor, ...] = ()
    _users: "Settings | None" = None  # The user's own config, with nothing laid over it.

    @field_validator("successor")
    @classmethod
    def _have_own_names(cls, successors: tuple[Successor, ...]) -> tuple[Successor, ...]:
        names = [successor.name for successor in successors]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two successors are called {twice[0]}; give each its own `name`")
        return successors

    @property
    def basics(self) -> Basics:
        handoff = HandoffRules(**self.handoff.model_dump())
        arbiter = self.lease.arbiter.get_secret_value() if self.lease.arbiter else None
        return Basics(self.agent, self.channel, self.rules, handoff, arbiter, self.lease.name)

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

    @property
    def user_caps(self) -> list[Cap]:
        """They hold for the sum of all projects."""
        return (self._users or Settings()).caps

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


def load_settings(where: Home) -> Settings:
    """The config as it is saved, whether or not it is in force."""
    return settings_from(config.saved_layers(where), overrides())


def settings_from(layers: Layers, variables: dict[str, str]) -> Settings:
    settings, users = _validated(layers, variables), layers[: config.USERS_LAYERS]
    if len(layers) > len(users) and any(config.contents(users)):
        settings._users = _validated(users, {})
    return settings


def _validated(layers: Layers, variables: dict[str, str]) -> Settings:
    try:
        return Settings(**merged(layers, variables))
    except ValidationError as error:
        first = error.errors()[0]
        if (variable := _variable_for(first)) in variables:
            raise MarvinError(f"{variable}: {_explain(first)}") from None
        layer = next((each for each in reversed(layers) if _holds(_parsed(each), first["loc"][:2])), layers[-1])
        raise MarvinError(f"{layer.file}: {_explain(first)}{_see_line(layer, first['loc'])}") from None


def merged(layers: Layers, variables: dict[str, str]) -> dict[str, Any]:
    """Key by key, with the variables over all files."""
    whole: dict[str, Any] = {}
    for document in (*map(_parsed, layers), *(_set_by(name, value) for name, value in variables.items())):
        for name, value in document.items():
            is_table = isinstance(value, dict) and isinstance(whole.get(name), dict)
            whole[name] = whole[name] | value if is_table else value
    return whole


def overrides() -> dict[str, str]:
    """Those of our variables that set a key."""
    tables = [name for name in Settings.model_fields if table_of(name) and name != "successor"]
    found = {}
    for variable, value in config.our_variables().items():
        name, nested, _ = variable.removeprefix(ENV_PREFIX).lower().partition("__")
        if bool(nested) != (name in tables):
            remedy = f"Write {ENV_PREFIX}<TABLE>__<KEY>, for one of {', '.join(tables)}."
            raise MarvinError(f"{one_line(variable, 80)} names no key.", remedy)
        if name in Settings.model_fields and name != "version":
            found[variable] = value
    return found


def table_of(name: str) -> Any:
    """The model behind one of the top-level keys, if it is a table."""
    hint = Settings.model_fields[name].annotation
    model = get_args(hint)[0] if name == "successor" else hint
    return model if isinstance(model, type) and issubclass(model, _Table) else None


def header(table: str) -> str:
    return "[[successor]]" if table == "successor" else f"[{table}]"


def _parsed(layer: Layer) -> dict[str, Any]:
    file, content = layer
    if len(content) > MAX_CONFIG_BYTES:
        raise MarvinError(f"{file} is larger than {MAX_CONFIG_BYTES:,} bytes.", "Is it the right file?")
    try:
        document = tomllib.loads(config.text_of(content))
    except UnicodeError:
        raise MarvinError(f"{file} is not UTF-8 text.", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        hint = """Name each table once, and quote text and durations: "30m", or 'C:\\folder' with backslashes."""
        raise MarvinError(f"{file} is not valid TOML: {error}.\n", hint) from None
    if strays := sorted(document.keys() - Settings.model_fields.keys()):
        hint = "A key of a table needs the table's line, such as [watch], above it."
        unknown = _unknown_key(strays[0], Settings.model_fields)
        raise MarvinError(f"{file}: {unknown}{_see_line(layer, strays[:1])}\n", hint)
    if document.get("version", 1) != 1:
        raise MarvinError(f"{file}: version: this marvin-watch reads version 1.", "Upgrade it, or remove the line.")
    return document


def _set_by(variable: str, text: str) -> dict[str, Any]:
    """The document that sets the same key. A list is written as JSON."""
    table, _, key = variable.removeprefix(ENV_PREFIX).lower().partition("__")
    model = table_of(table) if key and table in Settings.model_fields else Settings
    field, value = (model or Settings).model_fields.get(key or table), text
    if field and isinstance(field.default, tuple):
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            raise MarvinError(f'{variable}: must be a list, like ["a", "b"], as JSON.') from None
    return {table: {key: value} if key else value}


def _holds(document: Any, place: Sequence[str | int]) -> bool:
    try:
        for key in place:
            document = document[key]
    except (LookupError, TypeError):
        return False
    return True


def _see_line(layer: Layer, place: Sequence[str | int]) -> str:
    """A sentence that says where a key is set. tomllib keeps no positions, so we look for the fewest lines with it."""
    lines = config.text_of(layer.content).split("\n")[:_LINES_SEARCHED]
    first = 1  # A value can run over several lines.
    for last in range(1, len(lines) + 1):
        with suppress(ValueError):
            if _holds(tomllib.loads("\n".join(lines[:last])), place):
                return f" See line {first}."
            first = last + 1
    return ""


def _variable_for(error: ErrorDetails) -> str:
    place = [part for part in error["loc"] if isinstance(part, str)]
    return ENV_PREFIX + "__".join(place[:1] if place[:1] == ["successor"] else place).upper()


def _unknown_key(key: str, known: Iterable[str], table: str = "") -> str:
    known = sorted(known)
    close = get_close_matches(key.lower(), known, n=1)
    remedy = f"Did you mean `{close[0]}`?" if close else f"Known here: {', '.join(known)}."
    return f"unknown key `{table}{one_line(key, 40)}`. {remedy}"


def _explain(error: ErrorDetails) -> str:
    """Never quotes the value, which may be a secret."""
    place = [part for part in error["loc"] if isinstance(part, str)]
    if error["type"] == "extra_forbidden":
        tables = {name: model.model_fields for name in Settings.model_fields if (model := table_of(name))}
        if len(place) == 1:
            return _unknown_key(place[0], Settings.model_fields)
        for name, keys in {"": Settings.model_fields, **tables}.items():
            if place[-1] in keys:
                belongs = f"under {header(name)}" if name else "at the top, above the first table"
                return f"`{place[-1]}` is under {header(place[0])} but belongs {belongs}."
        return _unknown_key(place[-1], tables[place[0]], f"{place[0]}.")
    why = _REMEDIES.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if error["type"] == "tuple_type" and place == ["successor"]:
        why = "write it as [[successor]]"
    key = "".join(f".{part}" if isinstance(part, str) else f" #{part + 1}" for part in error["loc"])
    return f"{one_line(key[1:], 80)}: {why}."
