from copy import copy
from pathlib import Path

import pytest

from marvin_watch.memory import survey
from marvin_watch.policy.decide import decide, what_next
from marvin_watch.policy.plan import Plan, TakeLease
from marvin_watch.watcher import engine
from tests.policy.purity import purely
from tests.policy.timeline import Timeline, timelines_in

TIMELINES = [
    pytest.param(lines, id=f"{file.stem}: {title}")
    for file in sorted((Path(__file__).parent / "timelines").glob("*.txt"))
    for title, lines in timelines_in(file).items()
]


def play(*lines):
    Timeline().play([("here", line.split()) for line in lines])


@pytest.mark.parametrize("lines", TIMELINES)
def test_timeline(lines, monkeypatch):
    monkeypatch.setattr(survey, "assess", purely(survey.assess))
    monkeypatch.setattr(engine, "decide", purely(engine.decide))
    Timeline().play(lines)


@pytest.mark.parametrize("steps", range(16))
def test_a_watcher_killed_at_any_step_of_a_launch_loses_no_alert_and_starts_no_twin(steps):
    play(
        "successors claude",
        "claude always confirms",
        "0 alpha briefs next=plan",
        f"29m home stops after {steps} steps",
        "35m home starts",
        "50m expect alive alert:gone launch:claude alert:all-clear",
    )


@pytest.mark.parametrize("expectation", ["alive alert:idle", "idle", "idle alert:idle*2", "holder=bravo alert:idle"])
def test_a_wrong_or_incomplete_expectation_fails(expectation):
    with pytest.raises(AssertionError):
        play("0 alpha briefs", f"31m expect {expectation}")


def test_a_look_in_the_instant_of_a_launch_says_so(monkeypatch):
    said = []

    def decide_and_look(*given):
        plan = decide(*given)
        if any(isinstance(action, TakeLease) for action in plan.actions):
            said.append(
                what_next(Plan(plan.evidence, plan.settings, plan.now, plan.verdict, copy(plan.policy_state), ""))
            )
        return plan

    monkeypatch.setattr(engine, "decide", decide_and_look)
    play(
        "successors claude",
        "claude always confirms",
        "0 alpha briefs next=plan",
        "40m expect alive alert:gone launch:claude alert:all-clear",
    )
    assert set(said) == {"Launching claude."}
