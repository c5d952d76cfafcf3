import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from marvin_watch.base.errors import MarvinError
from marvin_watch.setup import demo
from marvin_watch.system.process_tree import is_alive
from tests.support.site import MARVIN_WATCH, Site, environment


def test_the_demo_shows_every_step_whatever_the_users_set_up_and_leaves_nothing_behind(tmp_path):
    site = Site(tmp_path / "anywhere", init=False)
    (hook := tmp_path / "hooks/pre-commit").parent.mkdir()
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    (tmp_path / ".gitconfig").write_text(f"[commit]\ngpgsign = true\n[core]\nhooksPath = {hook.parent}\n")
    (tmp_path / "git").mkdir()
    (tmp_path / "git/ignore").write_text("*.py\n")
    theirs = {
        "GIT_DIR": str(tmp_path / "their.git"),
        "GIT_AUTHOR_NAME": "",
        "XDG_CONFIG_HOME": str(tmp_path),
        "MARVIN_WATCH_PROJECT": "/elsewhere",
        "MARVIN_WATCH_HANDOFF__SESSION": "false",
    }
    shown = site.run("demo", TMPDIR=str(site.root), COLUMNS="100", **theirs).stdout
    for step in (
        *("stand-ins", "Claude Code on laptop is gone", f"> {demo.CHOICE}", '"export.py" (untracked'),
        *("Not done", "must be a header", "The check passed.", "Trying this out"),
        *("towel;42,00", "all clear", "The work is finished.", "1 commit"),
    ):
        assert step in shown
    assert not list(site.root.iterdir())
    assert not (tmp_path / "their.git").exists()


def test_after_ctrl_c_it_leaves_nothing_behind_either(tmp_path):
    env = environment(tmp_path, TMPDIR=str(tmp_path), PYTHONUNBUFFERED="1")
    with subprocess.Popen([*MARVIN_WATCH, "demo"], env=env, stdout=subprocess.PIPE, text=True) as demo:
        next(line for line in demo.stdout if "two ways" in line)
        children = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(signal.SIGINT)
        assert demo.wait() == 130
    assert len(children) >= 3
    assert not any(map(is_alive, children))
    assert not list(tmp_path.iterdir())


def test_it_fails_if_the_handoff_lacks_the_humans_words(monkeypatch):
    monkeypatch.setattr(demo, "_CONFIG", demo._CONFIG + "\n[handoff]\nsession = false\n")
    with pytest.raises(MarvinError, match="does not say how to separate the columns"):
        demo.play()


def test_it_fails_if_a_step_does_not_happen(monkeypatch):
    monkeypatch.setattr(demo, "_SECONDS_FOR_A_STEP", 0.1)
    with demo.Stage() as empty, pytest.raises(MarvinError, match="the alert did not happen"):
        empty.hear("phone", "gone", "the alert")


def test_without_git_it_says_so_and_shows_the_rest(tmp_path):
    env = environment(tmp_path, PATH=str(Path(sys.executable).parent))
    shown = subprocess.check_output([*MARVIN_WATCH, "demo"], env=env, text=True)
    assert "git is not installed" in " ".join(shown.split())
    assert "towel;42,00" in shown and "The work is finished." in shown
