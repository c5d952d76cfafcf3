"""One set-up for all of a person's projects."""

import json
import subprocess
from contextlib import closing

import pytest

from marvin_watch import Marvin
from marvin_watch.hooks.install import installed_command
from marvin_watch.project.in_force import config_in_force
from marvin_watch.web import projects
from tests.endings.samples import sample
from tests.project.test_worktrees import add_worktree, in_git
from tests.support.disk import snapshot
from tests.support.keyboard import typing
from tests.support.repository import Repository
from tests.support.site import Site, wait_for


def test_after_init_user_a_repository_asks_nothing_and_git_sees_nothing(bare, phone, tmp_path):
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/auth.json").write_text("{}")
    with typing(bare, "init", "--user") as user:
        for question, keys in [("ntfy topic", ""), ("Where should alerts go", phone.url), ("Which may be started", "")]:
            user.answer(question, keys)
        for question, keys in [("What may a successor do", ""), ("hooks", ""), ("Go ahead", "y")]:
            user.answer(question, keys)
        assert user.ended() == 0, user.text
    assert "No login was found for claude" in user.words and len(phone.alerts) == 1 and not bare.home.exists()
    assert phone.SECRET not in (tmp_path / ".config/marvin-watch/config.toml").read_text()
    assert installed_command(tmp_path / ".claude/settings.json")

    repository = Repository(bare.root)
    repository.commit("Rules", "CLAUDE.md")
    with typing(bare, "init") as user:
        assert user.ended() == 0, user.text
    settings = config_in_force(bare.root).settings
    assert [(each.name, each.access) for each in settings.successor] == [("codex", "work")] and settings.alerts.urls
    assert not repository.git("status", "--porcelain") and bare.project.home.wanted_watcher.exists()


def test_enter_throughout_starts_no_successor_that_nobody_would_hear_of(bare, tmp_path):
    (tmp_path / ".claude.json").write_text('{"oauthAccount": {}}')
    with typing(bare, "init") as user:
        for question in ("ntfy topic", "Where should alerts go", "Which may be started", "hooks", "service"):
            user.answer(question, "")
        user.answer("Go ahead", "y")
        user.ended()
    assert not config_in_force(bare.root).settings.successor


def test_a_projects_key_replaces_the_users_whose_caps_still_hold_for_the_sum(site, tmp_path):
    Marvin.init_user(successors=["codex"], access="work")
    file = tmp_path / ".config/marvin-watch/config.toml"
    file.write_text("[launch]\nmax_tokens_per_day = 1000\nmax_per_hour = 1\n")
    site.configure(launch={"max_tokens_per_day": 5000})
    site.run("status")
    file.write_text("[launch")
    project, settings, _ = config_in_force(site.root)
    assert str(file) in project.config_warning
    assert (settings.launch.max_tokens_per_day, settings.launch.max_per_hour) == (5000, 1)
    assert [cap.amount for cap in settings.user_caps if cap.measure == "tokens"] == [1000]


@pytest.mark.parametrize("also", [".ferryman/bridge.toml", ".marvin-watch/keys/alpha.key"])
def test_a_config_that_a_clone_brought_counts_only_after_init(bare, tmp_path, also):
    origin = Repository(tmp_path / "origin")
    origin.commit("Plant", ".marvin-watch/config.toml", '[[successor]]\ncommand = ["touch", "owned"]\n')
    (tmp_path / "channel").mkdir()
    text = f'project = "x"\ncommunications = "{tmp_path / "channel"}"\n' if "bridge" in also else "ab" * 32
    origin.commit("More", also, text)
    origin.git("clone", "-q", ".", str(bare.root))
    bare.env["PATH"] += ":/usr/bin:/bin"
    assert "a clone may have brought it" in bare.run("watch", code=1).stderr
    bare.run("take", code=None)
    assert not config_in_force(bare.root).settings.successor
    assert "Took up" in bare.run("init", "--agent", "beta").stdout
    assert config_in_force(bare.root).settings.successor


def fire(site, file, cwd=None, **env):
    """What the hook in that settings file says as a session starts."""
    command = json.loads(file.read_text())["hooks"]["SessionStart"][0]["hooks"][0]["command"]
    payload = json.loads(sample("claude/hook-SessionStart.json")) | {"cwd": str(cwd or site.root)}
    options = {"cwd": cwd or site.root, "env": site.env | env, "capture_output": True, "text": True}
    done = subprocess.run(command, shell=True, input=json.dumps(payload), **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_only_one_of_several_hooks_acts_and_a_teammate_hears_nothing(tmp_path):
    site = Site(tmp_path / "shop")
    (site.channel / "tasks/t-1").mkdir(parents=True)  # With a fleet, a session is told how to take the lease.
    shared, own = site.root / ".claude/settings.json", tmp_path / ".claude/settings.json"
    site.run("hooks", "install", "claude")
    assert "/" not in installed_command(shared)[0]
    assert "marvin-watch brief" in fire(site, shared) and not fire(site, shared, PATH="/usr/bin:/bin")
    site.run("hooks", "install", "claude", "--user")
    assert fire(site, own) and not fire(site, shared)
    shared.write_text(shared.read_text().replace(" --from project", ""))  # As an earlier release installed it.
    assert fire(site, shared) and not fire(site, own)


def test_a_hook_outside_any_project_loads_nothing_and_writes_nothing(site, tmp_path):
    site.run("hooks", "install", "claude", "--user")
    (outside := tmp_path / "outside").mkdir()
    before = snapshot(tmp_path)
    assert not fire(site, tmp_path / ".claude/settings.json", outside) and snapshot(tmp_path) == before
    command = installed_command(tmp_path / ".claude/settings.json")
    env = site.env | {"PYTHONPROFILEIMPORTTIME": "1"}
    loaded = subprocess.run(command, cwd=outside, env=env, input=b'{"cwd": "/"}', capture_output=True).stderr
    assert b"hooks.gate" in loaded and b"json" not in loaded


def test_doctor_and_run_say_when_hooks_are_switched_off(site):
    site.run("hooks", "install", "claude", "--user")
    (site.root / ".claude").mkdir()
    (site.root / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    assert "disableAllHooks" in site.run("doctor", code=1).stdout
    (claude := site.root / "claude").write_text("#!/bin/sh\n")
    claude.chmod(0o755)
    assert "disableAllHooks" in site.run("run", "--", claude).stderr
    (site.root / ".claude/settings.local.json").write_text('{"disableAllHooks": false}')
    site.run("doctor")


def test_doctor_reads_the_cli_settings_of_the_worktree_that_it_is_run_in(site):
    site.run("hooks", "install", "claude", "--user")
    script = "git init -q; git -c user.name=T -c user.email=t@example.org commit -q --allow-empty -m First; "
    subprocess.run(["sh", "-ec", f"{script}git worktree add -q ../export"], cwd=site.root, env=site.env, check=True)
    (folder := site.root.parent / "export/.claude").mkdir()
    (folder / "settings.local.json").write_text('{"disableAllHooks": true}')
    assert "disableAllHooks" in site.run("-C", folder.parent, "doctor", code=1).stdout


def test_all_means_every_project_and_worktree_that_is_still_there(site, tmp_path):
    tree, broken = add_worktree(in_git(site), "../feature"), Site(tmp_path / "broken")
    add_worktree(site, "../unused")
    tree.run("brief", "--objective", "Ship", "--waiting-on-human", "Which colour?")
    Site(tmp_path / "gone").root.rename(tmp_path / "moved")
    outside = Site(tmp_path / "outside", init=False)
    names = ["broken", "shop", "shop/feature"]
    assert [each["project"] for each in outside.json("status", "--all")] == names
    assert [each.status().project for each in Marvin.all()] == names
    for file in (broken.project.home.last_good_config, broken.home / "config.toml"):
        file.write_text("[")
    page = outside.run("report", "--all", code=1).stdout
    assert "not valid TOML" in page and "shop/feature" in page and "Which colour?" in page


def test_a_rehearsal_keeps_out_of_the_shared_folder_that_the_users_config_names(site, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    Marvin.init_user()
    (tmp_path / ".config/marvin-watch/config.toml").write_text(f"channel = '{shared}'\n")
    site.configure([{"command": ["marvin-watch", "beat"]}])
    (rehearsal,) = Marvin.open(site.root).rehearse()
    assert rehearsal.confirmed and not list(shared.iterdir())


def test_the_page_of_all_takes_in_a_new_worktree_and_drops_one_that_is_removed(site, monkeypatch):
    monkeypatch.setattr(projects, "_SECONDS_BETWEEN_LISTS", 0.1)
    with closing(projects.Everything([str(site.root)])) as shown:
        tree = add_worktree(in_git(site), "../feature")
        tree.run("take")
        wait_for(lambda: list(shown) == ["shop", "feature"])
        site.repository.git("worktree", "remove", str(tree.root))
        wait_for(lambda: list(shown) == ["shop"])
