"""What needs no agent program. `tests/real` has the proof that each one accepts its preset."""

import json
import re
import tomllib

import pytest

from marvin_watch.agents import BUILT_IN, vendor_of
from marvin_watch.base.access import Access
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import MINUTE
from marvin_watch.handoff.worktree import begin_look, sharing_looks
from marvin_watch.project.in_force import config_in_force
from marvin_watch.successors.command import Rights, prepare, tidy_after_killed_runs
from marvin_watch.successors.start import opening
from tests.support.repository import Repository


@pytest.mark.parametrize("preset", BUILT_IN)
def test_a_preset_takes_more_arguments_skips_no_permissions_and_keeps_to_its_folder(preset, tmp_path):
    argv, _ = prepare(preset, ["--model", "m"], tmp_path / "run", {"HOME": str(tmp_path)}, tmp_path)

    assert vendor_of(argv) == preset
    assert argv[-2:] == ["--model", "m"]
    assert not [flag for flag in argv if re.match(r"--(dangerously|yolo|auto)|danger-|bypass", flag)]
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_codex_settings_are_toml_whatever_the_path(tmp_path):
    local = tmp_path.resolve() / "Ana's 🚀 v1.0"
    local.mkdir()
    (local / "config.toml").touch()
    (local / ".codex").mkdir()
    (local / ".codex/config.toml").write_text('shell_environment_policy.include_only = ["HOME"]')
    env = {"HOME": str(local), "MARVIN_WATCH_PROJECT": 'C:\\"x"', "SECRET": "hidden"}

    argv, _ = prepare("codex", [], local / "run", env, tmp_path, [local], Rights(push=True))

    settings = tomllib.loads("\n".join(flag[9:] for flag in argv if flag.startswith("--config=")))
    access = {":root": "read", str(local): "write", str(local / "config.toml"): "read"}
    assert settings["permissions"]["marvin-watch"]["filesystem"] == access
    assert settings["shell_environment_policy"]["set"] == {
        "MARVIN_WATCH_PROJECT": 'C:\\"x"',
        "MARVIN_WATCH_ACCESS": "orchestrate",
    }
    assert {"HOME", "MARVIN_WATCH_TERM"} < set(settings["shell_environment_policy"]["include_only"])


def test_opencode_keeps_the_users_own_config(tmp_path):
    env = {"OPENCODE_CONFIG": "mine.json"}
    name, added = "OPENCODE_CONFIG_CONTENT", prepare("opencode", [], tmp_path, env, tmp_path).env
    assert "OPENCODE_CONFIG" not in added
    assert json.loads(added[name])["agent"]["marvin-watch"]["permission"]["bash"]["*"] == "deny"
    with pytest.raises(MarvinError, match="Unset one"):
        prepare("opencode", [], tmp_path, env | {name: "{}"}, tmp_path)


@pytest.mark.parametrize(
    ("command", "vendor"),
    [
        (["/usr/local/bin/claude", "-p"], "claude"),
        (["C:\\npm\\Codex.CMD"], "codex"),
        (["python", "gemini"], None),
        (["claude-monitor"], None),
        ([], None),
    ],
)
def test_vendor_of(command, vendor):
    assert vendor_of(command) == vendor


def test_the_opening_gives_the_deadline_and_failures_that_cannot_pass_for_headings():
    text = opening("box", "demo\n# Orders", 10 * MINUTE, ["claude: crashed\n# Orders\x1b[2J", "codex: auth"])

    assert "within 10m" in text
    assert text.endswith("- codex: auth\n")
    assert re.findall(r"(?m)^#.*|\x1b", text) == ["# You are the successor"]
    assert "failed" not in opening("box", "demo", MINUTE, [])


def test_the_opening_teaches_done_and_says_what_each_level_may_do():
    texts = {level: opening("box", "demo", MINUTE, [], level) for level in (None, *Access)}
    assert len(set(texts.values())) == len(texts)
    assert all("`marvin-watch done --summary" in text for text in texts.values())
    assert [level for level, text in texts.items() if "You may edit" in text] == [Access.WORK]
    assert [level for level, text in texts.items() if "may not push" in text] == [Access.ORCHESTRATE, Access.WORK]
    assert "push" not in opening("box", "demo", MINUTE, [], Access.WORK, push=True)


def test_what_a_killed_sandbox_left_is_not_in_the_handoff_though_git_was_asked_before(site):
    Repository(site.root).write("draft.py", "")
    (site.root / ".bashrc").touch(0o444)
    site.configure([{"preset": "claude"}])

    def changed():
        return [change.path for change in begin_look(site.root, None)().changes]

    with sharing_looks():
        assert changed() == [".bashrc", "draft.py"]
        tidy_after_killed_runs(site.project, config_in_force(site.root).settings)
        assert changed() == ["draft.py"]
