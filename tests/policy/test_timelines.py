from pathlib import Path

import pytest

from tests.policy.timeline import Timeline, timelines_in

TIMELINES = [
    pytest.param(lines, id=f"{file.stem}: {title}")
    for file in sorted((Path(__file__).parent / "timelines").glob("*.txt"))
    for title, lines in timelines_in(file).items()
]


@pytest.mark.parametrize("lines", TIMELINES)
def test_timeline(lines):
    Timeline().play(lines)


@pytest.mark.parametrize("expectation", ["alive alert:idle", "idle", "idle alert:idle*2", "holder=bravo alert:idle"])
def test_a_wrong_or_incomplete_expectation_fails(expectation):
    lines = ["0 alpha briefs", f"31m expect {expectation}"]
    with pytest.raises(AssertionError):
        Timeline().play([("here", line.split()) for line in lines])
