"""`doctor --rehearse`, with scripts for successors. tests/real has the agent CLIs."""

import json
import os
import signal
import subprocess

import pytest

from marvin_watch import Marvin, UsageError
from tests.support.disk import snapshot
from tests.support.repository import Repository
from tests.support.site import MARVIN_WATCH, PATIENCE, Site, wait_for
from tests.support.watcher import is_running

EDIT = "marvin-watch beat; echo ready > rehearsal.txt"
LINGER = 'sleep 300 & echo $! > "$HOME/draft"; mv "$HOME/draft" "$HOME/pid"; wait'


def script(name, text, **keys):
    return {"name": name, "command": ["sh", "-c", f"cat > /dev/null; {text}"], **keys}


@pytest.fixture
def site(tmp_path):
    repository = Repository(tmp_path / "shop")
    repository.commit("Start")
    repository.git("config", "user.name", "Test")
    repository.git("config", "user.email", "test@example.org")
    site = Site(repository.folder)
    (tmp_path / "tmp").mkdir()
    site.env["TMPDIR"] = str(tmp_path / "tmp")
    return site


def test_each_is_judged_by_what_it_did_and_the_project_is_left_alone(site, tmp_path):
    (site.root / "agent.sh").write_text(f'cat > /dev/null; cd "$1"; {EDIT}; git commit -qam Rehearse; : > "$0"')
    spend = json.dumps({"type": "step_finish", "part": {"id": "1", "cost": 2.5}})
    site.configure(
        [
            {"name": "able", "command": ["sh", "agent.sh", str(site.root)], "cwd": "."},
            script("edits", EDIT),
            script("out", "echo 'Not logged in · Please run /login'; exit 1"),
            script("hangs", LINGER, max_runtime="1s"),
            script("spends", f"echo '{spend}'; sleep 300"),
            {"name": "missing", "command": ["no-such-program"]},
        ]
    )
    site.run("brief", "--next", "Mine")
    before = snapshot(site.root)

    astray = {"MARVIN_WATCH_CHANNEL": str(site.channel), "GIT_DIR": str(site.root / ".git")}
    done = site.run("doctor", "--rehearse", "--json", code=1, **astray)

    assert "spends a little" in done.stderr.splitlines()[0]
    rows = {row["successor"]: row for row in json.loads(done.stdout)["rehearsals"]}
    fields = ("ok", "signed_in", "confirmed", "edited", "committed")
    assert {name: tuple(row[field] for field in fields) for name, row in rows.items()} == {
        "able": (True, True, True, True, True),
        "edits": (True, True, True, True, False),
        "out": (False, False, False, False, False),
        "spends": (False, True, False, False, False),
        **dict.fromkeys(("hangs", "missing"), (False, None, False, False, False)),
    }
    assert not rows["able"]["remedy"] and "user.name" in rows["edits"]["remedy"] and "sign in" in rows["out"]["remedy"]
    assert "time allowed" in rows["hangs"]["text"] and "stopped at $2.50" in rows["spends"]["text"]
    assert "could not be started" in rows["missing"]["text"]
    files = {path: facts for path, facts in snapshot(site.root).items() if facts[1] is not False}
    assert files == {path: facts for path, facts in before.items() if facts[1] is not False}
    assert not list((tmp_path / "tmp").iterdir())


def test_the_api_rehearses_one_by_name_and_gives_the_variables_back(site, tmp_path, monkeypatch):
    site.configure([script("first", f"touch {tmp_path}/first"), script("second", "marvin-watch beat")])
    monkeypatch.setenv("MARVIN_WATCH_CHANNEL", str(site.channel))
    (result,) = Marvin.open(site.root).rehearse("second")
    assert result.confirmed and not (tmp_path / "first").exists() and "MARVIN_WATCH_CHANNEL" in os.environ
    with pytest.raises(UsageError, match="first, second"):
        Marvin.open(site.root).rehearse("third")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_running_and_starts_no_other(site, tmp_path, number):
    site.configure([script("first", LINGER), script("second", 'touch "$HOME/second"')])
    with subprocess.Popen([*MARVIN_WATCH, "doctor", "--rehearse"], cwd=site.root, env=site.env) as doctor:
        wait_for((tmp_path / "pid").exists)
        doctor.send_signal(number)
        assert doctor.wait(PATIENCE) in (130, -signal.SIGTERM)
    assert not is_running(int((tmp_path / "pid").read_text()))
    assert not (tmp_path / "second").exists() and not list((tmp_path / "tmp").iterdir())


def test_a_commit_that_cannot_be_signed_is_not_blamed_on_the_users_name(site):
    for key, value in {"commit.gpgsign": "true", "gpg.program": "false"}.items():
        Repository(site.root).git("config", key, value)
    site.configure([script("signs", f"{EDIT}; git commit -qam Rehearse")])
    (row,) = json.loads(site.run("doctor", "--rehearse", "--json", code=None).stdout)["rehearsals"]
    assert row["edited"] and "commit.gpgsign" in row["remedy"] and "user.name" not in row["remedy"]
