"""The mark on a successor below `full`, and what `doctor` says of each. `tests/real` has the real programs."""

import subprocess

import pytest

from marvin_watch.base.access import HOLDER_COMMANDS, Access
from marvin_watch.cli.commands import COMMANDS
from marvin_watch.cli.main import main
from marvin_watch.successors.command import Rights, prepare
from tests.support.repository import Repository
from tests.support.site import Site

MARK = {"MARVIN_WATCH_ACCESS": "work"}
OPERANDS = {"hooks": ["install", "claude"], "service": ["install", "--print"], "completion": ["bash"]}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "shop")


@pytest.mark.parametrize("access", Access)
def test_only_full_access_goes_unmarked(access, tmp_path):
    env = prepare("codex", [], tmp_path, {"HOME": str(tmp_path)}, tmp_path, rights=Rights(access, push=True)).env
    assert env.get("MARVIN_WATCH_ACCESS") == (None if access is Access.FULL else access)


def test_a_marked_successor_has_the_holders_commands_and_no_others(site, monkeypatch, capsys):
    for words in (["take"], ["brief", "--next", "x"], ["beat"], ["resume"], ["list"], ["status"], ["release"]):
        site.run(*words, **MARK)
    monkeypatch.setenv("MARVIN_WATCH_ACCESS", "work")
    closed = [[name, *OPERANDS.get(name, [])] for name in COMMANDS if name not in (*HOLDER_COMMANDS, "hook")]
    for words in (["take", "--force"], *closed):
        assert main(["-C", str(site.root), *words]) == 1
        assert "is for the human" in capsys.readouterr().err, words


def test_access_is_for_presets(site):
    site.configure([{"command": ["true"], "access": "work"}])
    assert "`access` is for presets" in site.run("status", code=None).stderr + site.run("doctor", code=1).stdout


def test_doctor_says_what_each_may_do_and_misses_one_that_can_edit(site):
    def said():
        return " ".join(site.run("doctor", code=None).stdout.split())

    site.configure([{"preset": "gemini"}])
    text = said()
    assert "gemini: at `orchestrate` it may read" in text and "No successor can edit" in text

    site.configure([{"preset": "gemini", "access": "Work"}, {"preset": "codex", "access": "work"}])
    text = said()
    assert "gemini: at `work` it may edit, run commands and commit. No sandbox" in text
    assert "codex: at `work` it may edit, run commands and commit. Its sandbox" in text
    assert "No successor can edit" not in text


def test_doctor_names_a_signing_key_that_no_successor_can_use_and_changes_nothing(site, tmp_path):
    def said():
        return " ".join(site.run("doctor", code=None).stdout.split())

    repository = Repository(site.root)
    settings = {"user.name": "Test", "user.email": "test@example.org", "user.signingkey": str(tmp_path / "key")}
    for key, value in (settings | {"commit.gpgsign": "true", "gpg.format": "ssh", "core.hooksPath": "hooks"}).items():
        repository.git("config", key, value)
    site.configure([{"preset": "claude", "access": "work", "writable": ["more"]}])
    keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-f", tmp_path / "key"]
    subprocess.run([*keygen, "-N", "a passphrase"], check=True)
    assert "commit.gpgsign is on, and signing fails unattended" in said()

    subprocess.run([*keygen, "-p", "-P", "a passphrase", "-N", ""], check=True)
    assert "gpgsign" not in said()

    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text('{"permissions": {"deny": ["Read(~/key)"]}}')
    assert "your settings for Claude Code hide" in said()
    assert repository.git("count-objects").startswith("0 objects")
    assert not (site.root / "hooks").exists() and not (site.root / "more").exists()
