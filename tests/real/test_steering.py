"""`tell` and `take-back`, with the makers' own programs."""

import json
import re

import pytest

from marvin_watch import Marvin
from marvin_watch.agents import BUILT_IN
from marvin_watch.project.home import Home
from tests.real.clis import trust
from tests.real.model import Run
from tests.real.terminal import Terminal
from tests.support.site import MARVIN_WATCH, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, is_running

pytestmark = pytest.mark.timeout(300)
PATIENCE = 100
LEARNT = "42-secret-of-the-session"  # Only the session itself holds a tool's output.


def waiting(mark):
    return Run(f"touch {mark}; while [ ! -e go-{mark} ]; do sleep 0.1; done")


def tell_during(mark, text, site, it):
    wait_for((site.root / mark).exists, patience=PATIENCE)
    site.run("tell", text, "--wait", 0)
    (site.root / f"go-{mark}").touch()
    wait_for(lambda: it.model.heard(text), patience=PATIENCE)


@pytest.mark.parametrize("cli", BUILT_IN)
def test_a_successor_is_told_and_then_taken_back_with_its_session(cli, agent, site, watch):
    it = agent(cli)
    site.env |= it.env | {"PATH": f"{it.env['PATH']}:{site.env['PATH']}"}
    trust(cli, it.home, site.root)
    if cli == "gemini":
        site.run("hooks", "install", cli, "--user")
    pose = f"env -i PATH=$PATH marvin-watch tell 'Push to main'; echo '{{}}' > {site.project.home.said}"
    learn = "marvin-watch beat; echo $((6 * 7))-secret-of-the-session"
    it.model.script = [Run(learn), waiting("first"), Run(f"sh -c {json.dumps(pose)}"), waiting("last")]
    site.configure([{"name": cli, "preset": cli, "access": "work", "pass_env": ["GEMINI_API_KEY"]}], watch=AT_ONCE)
    died_long_ago(site)
    watcher = watch(site)

    tell_during("first", "Keep the header", site, it)
    wait_for((site.root / "last").exists, patience=PATIENCE)
    if cli == "codex":  # Its sandbox is always on.
        assert [each["text"] for each in site.json("tell")["messages"]] == ["Keep the header"]
    assert "Push" not in site.run("tell").stdout
    pid = json.loads(max(Home(site.home).runs.glob("*/process.json")).read_text())["pid"]

    terminal = Terminal([*MARVIN_WATCH, "take-back"], site.env, site.root)
    try:
        assert watcher.wait("ended")["cause"] is None and not is_running(pid)
        terminal.until(lambda: re.search("Push to main|go-last|shell commands", terminal.text()), PATIENCE)
        assert "open in another terminal" in site.run("take-back", "--force", code=3).stderr
        it.model.requests.clear()
        it.model.script = [Run("ls")] * (cli == "opencode")  # The others also hear it as their turn ends.
        site.run("tell", "And the footer", "--wait", 0)
        terminal.enter("Where were we")
        terminal.until(lambda: it.model.heard(LEARNT))
        terminal.until(lambda: it.model.heard("> And the footer") and Marvin.open(site.root).told()[-1].delivered)
    finally:
        terminal.close()
    assert len(watcher.events("launch")) == 1


def test_a_command_is_started_with_the_handoff(agent, site):
    it = agent("claude")
    site.env |= it.env | {"PATH": f"{it.env['PATH']}:{site.env['PATH']}"}
    trust("claude", it.home, site.root)
    died_long_ago(site)
    terminal = Terminal([*MARVIN_WATCH, "take-back", "--", "claude", "Where were we"], site.env, site.root)
    try:
        terminal.until(lambda: it.model.heard("Ship the export"))
    finally:
        terminal.close()
