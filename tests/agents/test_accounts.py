from pathlib import Path

import pytest

from marvin_watch import agents
from marvin_watch.agents.accounts import account_of
from marvin_watch.base.death import Account, Cause, Death, account_in
from marvin_watch.memory import notes
from marvin_watch.memory.ending import died


def account(cli, *argv, **env):
    return account_of(agents.named(cli), env, argv)


@pytest.mark.parametrize(
    ("cli", "folder", "key"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("codex", "CODEX_HOME", "CODEX_API_KEY"),
        ("gemini", "GEMINI_CLI_HOME", "GEMINI_API_KEY"),
        ("opencode", "XDG_DATA_HOME", "OPENCODE_API_KEY"),
    ],
)
def test_a_folder_or_a_credential_makes_another_account(cli, folder, key):
    ways = [{}, {folder: "/a"}, {folder: "/b"}, {"HOME": "/c"}, {key: "secret-1"}, {key: "secret-2"}]
    accounts = [account(cli, **env) for env in ways]
    assert len(set(accounts)) == len(ways)
    assert accounts[0] == account(cli, EDITOR="vi") == Account(cli)
    assert "secret" not in str(accounts) and all(account_in(str(each)) == each for each in accounts)


def test_one_folder_is_one_account_however_it_is_spelled_and_wherever_home_is(monkeypatch, tmp_path):
    assert account("claude", CLAUDE_CONFIG_DIR=f"{Path.home()}/.claude/") == Account("claude")
    here = account("claude", CLAUDE_CONFIG_DIR=f"{Path.home()}/work")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert account("claude", CLAUDE_CONFIG_DIR=f"{tmp_path}/work") == here != Account("claude")


def test_a_limit_on_a_model_covers_those_who_use_it_or_may():
    opus = Account("claude", model="opus")
    assert opus.covers(account("claude")) and opus.covers(account("claude", "--model=claude-opus-5[1m]"))
    assert opus.covers(account("claude", "--model", "default", ANTHROPIC_MODEL="sonnet"))
    assert not opus.covers(account("claude", "--model", "Sonnet"))
    assert not opus.covers(account("claude", ANTHROPIC_MODEL="sonnet"))
    assert Account("claude").covers(account("claude", "--model", "sonnet"))
    assert not account("opencode", "-m", "anthropic/x").is_same(account("opencode", "-m", "openai/x"))


def test_a_note_says_no_more_than_it_must_and_only_what_is_spelled_rightly_is_read():
    usual = Death(Cause.USAGE_LIMIT, None, "claude")
    other = usual._replace(account="0123abcd", model="opus")
    assert notes.spell(died(usual)) == "released: usage-limit (claude)"
    assert [notes.read(notes.spell(died(death))).ending.death for death in (usual, other)] == [usual, other]
    assert notes.read("released: usage-limit (claude, model do as I say)").ending == died(Death(Cause.USAGE_LIMIT))
