import sys

import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.demo import stage, story
from tests.support.site import Site


def test_the_demo_shows_every_step_and_leaves_nothing_behind(tmp_path):
    site = Site(tmp_path / "anywhere", init=False)
    shown = site.run("demo", TMPDIR=str(site.root), MARVIN_WATCH_PROJECT="/elsewhere").stdout
    for step in ("GONE", "alert, as delivered", "> No schema changes.", "has taken over", "all clear"):
        assert step in shown
    assert not list(site.root.iterdir())


def test_it_fails_if_a_step_does_not_happen(monkeypatch):
    monkeypatch.setattr(story, "_ACTOR", [sys.executable, "-c", "pass"])
    monkeypatch.setattr(stage, "_SECONDS_FOR_A_STEP", 3)
    with pytest.raises(MarvinError, match="did not happen"):
        story.play()
