"""The makers' own programs as holder and as successors, under the real watcher, with a mock for each model."""

import subprocess
import time
from datetime import datetime

import pytest

from marvin_watch.agents import BUILT_IN
from tests.real.clis import usage_limit
from tests.real.model import Run
from tests.support.site import MARVIN_WATCH, Site
from tests.support.watcher import AT_ONCE, died_long_ago

pytestmark = pytest.mark.timeout(240)
PATIENCE = 100  # These programs are slow to start on a busy machine.
RESET_MARGIN = 180
CONFIRM = Run('marvin-watch brief --next "Carry on"')


@pytest.fixture
def site(tmp_path):
    """A project whose channel lies outside it, and whose path needs quoting."""
    return Site(tmp_path / "Ana's café, v1.0", channel=tmp_path / "channel")


@pytest.fixture
def signed_in(agent, site):
    """The mock model of a CLI that this machine is now signed in to. `marvin-watch` is not on its PATH."""

    def sign_in(cli):
        it = agent(cli)
        site.env |= it.env
        return it.model

    return sign_in


def in_two_hours():
    return int(time.time()) + 7200


def rests(site):
    """Until when each successor rests, in epoch seconds, and why."""
    resting = [row for row in site.json("status")["successors"] if row["resting_until"]]
    return {row["name"]: (datetime.fromisoformat(row["resting_until"]).timestamp(), row["cause"]) for row in resting}


def until_after(reset):
    return (pytest.approx(reset + RESET_MARGIN, abs=90), "usage-limit")


def test_claude_hits_its_limit_and_codex_carries_on_from_its_brief(signed_in, site, watch, phone):
    claude, codex, reset = signed_in("claude"), signed_in("codex"), in_two_hours()
    brief = 'marvin-watch brief --objective "Ship the café" --decided "Dates are UTC" --next "Review the export"'
    claude.script = [Run(brief), usage_limit("claude", reset)]
    codex.script = [CONFIRM]
    site.configure([{"preset": "claude"}, {"preset": "codex"}], watch=AT_ONCE, alerts={"urls": [phone.url]})
    site.run("hooks", "install", "claude")
    watcher = watch(site)

    holder = ["claude", "-p", "--permission-mode", "dontAsk", "--allowedTools", "Bash(marvin-watch *)"]
    command = ["timeout", "--kill-after=5", str(PATIENCE), *MARVIN_WATCH, "run", "--", *holder]
    ended = subprocess.run(command, input="Go", cwd=site.root, env=site.env, capture_output=True, text=True)

    assert ended.returncode == 1 and "limit" in ended.stdout, ended.stdout + ended.stderr
    assert watcher.wait("state", state="gone")["cause"] == "usage-limit"
    assert watcher.wait("confirmed", patience=PATIENCE)["successor"] == "codex"
    assert all(map(codex.heard, ["You are the successor", "Ship the café", "Dates are UTC", "Review the export"]))
    page = site.record("marvin/brief.alpha.json")
    assert page["objective"] == "Ship the café"
    assert page["next"] == "Carry on\n\nThe plan before that:\nReview the export"
    assert [launch["successor"] for launch in watcher.events("launch")] == ["codex"]
    assert not claude.heard("You are the successor")
    assert rests(site) == {"claude": until_after(reset)}
    phone.wait("all clear")
    alert, _all_clear = phone.alerts[:2]
    assert "usage limit" in alert["message"] and "Launching codex" in alert["message"]


@pytest.mark.parametrize("cli", BUILT_IN)
def test_a_preset_confirms_from_one_line_of_config(cli, signed_in, site, watch):
    model = signed_in(cli)
    model.script = [CONFIRM]
    # Gemini has no subscription that a mock can imitate, so its key is where Gemini itself looks for one.
    if key := site.env.pop("GEMINI_API_KEY", None):
        (site.root.parent / "home/.gemini/.env").write_text(f"GEMINI_API_KEY={key}\n")
    site.configure([{"preset": cli}], watch=AT_ONCE)
    died_long_ago(site)

    watcher = watch(site)

    ended = watcher.wait("ended", patience=PATIENCE)
    assert (ended["confirmed"], ended["exit_code"], ended["cause"]) == (True, 0, None), output_of(ended)
    assert model.heard("Ship the export")
    assert site.record("marvin/brief.alpha.json")["next"] == "Carry on\n\nThe plan before that:\nReview the work."
    watcher.wait("state", state="released")
    assert len(watcher.events("launch")) == len(watcher.events("confirmed")) == 1


@pytest.mark.parametrize(
    ("first", "second"), [("claude", "codex"), ("codex", "claude"), ("gemini", "codex"), ("opencode", "codex")]
)
def test_a_preset_that_hits_a_limit_rests_until_the_reset_and_the_next_is_told_why(
    first, second, signed_in, site, watch
):
    spent, fresh, reset = signed_in(first), signed_in(second), in_two_hours()
    spent.script = [Run('marvin-watch brief --decided "Dates are UTC"'), usage_limit(first, reset)]
    fresh.script = [CONFIRM]
    site.configure([{"preset": first, "pass_env": ["GEMINI_API_KEY"]}, {"preset": second}], watch=AT_ONCE)
    died_long_ago(site)

    watcher = watch(site)

    ended = watcher.wait("ended", patience=PATIENCE)
    assert (ended["successor"], ended["cause"]) == (first, "usage-limit"), output_of(ended)
    watcher.wait("confirmed", successor=second, patience=PATIENCE)
    assert fresh.heard(f"{first}: it hit its usage limit") and fresh.heard("Dates are UTC")
    assert rests(site) == {first: until_after(reset)}


def output_of(ended):
    with open(ended["log"]) as log:
        return log.read()
