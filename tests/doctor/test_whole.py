import shutil

import pytest

from tests.support.disk import undated_snapshot
from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, starts, successor


def test_a_sound_project_has_nothing_to_report(site, watch, phone):
    site.configure([successor("works")], alerts={"urls": [phone.url]})
    assert "holds a secret address" in site.run("doctor").stdout
    site.run("init")
    site.run("hooks", "install", "claude")
    site.run("brief", "--objective", "Ship")
    watch(site)
    of_this_machine = ("awake", "start it the usual way")  # It may have agent CLIs in /usr/bin.
    findings = [each for each in site.json("doctor")["findings"] if not any(w in each["text"] for w in of_this_machine)]
    assert {each["level"] for each in findings} == {"ok"}


def test_warnings_exit_0_and_a_fault_exits_1(site):
    assert site.run("doctor", PATH="").stdout.endswith("0 faults, 5 warnings.\n")
    (site.project.home.keys / "alpha.key").chmod(0o644)
    said = site.run("doctor", code=1).stdout
    assert "FAULT" in said and f"-> chmod 600 {site.project.home.keys}/alpha.key" in said


def test_it_sends_nothing_launches_nothing_and_leaves_nothing(site, phone, tmp_path):
    alerts = {"urls": [phone.url], "ping_url": phone.ping_url}
    site.configure([successor("works"), {"preset": "gemini"}], watch=AT_ONCE, alerts=alerts)
    died_long_ago(site)
    site.run("status", code=None)  # Any first command resolves the config, and copies what is new.
    before = undated_snapshot(tmp_path)
    site.run("doctor", code=1, PATH="", TMPDIR=str(tmp_path))
    assert (phone.requests, phone.pings, starts(site)) == (0, 0, [])
    assert undated_snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "config",
    [
        '[alerts]\nurls = ["nope://HUSH", "HUSH", "json://user:HUSH@127.0.0.1/HUSH"]',
        '[alerts]\nurls = "json://127.0.0.1/HUSH"',
        '[alerts]\nping_url = "HUSH"',
        '[alerts]\nurls = ["json://127.0.0.1/HUSH]',
        '[[successor]]\nname = "a"\ncommand = ["KEY=HUSH agent"]',
        '[[successor]]\ncommand = ["absent", "--key=HUSH"]\nenv = {KEY = "HUSH"}\npass_env = ["sk-HUSH"]',
    ],
)
def test_no_secret_is_shown(site, config):
    (site.home / "config.toml").write_text(f'agent = "alpha"\n{config}\n')
    done = site.run("doctor", code=1)
    assert "hush" not in (done.stdout + done.stderr).lower()
    assert (site.project.home.keys / "alpha.key").read_text() not in done.stdout


@pytest.mark.parametrize("watch_table", [{"quiet_afer": "1h"}, {"quiet_after": "soon"}])
def test_a_fault_in_one_table_leaves_the_rest_checked(site, doctor, watch_table):
    site.configure([{"command": ["absent"]}], watch=watch_table)
    said = doctor("config", "keys", "successors")
    assert "quiet_after" in said and "ok: alpha signs" in said and "absent is not on PATH" in said


def test_a_broken_table_is_skipped_and_not_taken_for_an_empty_one(site, doctor):
    site.configure(alerts={"url": []})
    assert doctor("alerts").startswith("skipped: Mend the fault under `config`")


def test_with_no_readable_config_the_local_checks_go_on(site, doctor):
    home = site.project.home
    home.config.write_text("[watch")
    home.last_good_config.unlink()
    (home.keys / "alpha.key").chmod(0o640)
    said = doctor("config", "keys", "modes", "watcher")
    assert all(words in said for words in ("not valid TOML", "skipped", "mode 640", "No watcher is running"))


def test_a_config_from_notepad_with_typed_durations_means_the_same(site, doctor):
    text = 'agent = "alpha"\n[watch]\nquiet_after = "1h 30m"\nstale_after = "30 min"\ngrace = 1800\n'
    (site.home / "config.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (finding,) = doctor("config").splitlines()
    assert finding.startswith("warning: watch.stale_after is shorter than watch.quiet_after (1h 30m)")


def test_one_cause_is_one_fault(site, doctor):
    site.project.home.pins.write_text("{")
    assert doctor("keys", "roster", "records", "clocks").count("fault: ") == 1


def test_a_missing_channel_and_a_missing_project(site, doctor):
    site.channel.rename(site.root / "away")
    assert doctor("channel", "events").count("fault: The shared folder") == 1
    shutil.rmtree(site.project.home.state)
    site.home.rename(site.root / "gone")
    assert "marvin-watch init" in site.run("doctor", code=1).stderr


def test_the_watchers_state(site, doctor, watch, phone, monkeypatch):
    phone.status = 500
    site.configure(watch=AT_ONCE, alerts={"urls": [phone.url]})
    died_long_ago(site)
    watcher = watch(site)
    wait_for(lambda: phone.requests, "a delivery")
    watcher.stop()
    monkeypatch.setattr("marvin_watch.setup.doctor.machine._OVERDUE_AFTER", 0)
    assert "fault: 1 alert undelivered" in doctor("watcher")
    site.project.home.database.write_text("not a database")
    assert "watcher.db is damaged" in doctor("watcher")
