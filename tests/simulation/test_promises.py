"""A short run of the simulation, and proof that it notices a broken rule. `make soak` runs it at length."""

import pytest

from marvin_watch.arbiter import claims
from marvin_watch.base import hours
from marvin_watch.memory import situation
from marvin_watch.memory.pages import Page
from marvin_watch.policy import budget, incidents, launching, notices, spending
from marvin_watch.policy.arbiter import Arbiter
from tests.simulation.referee import Tally
from tests.simulation.story import tell
from tests.simulation.successors import Child

SHORT = {"days": 0.5, "calm": 0.3}


def test_the_promises_hold():
    tally = sum(
        (tell(seed, watchers=watchers, **SHORT) for seed, watchers in ((0, 1), (1, 1), (11, 1), (3, 2))), Tally()
    )
    assert tally.violations == []
    happened = ("deaths", "launches", "alerts", "splits", "restarts", "overlaps", "caps", "continued")
    assert all(tally[what] for what in (*happened, "spent days", "launches by night"))


def test_the_promises_hold_with_an_arbiter():
    tally = sum((tell(seed, days=2, arbiter=True) for seed in range(5)), Tally())
    assert tally.violations == []
    assert all(tally[what] for what in ("launches", "splits", "outages", "restores", "forced", "stopped by a keeper"))


def test_a_seed_tells_the_same_story_again():
    assert tell(3, days=1) == tell(3, days=1)


BROKEN_RULES = {
    "a death opens no incident": (1, incidents, "_follow_death", lambda *_: None),
    "idleness is not told": (1, notices, "_of_silence", lambda *_: None),
    "the holder's silence counts too soon": (2, situation.Holder, "is_live", lambda self, now: now < self.heard + 1),
    "a successor that should stop is left running": (
        2,
        launching,
        "_make_way",
        lambda p: setattr(p.policy_state, "run", None),
    ),
    "a rival goes unseen": (2, situation, "_as_rival", lambda *_: None),
    "an untrusted page is shown": (3, Page, "brief", property(lambda page: page.verified)),
    "words count as progress": (4, launching, "_carries_on", lambda *_: True),
    "there is no budget": (4, budget, "budget_frees_at", lambda *_: 0),
    "a run is left to spend on": (4, spending, "caps_reached", lambda *_: []),
    "what was not reported counts as nothing": (4, spending, "_with_unreported", lambda bill, *_: bill),
    "every hour will do": (4, hours, "parse_hours", lambda _: (0, 24 * 60)),
}


@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_a_broken_rule_is_caught(rule, monkeypatch):
    promise, *patch = BROKEN_RULES[rule]
    monkeypatch.setattr(*patch)
    assert any(broken == promise for seed in range(40) for broken, _ in tell(seed).violations)


BROKEN_ARBITRATION = {
    "a standby does not wait for the holder's claim": (claims.Known, "held_until", 0),
    "a keeper leaves the permit to the watcher": (Child, "guard", lambda _: None),
    "a machine needs nobody's word to go on without the arbiter": (
        Arbiter,
        "_promised_by",
        lambda *args: args[2].until,
    ),
}


@pytest.mark.parametrize("rule", BROKEN_ARBITRATION)
def test_a_broken_rule_of_the_arbiter_is_caught(rule, monkeypatch):
    monkeypatch.setattr(*BROKEN_ARBITRATION[rule])
    violations = (what for seed in range(20) for _, what in tell(seed, arbiter=True).violations)
    assert any("successors run at once" in what for what in violations)
