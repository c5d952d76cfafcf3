import re
from pathlib import Path

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import HOUR, MINUTE, SECOND
from marvin_watch.project.config import basics_of, saved_layers
from marvin_watch.project.config_text import example, keys
from marvin_watch.project.home import Home
from marvin_watch.project.settings import Settings, load_settings

EXAMPLE = Path(__file__).parents[2] / "config" / "config.example.toml"
SECRET = "ntfys://me:hunter2@example.org/topic"


@pytest.fixture
def config(tmp_path, monkeypatch):
    def write(text="", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"MARVIN_WATCH_{name}", value)
        home = Home(tmp_path / ".marvin-watch")
        home.is_being_set_up = True
        home.create()
        home.config.write_bytes(text if isinstance(text, bytes) else text.encode())
        return home

    return write


def read_basics(home):
    return basics_of(home, saved_layers(home))


def refusal(read, home):
    with pytest.raises(MarvinError) as error:
        read(home)
    assert str(error.value).count("\n") <= 1
    return str(error.value)


def test_the_defaults(tmp_path):
    settings = load_settings(Home(tmp_path / "absent"))
    watch, launch = settings.watch, settings.launch
    assert settings.rules[:3] == (30 * MINUTE, 4 * HOUR, 30 * SECOND)
    assert (watch.grace, watch.settle, settings.alerts.remind_every) == (2 * MINUTE, 2 * MINUTE, HOUR)
    assert (launch.on, launch.max_per_hour, launch.max_per_day) == (("gone", "released"), 4, 24)
    assert (settings.successor, launch.when_alone, settings.doubts()) == ((), False, [])


def test_the_example_is_current():
    assert EXAMPLE.read_text(encoding="utf-8") == example(), "Write it again from project/config_text.py"


@pytest.mark.parametrize("left_out", ["preset", "command"])
def test_the_example_loads_with_every_key_uncommented(config, left_out):
    text = re.sub(rf"(?m)^# (?!{left_out} )(\[.*|\w+ = .*)$", r"\1", EXAMPLE.read_text(encoding="utf-8"))
    settings = load_settings(config(text))
    for key in keys():
        tables = {"": settings, "successor": settings.successor[0]}
        table = tables[key.table] if key.table in tables else getattr(settings, key.table)
        assert (key.name in table.model_fields_set) == (key.name != left_out)
    examples = {name: field.default for name, field in type(settings.launch).model_fields.items() if field.examples}
    assert (settings.launch.model_copy(update=examples), settings.rules) == (Settings().launch, Settings().rules)
    assert settings.doubts() == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[alerts]\nurl = '{}'", "unknown key `alerts.url`. Did you mean `urls`?"),
        ("[Alerts]\nurls = ['{}']", "Did you mean `alerts`?"),
        ("[watch]\nzzz = '{}'", "Known here: grace, "),
        ("urls = ['{}']", "needs the table's line"),
        ("[watch]\nurls = ['{}']", "belongs under [alerts]"),
        ("[launch]\npreset = 'claude'", "belongs under [[successor]]"),
        ("[launch]\nchannel = '/x'", "belongs at the top"),
        ("alerts = '{}'", "alerts: must be a table"),
        ("[alerts]\nurls = '{}'", "alerts.urls: must be a list"),
        ("[alerts]\nurls = [['{}']]", "alerts.urls #1: must be text"),
        ("[alerts]\nurls = [{}]", "not valid TOML"),
        ("[alerts]\nping_url = '{}'", "alerts.ping_url: must start with http"),
        ("[alerts]\nremind_every = '{}'", "alerts.remind_every: not a duration"),
        ("[launch]\non = ['dead']", "launch.on #1: must be 'gone', 'released' or 'idle'"),
        ("[launch]\nmax_per_day = -1", "launch.max_per_day: must be greater than or equal to 0"),
        ("[launch]\nwhen_alone = 'maybe'", "must be true or false"),
        ("[successor]\npreset = 'claude'", "write it as [[successor]]"),
        ("[[successor]]\ncommand = 'agent --key {}'", "successor #1.command: must be a list"),
        ("[[successor]]\nenv.KEY = '{}'", "either `preset` or `command`"),
        ("[[successor]]\npreset = 'claude'\nenv = ['{}']", "successor #1.env: must be a table"),
        ("[[successor]]\npreset = 'claude'\n[[successor]]\npreset = 'Claude'", "two successors are called claude"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_remedy_and_no_secret(config, text, words):
    home = config(text.format(SECRET))
    message = refusal(load_settings, home)
    assert message.startswith(str(home.config)) and words in message and "hunter2" not in message


def test_a_variable_overrides_its_key_alone(config):
    home = config("[alerts]\nurls = ['a://b']\nremind_every = '2h'", ALERTS__URLS=f'["{SECRET}"]', LAUNCH__DELAY="")
    settings = load_settings(home)
    assert (settings.alerts.urls[0].get_secret_value(), settings.alerts.remind_every) == (SECRET, 2 * HOUR)
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize("name", ["ALERTS__URLS", "ALERTS__URL", "ALERT__URLS", "ALERTS", "WATCH", "LAUNCH__DELAY"])
def test_a_bad_variable_is_named_and_not_quoted(config, name):
    message = refusal(load_settings, config(**{name: SECRET}))
    assert message.startswith(f"MARVIN_WATCH_{name}") and "hunter2" not in message


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("[lease]\narbiter = 'git+/overridden'\nname = ' Shop '", {"LEASE__ARBITER": "etcd://a,b"}),
        ("", {"TERM": "a-token", "PROJECT": "/somewhere"}),
        ("agent = ' Laptop '\nchannel = '~/Sync'\n[watch]\nquiet_after = '1h 30m'\nsync_delay = 0", {}),
        ("\ufeff[watch]\r\nstale_after = 7200.5\r\nsigns_of_life = ['Order']\r\n", {}),
        ("[watch]\nquiet_after = 'overridden'", {"WATCH__QUIET_AFTER": "90", "AGENT": "007", "CHANNEL": "/x"}),
        ("[watch]\nquiet_after = '5m'", {"watch__signs_of_life": "[]", "WATCH__QUIET_AFTER": ""}),
    ],
)
def test_a_heartbeat_and_the_watcher_read_alike(config, text, variables):
    home = config(text, **variables)
    settings = load_settings(home)
    assert [read_basics(home), read_basics(home)] == [settings.basics] * 2  # The second is from the resolved copy.
    assert not home.resolved_config.exists() or "etcd" not in home.resolved_config.read_text()


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("[watch]\nquiet_after = 0", {}),
        ("[watch]\nstale_after = '0s'", {}),
        ("[watch]\nsync_delay = true", {}),
        ("[watch]\nquiet_after = 00:30:00", {}),
        ("[watch]\nsigns_of_life = ['result']", {}),
        ("agent = 'two words'", {}),
        ("channel = ''", {}),
        ("chanel = '/x'", {}),
        ("version = 2", {}),
        ("agent = 'a'".encode("utf-16"), {}),
        pytest.param("version = " + "9" * 5000, {}, id="long-number"),
        pytest.param("#" * 2**21, {}, id="large"),
        ("", {"WATCH__QUIET_AFTER": "soon"}),
        ("", {"WATCH__SIGNS_OF_LIFE": '["result"]'}),
    ],
)
def test_a_heartbeat_and_the_watcher_refuse_alike(config, text, variables):
    home = config(text, **variables)
    assert refusal(read_basics, home) == refusal(load_settings, home)


def test_values_that_work_against_each_other_are_doubted(config):
    (doubt,) = load_settings(config("[watch]\nstale_after = '10m'")).doubts()
    assert "stale_after is shorter than watch.quiet_after (30m)" in doubt
