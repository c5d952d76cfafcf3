"""Flags and advice go by the installed version, which is read from files."""

import json
import os

import pytest

from marvin_watch import agents
from marvin_watch.agents.interface import PastSession


def program_at(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("#!/bin/sh\nexit 9\n")
    file.chmod(0o755)
    return file


@pytest.fixture
def install(tmp_path, monkeypatch):
    """As npm does. Returns the CLI."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def install(name, version):
        cli = agents.named(name)
        program = program_at(tmp_path / "lib/node_modules" / cli.package / "bin/main.js")
        (program.parents[1] / "package.json").write_text(json.dumps({"name": cli.package, "version": version}))
        (tmp_path / "bin" / name).symlink_to(program)
        return cli

    return install


@pytest.mark.parametrize(
    ("name", "path", "version"),
    [
        ("claude", ".local/share/claude/versions/2.1.258", (2, 1, 258)),
        ("codex", "Caskroom/codex/0.152.0/codex", (0, 152, 0)),
        ("opencode", "Cellar/opencode/2.0.1/bin/opencode", (2, 0, 1)),
        ("codex", "installs/node/22.1.0/bin/codex", None),
    ],
)
def test_a_version_in_the_path(tmp_path, name, path, version):
    assert agents.named(name).version_at(str(program_at(tmp_path / path))) == version


@pytest.mark.parametrize(
    ("version", "folder", "switches"),
    [("2.1.358", "own", False), ("2.1.358", "other", True), ("2.1.258", "other", False)],
)
def test_claude_code_is_told_of_an_account_switch_only_if_it_is_one(install, tmp_path, version, folder, switches):
    transcript = program_at(tmp_path / folder / "projects/shop/session.jsonl")
    past = PastSession("session", str(transcript), [{"CLAUDE_CONFIG_DIR": str(tmp_path / "own")}])
    assert ("--allow-account-switch" in install("claude", version).fork(["claude"], past)) == switches


@pytest.mark.parametrize(("version", "has_it"), [("0.155.1", False), ("0.156.0", True)])
def test_no_daemon_is_passed_and_advised_only_where_it_exists(install, tmp_path, monkeypatch, version, has_it):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    codex = install("codex", version)
    assert ("--no-daemon" in codex.reopen("session")) == has_it
    assert ("--no-daemon" in codex.follow(["codex", "resume"], {}).argv) == has_it
    assert not codex.advice_for_run(["codex"])
    assert "from Codex 0.156.0" in codex.advice_for_run([str(tmp_path / "unknown/codex")])


def test_doctor_names_a_version_outside_those_that_work(install, site, tmp_path):
    for name, version in (("opencode", "2.0.0-beta.3"), ("codex", "0.100.0"), ("claude", "2.1.358")):
        install(name, version)
    site.configure([{"preset": name} for name in ("opencode", "codex", "claude")])
    path = f"{tmp_path / 'bin'}{os.pathsep}{site.env['PATH']}"
    findings = json.loads(site.run("doctor", "--json", code=1, PATH=path).stdout)["findings"]
    assert [
        (each["level"], each["text"].partition(" than ")[0]) for each in findings if "er than " in each["text"]
    ] == [
        ("fault", "opencode: opencode 2.0.0 is newer"),
        ("warning", "codex: Codex 0.100.0 is older"),
    ]
