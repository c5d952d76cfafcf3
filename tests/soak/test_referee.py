"""Broken rules that only a rare story shows, so that the search for one is too long for `make test`."""

import pytest

from marvin_watch.policy.arbiter import Arbiter
from tests.simulation.story import tell
from tests.simulation.successors import Child

BROKEN_RULES = {
    "a keeper leaves the permit to the watcher": (Child, "guard", lambda _: None),
    "a machine goes on without the arbiter on nobody's word": (Arbiter, "_promised_by", lambda *args: args[2].until),
}


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_a_broken_rule_of_the_arbiter_is_caught(rule, monkeypatch):
    monkeypatch.setattr(*BROKEN_RULES[rule])
    stories = (tell(seed, days=1, calm=0.3, arbiter=True, watchers=2) for seed in range(200))
    assert any("successors run at once" in what for story in stories for _, what in story.violations)
