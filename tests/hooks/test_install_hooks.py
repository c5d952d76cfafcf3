import json
import subprocess
import sysconfig

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.hooks.install import CLIS, install, installed, installed_command, project_file, uninstall
from tests.endings.samples import sample

THEIRS = {
    "model": "café \ud83d",
    "hooks": {
        "Stop": [{"matcher": "", "hooks": [{"type": "command", "command": "notify && marvin-watch hook"}]}],
        "SubagentStop": [],
        "enabled": True,
    },
    "permissions": {"allow": ["Bash(marvin-watch hook)"]},
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "settings.json"


@pytest.mark.parametrize("cli", CLIS)
def test_install_can_be_repeated_and_undone(cli, site, monkeypatch):
    monkeypatch.setenv("HOME", site.env["HOME"])
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(variable, raising=False)
    file = project_file(cli, site.root)
    file.parent.mkdir()
    file.write_text(json.dumps(THEIRS))

    site.run("hooks", "install", cli)
    once = file.read_bytes()
    assert installed(cli, site.root) == file
    assert "already" in site.run("hooks", "install", cli).stdout
    assert file.read_bytes() == once

    site.run("hooks", "uninstall", cli)
    assert json.loads(file.read_bytes()) == THEIRS
    assert installed(cli, site.root) is None

    site.run("hooks", "install", cli, "--user")
    assert installed(cli, site.root) == project_file(cli, site.root.parent)
    assert "--user removes" in site.run("hooks", "uninstall", cli).stdout
    assert "and that file" in site.run("hooks", "uninstall", cli, "--user").stdout


@pytest.mark.parametrize(("cli", "timeout"), [("claude", 30), ("codex", 30), ("gemini", 30_000)])
def test_the_command_runs_without_a_path_and_its_timeout_is_in_the_clis_unit(cli, timeout, site):
    [handler] = json.loads(site.run("hooks", "install", cli, "--user", "--print").stdout)["hooks"]["SessionStart"][0][
        "hooks"
    ]
    (site.channel / "tasks/t-1").mkdir(parents=True)  # With a fleet, the hook has something to say.
    payload = sample(f"{cli}/hook-SessionStart.json").encode()
    done = subprocess.run(handler["command"], shell=True, input=payload, env={}, cwd=site.root, capture_output=True)
    assert b"marvin-watch take" in done.stdout
    assert handler["timeout"] == timeout
    assert not project_file(cli, site.root).exists()


def test_uninstall_leaves_nothing_that_install_made_but_keeps_a_link(site, file):
    site.run("hooks", "install", "claude")
    site.run("hooks", "uninstall", "claude")
    assert not (site.root / ".claude").exists()

    file.symlink_to("dotfile")
    install("claude", file)
    uninstall(file)
    assert json.loads(file.read_text()) == {}


def test_a_moved_program_is_updated_in_place(file, tmp_path, monkeypatch):
    program = tmp_path / "Ana's $tools" / "marvin-watch"
    program.parent.mkdir()
    program.touch(0o755)
    monkeypatch.setenv("PATH", "")
    install("codex", file)
    settings = json.loads(file.read_text())
    settings["hooks"]["Stop"] += THEIRS["hooks"]["Stop"]
    file.write_text(json.dumps(settings))

    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(program.parent))
    install("codex", file)

    assert installed_command(file) == [str(program), "hook", "--cli", "codex", "--from", "project"]
    assert json.loads(file.read_text())["hooks"]["Stop"][1:] == THEIRS["hooks"]["Stop"]


def test_a_handler_that_shares_our_group_stays(file):
    theirs = {"type": "command", "command": "notify"}
    file.write_text(json.dumps({"hooks": {"Stop": [{"hooks": [{"command": "marvin-watch hook"}, theirs]}]}}))
    uninstall(file)
    assert json.loads(file.read_text()) == {"hooks": {"Stop": [{"hooks": [theirs]}]}}


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_the_file_keeps_its_link_mode_and_layout(mode, file, tmp_path):
    real = tmp_path / "dotfiles.json"
    real.write_bytes(b'\xef\xbb\xbf{\r\n\t"model": "opus"\r\n}\r\n')
    real.chmod(mode)
    file.symlink_to(real)

    assert install("claude", file) and uninstall(file)

    assert file.is_symlink() and real.stat().st_mode & 0o777 == mode
    assert real.read_bytes() == b'{\r\n\t"model": "opus"\r\n}\r\n'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": 1,}', "not valid JSON"),
        (b'{\n// mine\n"a": 1}', "line 2 has a comment"),
        (b'{"a": 1, "a": 2}', "`a` comes twice"),
        (b"[]", "JSON object"),
        (b'{"hooks": []}', "`hooks` is not"),
        (b'{"hooks": {"BeforeTool": {}}}', "hooks.BeforeTool is not a list"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_merged_is_left_alone(content, cause, file):
    file.write_bytes(content)
    with pytest.raises(MarvinError, match=cause):
        install("gemini", file)
    assert file.read_bytes() == content


def test_uninstall_makes_no_file(file):
    assert not uninstall(file)
    assert not file.exists()
