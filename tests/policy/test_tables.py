"""The docs' diagrams are drawn from the tables, so the tables must say what the rules do."""

from collections import defaultdict
from pathlib import Path

from marvin_watch.policy import verdict
from tests.policy.timeline import Timeline, timelines_in


def test_each_case_comes_to_the_states_that_it_lists(monkeypatch):
    listed, seen = {question: set(states) for question, _, states in verdict.CASES}, defaultdict(set)

    def watched(question, rule):
        def ask(*facts):
            if answer := rule(*facts):
                seen[question].add(answer.state)
            return answer

        return question, ask, ()

    monkeypatch.setattr(verdict, "CASES", [watched(question, rule) for question, rule, _ in verdict.CASES])
    for name in ("verdict", "successors", "clocks", "alerts", "tasks"):
        for lines in timelines_in(Path(__file__).with_name("timelines") / f"{name}.txt").values():
            Timeline().play(lines)
            if seen == listed:
                return
    assert seen == listed
