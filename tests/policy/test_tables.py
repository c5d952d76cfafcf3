"""The docs' diagrams are drawn from the tables, so the tables must say what the rules do."""

from collections import defaultdict

from marvin_watch.policy import verdict
from tests.simulation.story import tell


def test_each_case_comes_to_the_states_that_it_lists(monkeypatch):
    listed, seen = {question: set(states) for question, _, states in verdict.CASES}, defaultdict(set)

    def watched(question, rule):
        def ask(*facts):
            if answer := rule(*facts):
                seen[question].add(answer.state)
            return answer

        return question, ask, ()

    monkeypatch.setattr(verdict, "CASES", [watched(question, rule) for question, rule, _ in verdict.CASES])
    for seed in range(40):
        tell(seed, days=1)
        if seen == listed:
            break
    assert seen == listed
