"""A few of `make nights`."""

import pytest

from tests.nights import guards
from tests.nights.plan import NIGHTS

pytestmark = pytest.mark.timeout(600)
NAMED = {night.name: night for night in NIGHTS}


@pytest.mark.parametrize(("name", "resumed"), [("claude-codex", False), ("account-codex", True), ("chain", False)])
def test_the_morning_is_good(name, resumed, tmp_path):
    morning = guards.play(NAMED[name], guards.THIS, tmp_path / "night")
    assert morning.is_good and morning.resumed == resumed, morning


def test_the_mock_model_knows_only_what_it_is_told(tmp_path):
    morning = guards.play(NAMED["codex-codex"], guards.LOOP, tmp_path / "night")
    assert morning.facts == {"task": True, "rule": False, "first commit": False, "half-done file": False}
    assert morning.finished and morning.damage == ["header changed", "work left uncommitted"]
