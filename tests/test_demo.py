import signal
import subprocess
import sys

import psutil
import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.demo import stage, story
from tests.support.site import MARVIN_WATCH, Site, environment


def test_the_demo_shows_every_step_and_leaves_nothing_behind(tmp_path):
    site = Site(tmp_path / "anywhere", init=False)
    shown = site.run("demo", TMPDIR=str(site.root), MARVIN_WATCH_PROJECT="/elsewhere").stdout
    for step in ("GONE", "alert, as delivered", "> No schema changes.", "has taken over", "all clear"):
        assert step in shown
    assert not list(site.root.iterdir())


def test_ended_early_it_leaves_nothing_behind_either(tmp_path):
    env = environment(tmp_path, TMPDIR=str(tmp_path), PYTHONUNBUFFERED="1")
    with subprocess.Popen([*MARVIN_WATCH, "demo"], env=env, stdout=subprocess.PIPE, text=True) as demo:
        next(line for line in demo.stdout if "orders t-01" in line)
        children = psutil.Process(demo.pid).children()
        demo.terminate()
        demo.wait()
    assert len(children) == 3
    assert not any(child.is_running() for child in children)
    assert not list(tmp_path.iterdir())


def test_it_fails_if_a_step_does_not_happen(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(story, "_ACTOR", [sys.executable, "-c", "pass"])
    monkeypatch.setattr(stage, "_SECONDS_FOR_A_STEP", 3)
    with pytest.raises(MarvinError, match="did not happen"):
        story.play()
