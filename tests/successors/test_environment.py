import pytest

from marvin_watch.successors.environment import successor_environment, without_agent_run
from tests.support.site import Site

URL = "ntfy://ntfy.example/secret-topic"
HARMLESS = {
    "PATH": "/bin",
    "AGENT": "mine",
    "GIT_CONFIG_GLOBAL": "/etc/mine",
    "CLAUDE_CODE_OAUTH_TOKEN": "subscription",
    "CODEX_HOME": "/codex",
    "GEMINI_CLI_HOME": "/gemini",
    "OPENCODE_CONFIG": "/opencode.json",
    "MARVIN_WATCH_WATCH__QUIET_AFTER": "1h",
}


@pytest.mark.parametrize(
    "name",
    [
        *("CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "CODEX_SANDBOX_NETWORK_DISABLED"),
        *("NOTIFY_SOCKET", "WATCHDOG_USEC", "MARVIN_WATCH_TERM", "APPRISE_URLS"),
        *("MARVIN_WATCH_ALERTS", "marvin_watch_alerts__urls"),
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "GEMINI_API_KEY"),
    ],
)
def test_what_is_dropped(name):
    assert successor_environment(HARMLESS | {name: "1"}, pass_env=[], alert_urls=[""]) == HARMLESS


def test_pass_env_lets_a_key_through_but_no_alert_url():
    inherited = {"OPENAI_API_KEY": "a", "GEMINI_API_KEY": "b", "NOTIFY": f"--to {URL}", "APPRISE_URLS": "c"}
    passed = successor_environment(inherited, pass_env=["OPENAI_API_KEY", "NOTIFY", "APPRISE_URLS"], alert_urls=[URL])
    assert passed == {"OPENAI_API_KEY": "a"}


def test_common_names_go_with_the_cli_that_set_them():
    inherited = {"OPENCODE": "1", "AGENT": "1", "GEMINI_CLI": "1", "GIT_CONFIG_COUNT": "1"}
    kept = {"ANTHROPIC_API_KEY": "a", "MARVIN_WATCH_ALERTS__URLS": URL}
    assert without_agent_run(inherited | kept) == kept


GATEWAY = {"ANTHROPIC_BASE_URL": "https://gateway.example", "ANTHROPIC_AUTH_TOKEN": "t", "ANTHROPIC_MODEL": "theirs"}


@pytest.mark.parametrize(
    ("address", "key"),
    [
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"),
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        ("CLAUDE_CODE_USE_BEDROCK", "AWS_BEARER_TOKEN_BEDROCK"),
        ("OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"),
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"),
        ("OPENROUTER_BASE_URL", "OPENROUTER_API_KEY"),
    ],
)
def test_an_endpoint_passes_or_drops_with_its_credential(address, key):
    def passed(env, **how):
        return successor_environment(HARMLESS | env, alert_urls=[], **{"pass_env": [], **how}).keys() - HARMLESS.keys()

    both = {address: "1", key: "k"}
    assert passed(both) == passed(both, pass_env=[address]) == set()
    assert passed(both, pass_env=[key.lower()]) == {address, key}
    assert passed(both, given=[key]) == passed({address: "1"}) == {address}


def test_doctor_says_which_and_a_gateways_model_goes_with_it(tmp_path):
    assert successor_environment(GATEWAY, pass_env=[], alert_urls=[]) == {}
    site = Site(tmp_path / "shop")
    tables = {
        "a": {},
        "b": {"pass_env": ["ANTHROPIC_AUTH_TOKEN"]},
        "c": {"env": {"ANTHROPIC_BASE_URL": "https://other.example"}},
    }
    site.configure([{"name": name, "command": ["true"], **more} for name, more in tables.items()])

    said = " ".join(site.run("doctor", code=None, **GATEWAY).stdout.split())

    assert "a: gets neither ANTHROPIC_BASE_URL nor ANTHROPIC_AUTH_TOKEN" in said
    assert "b: gets ANTHROPIC_BASE_URL together with ANTHROPIC_AUTH_TOKEN" in said
    assert "c: gets ANTHROPIC_BASE_URL from its `env` without ANTHROPIC_AUTH_TOKEN" in said
    assert "gateway.example" not in said
