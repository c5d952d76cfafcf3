"""The makers' own programs give the sums. Every answer of the mock costs 105 tokens."""

import time

import pytest

from marvin_watch.agents import BUILT_IN
from tests.real import model
from tests.real.model import Run, has_tools
from tests.real.test_resuming import DIE, FINISH, PATIENCE, kill_at_the_mark, logs, presets
from tests.support.site import Site, wait_for
from tests.support.watcher import AT_ONCE, died_long_ago

pytestmark = pytest.mark.timeout(300)
BEAT = Run("marvin-watch beat")
DOLLARS_AN_ANSWER = {"claude": 0.00025, "opencode": 0.000375}


def past_its_allowance():
    reset = str(int(time.time()) + 3600)
    claude = {"status": "allowed", "5h-utilization": "0.85", "5h-reset": reset}
    codex = {"used-percent": "85", "window-minutes": "300", "reset-at": reset}
    return {f"anthropic-ratelimit-unified-{name}": value for name, value in claude.items()} | {
        f"x-codex-primary-{name}": value for name, value in codex.items()
    }


@pytest.mark.parametrize("cli", BUILT_IN)
def test_a_run_that_is_cut_off_and_its_fork_each_count_their_own_answers(cli, agent, watch, tmp_path):
    """Those that show their allowance are stopped for it. The others are killed."""
    it, site = agent(cli), Site(tmp_path / "shop")
    site.env |= it.env
    it.model.script, answer = [BEAT, DIE], it.model.answer
    # Codex records an answer only once its tool call has ended.
    shows_allowance = {"claude": DIE, "codex": BEAT}.get(cli)

    def answer_and_warn(request):
        it.model.headers = past_its_allowance() if (step := answer(request)) == shows_allowance else {}
        return step

    it.model.answer = answer_and_warn
    site.configure(
        presets(it, {}), watch=AT_ONCE, launch={"max_allowance": 80, "max_dollars_per_day": 50, "backoff": 0}
    )
    died_long_ago(site)
    watcher = watch(site)
    if not shows_allowance:
        wait_for(lambda: not it.model.script, lambda: logs(site), PATIENCE)
        it.model.script = [FINISH]
        kill_at_the_mark(site, it)
    first = watcher.wait("ended", patience=PATIENCE)
    if shows_allowance:
        assert first["cause"] == "usage-limit" and site.json("status")["successors"][0]["resting_until"]
        it.model.script, it.model.requests = [FINISH], []
        site.run("wake")
    second = watcher.wait("ended", exit_code=0, cause=None, patience=PATIENCE)

    assert it.model.heard("This is a copy of that last session") and sum(map(has_tools, it.model.requests)) == 2
    price = DOLLARS_AN_ANSWER.get(cli)
    assert (second["tokens"], second["dollars"]) == (210, price and 2 * price), logs(site)
    # An answer that is still being acted on may not have been reported.
    assert first["tokens"] in (105, 210) and first["dollars"] == (price and price * first["tokens"] / 105), logs(site)
    assert site.json("status")["spent"]["tokens"] == first["tokens"] + 210


def test_a_codex_that_goes_round_in_circles_is_stopped_by_the_defaults(agent, watch, tmp_path, monkeypatch):
    it, site = agent("codex"), Site(tmp_path / "shop")
    site.env |= it.env
    it.model.answer = lambda request: BEAT
    monkeypatch.setattr(model, "OPENAI_USAGE", {"input_tokens": 100, "output_tokens": 50_000_000, "total_tokens": 105})
    site.configure(presets(it, {}), watch=AT_ONCE)
    died_long_ago(site)
    watcher = watch(site)
    assert watcher.wait("ended", patience=PATIENCE)["cause"] == "cap"
    assert "raise `max_tokens_per_day`" in watcher.wait("alert", kind="released")["body"]
