"""A short run of the simulation, and proof that it notices a broken rule. `make soak` runs it at length."""

import pytest

from marvin_watch.arbiter import claims
from marvin_watch.base import times
from marvin_watch.memory import situation
from marvin_watch.memory.pages import Page
from marvin_watch.policy import incidents, launching, notices, spending
from tests.simulation.referee import Tally
from tests.simulation.story import tell

SHORT = {"days": 0.5, "calm": 0.3}


def test_the_promises_hold():
    stories = [tell(seed, watchers=1, **SHORT) for seed in (0, 2, 11)] + [tell(3, watchers=2, **SHORT)]
    tally = sum(stories, Tally())
    assert tally.violations == []
    happened = ("deaths", "launches", "alerts", "splits", "restarts", "overlaps", "caps", "continued", "spent days")
    assert [what for what in happened if not tally[what]] == []


def test_the_promises_hold_with_an_arbiter():
    tally = tell(0, watchers=2, arbiter=True, **SHORT)
    assert tally.violations == []
    assert all(tally[what] for what in ("launches", "splits", "outages", "stopped by a keeper"))


def test_a_seed_tells_the_same_story_again():
    assert tell(8, watchers=1, **SHORT) == tell(8, watchers=1, **SHORT)


def _leave_running(plan):
    plan.policy_state.run = None


# Each has the promise that it breaks, a seed whose story shows that, and the change.
BROKEN_RULES = {
    "a death opens no incident": (1, 4, incidents, "_follow_death", lambda *_: None),
    "idleness is not told": (1, 3, notices, "_of_silence", lambda *_: None),
    "silence counts too soon": (2, 0, situation.Holder, "is_live", lambda self, now: now < self.heard + 1),
    "a successor that should stop is left running": (2, 11, launching, "_make_way", _leave_running),
    "a rival goes unseen": (2, 13, situation, "_as_rival", lambda *_: None),
    "an untrusted page is shown": (3, 27, Page, "brief", property(lambda page: page.verified)),
    "words count as progress": (4, 11, launching, "_carries_on", lambda *_: True),
    "there is no budget": (4, 0, spending, "launches_free_at", lambda *_: 0),
    "a run is left to spend on": (4, 64, spending, "caps_reached", lambda *_: []),
    "what was not reported counts as nothing": (4, 1, spending, "_with_unreported", lambda _plan, bill, _usage: bill),
    "every hour will do": (4, 2, times, "parse_hours", lambda _: (0, 24 * 60)),
}


def violations(first_seed, **options):
    """A change of the rules can change a story. Then other seeds are tried, which only takes longer."""
    for seed in (first_seed, *range(100)):
        yield from tell(seed, **SHORT, **options).violations


@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_a_broken_rule_is_caught(rule, monkeypatch):
    promise, seed, *change = BROKEN_RULES[rule]
    monkeypatch.setattr(*change)
    assert any(broken == promise for broken, _ in violations(seed, watchers=1))


def test_a_standby_that_does_not_wait_for_the_holders_claim_is_caught(monkeypatch):
    monkeypatch.setattr(claims.Known, "held_until", 0)
    assert any("successors run at once" in what for _, what in violations(0, watchers=2, arbiter=True))
