"""The user's own limits, in the forms that tests/real/test_rights.py has no run for."""

import json
import tomllib

import pytest

from marvin_watch import agents
from marvin_watch.agents import claude_sandbox
from marvin_watch.agents.events import Kind
from marvin_watch.agents.interface import LaunchSpec
from marvin_watch.base.access import Access
from marvin_watch.successors.command import Rights, prepare


@pytest.fixture
def home(tmp_path):
    for name in ("shop/vendor/mine", "shop/.git/hooks", ".codex", ".claude", ".m2", ".cache", "tmp"):
        (tmp_path / name).mkdir(parents=True)
    return tmp_path.resolve()


def launch(home, *args):
    return LaunchSpec(home / "run", {"HOME": str(home)}, home / "shop", (), (), (), Access.WORK, args)


def codex_profile(home, config, *args):
    (home / ".codex/config.toml").write_text(config, encoding="utf-8-sig")
    env = {"HOME": str(home), "TMPDIR": str(home / "tmp")}
    argv, _ = prepare("codex", args, home / "run", env, home / "shop", [], Rights(Access.WORK))
    settings = tomllib.loads("\n".join(word[9:] for word in argv if word.startswith("--config=permissions")))
    profile = settings["permissions"]["marvin-watch"]
    paths = {path.replace(str(home), "~"): access for path, access in profile["filesystem"].items()}
    return paths, profile["network"]


def test_codex_takes_the_limits_of_the_users_profile_and_none_of_its_rights(home):
    (home / ".codex/night.config.toml").write_text('default_permissions = "mine"')
    config = """
        [permissions.mine]
        extends = ":workspace"
        network = { domains = { "example.org" = "allow" } }
        [permissions.mine.filesystem]
        "~" = "write"
        "~/.m2" = "none"
        ":workspace_roots" = { "." = "read", "vendor" = "read", "vendor/mine" = "write" }
    """

    paths, network = codex_profile(home, config, "-p", "night")

    assert network == {"enabled": True, "domains": {"example.org": "allow"}}
    assert (paths["~"], paths["~/shop"], paths["~/.cache"]) == ("read", "write", "write")
    assert (paths["~/shop/vendor"], paths["~/shop/vendor/mine"]) == ("read", "write")
    assert {path: access for path, access in paths.items() if ".m2" in path} == {"~/.m2": "deny"}


def test_a_codex_profile_that_lists_what_may_be_read_opens_no_cache_and_keeps_the_guards(home):
    config = 'default_permissions = "mine"\npermissions.mine.filesystem = { ":minimal" = "read", ":tmpdir" = "write" }'
    paths, _ = codex_profile(home, config)
    assert not {":root", "~/.cache"} & paths.keys()
    assert (paths[":minimal"], paths["~/tmp"], paths["~/shop/.git/hooks"]) == ("read", "write", "read")


def test_codex_stays_offline_if_the_user_said_so(home):
    assert codex_profile(home, "sandbox_workspace_write.network_access = false")[1] == {"enabled": False}


def test_claude_code_keeps_the_users_list_of_domains_and_sockets(home):
    users = {"sandbox": {"network": {"allowedDomains": ["example.org"], "allowUnixSockets": []}}}
    assert claude_sandbox.settings(launch(home), users)["network"] == {"allowLocalBinding": True}


@pytest.mark.parametrize(
    "settings",
    [
        {"permissions": {"deny": ["Read(~/.ssh/**)"]}},
        {"permissions": {"deny": ["Read(//**/id_*)"]}},
        {"sandbox": {"filesystem": {"denyRead": ["~/.ssh"]}}},
    ],
)
def test_claude_code_opens_no_key_that_the_user_hides(home, settings):
    hides, given = agents.named("claude").hides, launch(home, f"--settings={json.dumps(settings)}")
    assert hides(given, home / ".ssh/id_ed25519")
    assert not hides(given, home / ".cache") and not hides(launch(home), home / ".ssh/id_ed25519")


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("Process exited with code 1\nOutput:\ntouch: cannot touch '/x': Read-only file system", Kind.DENIAL),
        ('exec_command failed: CreateProcess { message: "Rejected(\\"approval required\\")" }', Kind.DENIAL),
        ("Process exited with code 0\nOutput:\nnotes.txt: Read-only file system", Kind.TOOL_RESULT),
    ],
)
def test_the_transcript_of_an_older_codex_model_shows_refusals_too(output, kind):
    refusals = agents.named("codex").unprinted_refusals
    (call,) = refusals({"payload": {"call_id": "1", "name": "exec_command", "arguments": '{"cmd": "touch /x"}'}})
    (result,) = refusals({"payload": {"call_id": "1", "output": output}})
    assert (call.text, result.kind, result.id) == ("command_execution touch /x", kind, call.id)
