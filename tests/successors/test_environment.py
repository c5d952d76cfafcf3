import pytest

from marvin_watch.successors.environment import successor_environment, without_agent_run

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
