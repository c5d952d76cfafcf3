"""A successor continues the session that died, and has our hooks with no install. With the makers' own programs."""

import json
import shutil
import subprocess
import time

import psutil
import pytest

from marvin_watch.agents import BUILT_IN
from tests.real.clis import usage_limit
from tests.real.model import Refuse, Run
from tests.support.site import MARVIN_WATCH, Site, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago

pytestmark = pytest.mark.timeout(300)
PATIENCE = 100
# Only the session itself holds a tool's output.
LEARN, LEARNT = Run("marvin-watch beat; echo $((6 * 7))-secret-of-the-session"), "42-secret-of-the-session"
DIE = Run("marvin-watch beat; touch dying; sleep 100")
FINISH = Run("touch edited && marvin-watch brief --next ''")
HEADLESS = {
    "claude": ["claude", "-p", "--allowedTools", "Bash", "--permission-mode", "acceptEdits"],
    "codex": ["codex", "exec", "--skip-git-repo-check", "-s", "danger-full-access", "-c", "allow_login_shell=false"],
}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "Ana's café, v1.0", channel=tmp_path / "channel")


def second_account(it, folder):
    """Variables for another sign-in to the same mock."""
    if it.cli in ("codex", "gemini"):
        shutil.copytree(it.home / f".{it.cli}", folder / f".{it.cli}")
    name = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME", "gemini": "GEMINI_CLI_HOME"}.get(it.cli)
    return {name or "XDG_DATA_HOME": str(folder / ".codex" if it.cli == "codex" else folder)}


def presets(it, *tables):
    usual = {"preset": it.cli, "access": "work", "pass_env": ["GEMINI_API_KEY"]}
    return [usual | {"name": f"s{number}"} | table for number, table in enumerate(tables)]


def kill_at_the_mark(site, it):
    """SIGKILL for the run's CLI, in mid-call. From here on, the mock remembers only what the next run sends."""
    wait_for((site.root / "dying").exists, patience=PATIENCE)
    (site.root / "dying").unlink()
    pid = json.loads(max(site.project.home.runs.glob("*/process.json")).read_text())["pid"]
    it.model.requests.clear()
    for process in [leader := psutil.Process(pid), *leader.children(recursive=True)]:
        subprocess.run(["kill", "-KILL", str(process.pid)], capture_output=True)


def logs(site):
    return "\n".join(log.read_text() for log in sorted(site.project.home.logs.glob("*.log")))


@pytest.mark.parametrize("cli", BUILT_IN)
def test_a_killed_session_goes_on_under_the_same_account_and_then_under_a_second(cli, agent, site, watch, tmp_path):
    it = agent(cli)
    site.env |= it.env
    it.model.script = [LEARN, DIE, DIE, FINISH]
    site.configure(presets(it, {}, {}, {"env": second_account(it, tmp_path / "second")}), watch=AT_ONCE)
    died_long_ago(site)

    watcher = watch(site)
    kill_at_the_mark(site, it)
    wait_for((site.root / "dying").exists, lambda: logs(site), PATIENCE)
    assert it.model.heard(LEARNT) and it.model.heard("This is a copy of that last session"), logs(site)
    kill_at_the_mark(site, it)

    ended = watcher.wait("ended", successor="s2", patience=PATIENCE)
    assert (ended["confirmed"], ended["exit_code"]) == (True, 0), logs(site)
    assert it.model.heard(LEARNT) and (site.root / "edited").exists(), logs(site)
    assert "could not be resumed" not in logs(site)
    assert [path.name for path in site.root.iterdir() if path.is_file()] == ["edited"]  # No sandbox's leavings.


@pytest.mark.parametrize("trouble", ["refused", "overflow", "lost"])
def test_a_fork_that_fails_is_a_fresh_start_in_the_same_launch(trouble, agent, site, watch):
    it = agent("codex")
    site.env |= it.env
    it.model.script = [LEARN, DIE, FINISH]
    code = "context_length_exceeded" if trouble == "overflow" else "invalid_encrypted_content"
    refusal, answer = Refuse(400, {"error": {"code": code, "message": code}}), it.model.answer
    it.model.answer = lambda request: refusal if "This is a copy" in json.dumps(request) else answer(request)
    site.configure(presets(it, {}, {}), watch=AT_ONCE)
    died_long_ago(site)

    watcher = watch(site)
    wait_for((site.root / "dying").exists, patience=PATIENCE)
    if trouble == "lost":
        shutil.rmtree(it.home / ".codex/sessions")
    kill_at_the_mark(site, it)

    ended = watcher.wait("ended", successor="s1", patience=PATIENCE)
    assert (ended["confirmed"], ended["exit_code"], ended["cause"]) == (True, 0, None), logs(site)
    assert "could not be resumed" in logs(site) and it.model.heard("Ship the export") and not it.model.heard(LEARNT)
    assert len(watcher.events("launch")) == 2 and not site.json("status")["successors"][1]["resting_until"]


def run_holder(site, it, *args):
    command = ["timeout", "--kill-after=5", str(PATIENCE), *MARVIN_WATCH, "run", "--", *HEADLESS[it.cli], *args]
    return subprocess.run(command, input="Keep the header", cwd=site.root, env=site.env, capture_output=True, text=True)


@pytest.mark.parametrize("cli", HEADLESS)
def test_under_run_a_limit_is_seen_with_no_install_and_a_second_account_goes_on_with_its_own_rights(
    cli, agent, site, watch, tmp_path
):
    it = agent(cli)
    site.env |= it.env
    it.model.script = [Run('marvin-watch brief --next "More"'), LEARN, usage_limit(cli, int(time.time()) + 7200)]
    second = {"env": second_account(it, tmp_path / "second"), "access": "orchestrate"}
    site.configure(presets(it, second), watch=AT_ONCE)
    run_holder(site, it)
    assert site.json("status")["cause"] == "usage-limit"
    it.model.requests.clear()
    it.model.script = [Run("touch stray"), Run("marvin-watch brief --next ''")]

    assert watch(site).wait("ended", patience=PATIENCE)["confirmed"], logs(site)
    assert it.model.heard(LEARNT) and not (site.root / "stray").exists(), logs(site)


@pytest.mark.parametrize("installed", [False, True])
@pytest.mark.parametrize("cli", HEADLESS)
def test_under_run_our_hooks_fire_once_and_the_users_are_as_they_were(cli, installed, agent, site):
    it = agent(cli)
    site.env |= it.env
    # Python notes each start of ours.
    (it.home / "sitecustomize.py").write_text(
        f"import sys\nprint(*sys.orig_argv, file=open({str(it.home / 'starts')!r}, 'a'))\n"
    )
    site.env["PYTHONPATH"] = str(it.home)
    theirs = json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch theirs"}]}]}})
    if cli == "codex":
        (it.home / ".codex/hooks.json").write_text(theirs)
    if installed:
        site.run("hooks", "install", cli, "--user")

    ended = run_holder(site, it, *["--settings", theirs] * (cli == "claude"))

    assert ended.returncode == 0, ended.stderr
    assert (it.home / "starts").read_text().count(" hook ") == 4  # Start, prompt, stop and end.
    assert (site.root / "theirs").exists() == (cli == "claude")  # Nobody has told Codex to trust it.
