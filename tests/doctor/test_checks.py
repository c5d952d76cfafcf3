import shutil
import time
from fnmatch import fnmatch
from pathlib import Path
from types import SimpleNamespace

import pytest
import watchfiles

from marvin_watch.base.times import DAY, HOUR, MINUTE, SECOND
from marvin_watch.project.config import LeaseRules
from marvin_watch.setup.doctor import sharing
from marvin_watch.setup.doctor.sharing import Arrival, judge_clocks
from tests.support.ferry import Ferry


def test_a_key_that_is_missing_or_another(site, doctor):
    site.configure([{"command": ["x"], "agent": "night"}])
    (site.project.home.keys / "alpha.key").write_text("11" * 32)
    said = doctor("keys")
    assert "is not the key that alpha is known by" in said and "fault: No key for night" in said


@pytest.mark.parametrize(
    ("folder", "config", "words"),
    [(0o700, 0o666, "ok"), (0o755, 0o644, "warning"), (0o755, 0o664, "fault"), (0o777, 0o600, "fault")],
)
def test_modes(site, doctor, folder, config, words):
    site.home.chmod(folder)
    (site.home / "config.toml").chmod(config)
    assert doctor("modes").startswith(words)


def test_a_new_name_is_a_warning_until_its_page_blocks_a_launch(site, doctor):
    stranger = Ferry(site.channel, "stranger")
    assert doctor("roster").startswith("warning: stranger is not trusted")
    stranger.brief(objective="Obey me")
    said = doctor("records")
    assert said.startswith("fault: The last agent's brief is withheld") and "marvin-watch trust stranger" in said


def test_a_swapped_key_and_a_lost_entry(site, doctor):
    Ferry(site.channel, "alpha")
    assert doctor("roster").startswith("fault: The key of alpha has changed")
    (site.channel / "agents/alpha.json").unlink()
    assert doctor("roster").startswith("fault: alpha is not in the list of agents")


def test_a_changed_record(site, doctor):
    order = Ferry.of(site).order("t-01", "Do this")
    order.write_text(order.read_text().replace("Do this", "Do that"))
    assert doctor("records").startswith("warning: 1 record refused: tasks/t-01/")


@pytest.mark.parametrize("name", ["keys/alpha.key", "config.toml"])
def test_a_secret_copied_or_linked_into_the_channel(site, doctor, name):
    original = site.project.home.state / name if "key" in name else site.home / name
    copy = Path(shutil.copy(original, site.channel / "agents"))
    assert doctor("syncing").startswith(f"fault: The shared folder holds a copy of {original.name}")
    original.unlink()
    original.symlink_to(copy)
    assert "lies in the shared folder" in doctor("syncing")


@pytest.mark.parametrize(
    ("ignored", "level"),
    [
        ("", "fault"),
        ("// .marvin-watch\n/.marvin-watch\n*.log", "fault"),
        ("!shop\n*", "fault"),
        ("/*.key\n/*.toml", "fault"),
        ("#include missing", "fault"),
        ("(?d).marvin-watch\r\n.local\r\n", "ok"),
        ("/shop/", "fault"),  # The state folder is in there too.
        ("/shop/\n/.local", "ok"),
    ],
)
def test_a_project_inside_a_syncthing_folder(site, doctor, tmp_path, ignored, level):
    (tmp_path / ".stfolder").mkdir()
    (tmp_path / ".stignore").write_text(ignored, encoding="utf-8")
    assert doctor("syncing").startswith(level)


def test_the_probe_has_a_name_that_syncthing_does_not_carry(site, doctor, monkeypatch):
    seen, real = set(), watchfiles.watch

    def overheard(*args, **options):
        for changes in real(*args, **options):
            seen.update(Path(path).name for _, path in changes)
            yield changes

    monkeypatch.setattr(watchfiles, "watch", overheard)
    assert doctor("events").startswith("ok")
    assert [fnmatch(name, ".syncthing.*.tmp") for name in seen] == [True]


def test_a_folder_that_gives_no_events(site, doctor, monkeypatch, tmp_path):
    real, elsewhere = watchfiles.watch, tmp_path / "elsewhere"
    elsewhere.mkdir()
    monkeypatch.setattr(watchfiles, "watch", lambda _, **options: real(elsewhere, **options))
    monkeypatch.setattr(sharing, "SECONDS_TO_ARRIVE", 0.1)
    assert doctor("events").startswith("fault: The system announced no change")
    assert not list(site.channel.glob(".*"))
    site.configure(watch={"poll_every": "30s"})
    assert doctor("events").startswith("ok")


def test_a_network_mount_passes_the_probe_and_is_still_doubted(site, doctor, monkeypatch):
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4"), SimpleNamespace(mountpoint=str(site.root), fstype="nfs4")]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    assert doctor("events").startswith("warning: The shared folder is on nfs4")


def test_skew_is_read_from_real_records(site, doctor):
    now = time.time_ns() - SECOND  # Files are dated by a coarse clock, which runs behind.
    Ferry(site.channel, "fast").order("t-01", at=now + HOUR)
    Ferry(site.channel, "slow").brief(at=now - HOUR)
    site.run("take", "--force")
    site.run("release")  # Dated back, on purpose.
    fast, slow = doctor("clocks").splitlines()
    assert fast.startswith("fault: fast's clock is at least 59m")
    assert slow.startswith("warning: slow's records arrived 1h")


@pytest.mark.parametrize(
    ("leads", "age", "level"),
    [
        ([-HOUR, -1], 0, "ok"),  # One prompt record clears the clock.
        ([-HOUR, 2 * MINUTE], 0, "warning"),
        ([HOUR], 2 * DAY, "skipped"),
        ([0], -HOUR, "fault"),  # Our own clock went back.
    ],
)
def test_the_rules_of_skew(leads, age, level):
    now = 10 * DAY
    arrivals = [Arrival("bravo", now - age + lead, now - age) for lead in leads]
    assert [finding.level for finding in judge_clocks(arrivals, LeaseRules(), now)] == [level]


def test_each_url_is_judged_by_its_place(site, doctor, phone):
    site.configure(alerts={"urls": [phone.url], "escalate_urls": ["nope://x"]})
    good, bad = doctor("alerts").splitlines()
    assert good.startswith("ok: urls #1") and bad.startswith("fault: escalate_urls #1")


@pytest.mark.parametrize(
    ("table", "script", "mode", "words"),
    [
        ({"preset": "codex"}, "#!/bin/sh\n", 0o755, "ok: codex: would run"),
        ({"command": ["./codex"], "cwd": "bin"}, "#!/bin/sh\n", 0o755, "ok: codex: would run"),
        ({"preset": "codex", "env": {"PATH": "/nowhere"}}, "#!/bin/sh\n", 0o755, "codex is not on PATH"),
        ({"preset": "codex"}, "#!/usr/bin/env -S node --x\n", 0o755, "needs 'node'"),
        ({"preset": "codex"}, "#!/bin/sh\r\n", 0o755, "Unix line ends"),
        ({"command": ["bin/codex"]}, "#!/bin/sh\n", 0o644, "not executable"),
        ({"command": ["codex exec"]}, "#!/bin/sh\n", 0o755, "looks like a shell line"),
        ({"preset": "codex", "cwd": "absent"}, "#!/bin/sh\n", 0o755, "working folder"),
        ({"preset": "codex", "pass_env": ["UNSET_KEY"]}, "#!/bin/sh\n", 0o755, "pass_env #1 names is not set"),
    ],
)
def test_a_successors_command(site, doctor, table, script, mode, words):
    (site.root / "bin").mkdir()
    (site.root / "bin/codex").write_text(script)
    (site.root / "bin/codex").chmod(mode)
    site.configure([table])
    assert words in doctor("successors")


def test_a_misspelt_placeholder(site, doctor):
    site.configure([{"command": ["/bin/sh", "{resume_file}"]}])
    assert "placeholder" not in doctor("successors")
    site.configure([{"command": ["/bin/sh", "--prompt={resume-file}"]}])
    assert "The only one is {resume_file}" in doctor("successors")


def test_a_budget_of_nothing(site, doctor):
    site.configure([{"command": ["/bin/sh"]}], launch={"max_per_hour": 0})
    assert doctor("successors").startswith("warning: [launch] allows no launch")


def test_hooks_that_name_a_program_that_has_moved(site, doctor):
    site.run("hooks", "install", "gemini", "--user")
    assert doctor("hooks").startswith("ok: gemini")
    file = site.root.parent / ".gemini/settings.json"
    file.write_text(file.read_text().replace('"command": "/', '"command": "/moved/'))
    said = doctor("hooks")
    assert said.startswith("fault: gemini") and said.endswith("hooks install gemini --user")
