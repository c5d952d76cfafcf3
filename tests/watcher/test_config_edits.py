"""The config is edited while things run."""

import json
import signal
import stat
import sys

import pytest

from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, BY_EVENTS_ALONE, died_long_ago, starts, successor

SLIP = "max_runtime = 4h\n"


def configure(site, phone=None, successors=(), **watch):
    site.configure(successors, watch=AT_ONCE | watch, alerts={"urls": [phone.url] if phone else []})
    return site.home / "config.toml"


def append(config, text):
    with config.open("a") as file:
        file.write(text)
    return len(config.read_text().splitlines())


def faults(site):
    findings = json.loads(site.run("doctor", "--json", code=None).stdout)["findings"]
    return [each["text"] for each in findings if each["level"] == "fault"]


def test_a_slip_stops_nothing_and_is_told_once(site, phone, watch):
    config = configure(site, phone, [successor("works")])
    site.run("brief", "--objective", "Ship", "--next", "Review")
    watcher = watch(site)
    line = append(config, SLIP)
    assert f"line {line}" in site.run("beat").stderr
    start = {"hook_event_name": "SessionStart", "source": "startup", "session_id": "s", "cwd": str(site.root)}
    said = json.loads(site.run("hook", stdin=json.dumps(start)).stdout)
    assert f"line {line}" in said["systemMessage"]

    body = phone.wait("the config cannot be used")["message"]
    assert f"line {line}" in body and "quote text and durations" in body
    append(config, "another = slip\n")
    status = site.json("status")
    assert [each["name"] for each in status["successors"]] == ["stand-in"] and f"line {line}" in status["problems"][0]
    assert f"line {line}" in faults(site)[0]
    assert "delivered" in site.run("test-alert", code=1).stdout
    site.run("release")
    watcher.wait("confirmed")
    assert len(starts(site)) == len(watcher.events("alert", kind="fault")) == 1
    assert stat.S_IMODE(site.project.home.last_good_config.stat().st_mode) == 0o600

    configure(site, phone, [successor("works")])
    watcher.wait("reloaded")
    assert site.run("status", "--json").stdout.count("last good") == 0


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda config: append(config, 'max_runtime = "soon"\n'), "line 12"),
        (lambda config: config.write_text(""), "missing or empty"),
    ],
)
def test_a_watcher_starts_on_the_last_good_config(site, phone, watch, spoil, words):
    config = configure(site, phone, [successor("works")])
    assert "No watcher is running" in site.run("test-alert").stdout
    spoil(config)
    died_long_ago(site)
    watch(site).wait("confirmed")
    assert words in phone.wait("the config cannot be used")["message"]


def test_a_watcher_that_could_tell_nobody_does_not_start(site):
    append(site.home / "config.toml", SLIP)
    site.run("beat")
    assert "not valid TOML" in site.run("watch", code=1).stderr


def test_a_saved_config_is_taken_up_however_it_is_saved(site, phone, watch):
    config = configure(site, None, [successor("works")])
    site.run("brief", "--objective", "Ship", "--next", "Review")
    watcher = watch(site, **BY_EVENTS_ALONE)
    text = config.read_text()
    for saves in (1, 2):  # The second is to a file that was not there when the watcher started.
        config.with_suffix(".swp").write_text(f"{text}# Save {saves}\n")
        config.with_suffix(".swp").replace(config)
        watcher.wait("reloaded", saves)
    configure(site, phone)
    assert site.json("status")["successors"] == []
    assert "No watcher" not in site.run("test-alert").stdout
    site.run("release")
    phone.wait("has stepped down")
    assert not watcher.events("launch")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file open for writing")
def test_half_a_config_is_never_in_force(site, phone, watch):
    config = configure(site, phone)
    died_long_ago(site)
    watcher = watch(site)
    configure(site, phone, [successor("works")])
    with config.open("a") as file:  # Valid as it stands, but its budget is still to come.
        assert "still being written" in phone.wait("the config cannot be used")["message"]
        file.write("[launch]\nmax_per_day = 0\n")
    watcher.wait("reloaded")
    assert site.json("status")["successors"][0]["name"] == "stand-in"
    watcher.stop()
    assert not watcher.events("launch")


def test_a_new_agent_or_channel_waits_for_a_restart_for_heartbeats_too(site, phone, watch):
    config = configure(site, phone)
    watch(site)
    config.write_text(config.read_text().replace('"alpha"', '"alpah"'))
    assert "You hold Marvin as alpha" in site.run("beat").stdout
    assert "needs a restart" in phone.wait("the config cannot be used")["message"]
    assert "needs a restart" in faults(site)[0]


def test_the_checks_tell_what_the_watcher_has_and_not_what_it_should(site, phone, watch):
    configure(site)
    watcher = watch(site)
    said = site.run("test-alert", MARVIN_WATCH_ALERTS__URLS=json.dumps([phone.url])).stdout
    assert "does not have this shell's value of MARVIN_WATCH_ALERTS__URLS" in said
    watcher.process.send_signal(signal.SIGSTOP)
    configure(site, phone)
    done = site.run("test-alert", code=1)
    assert "has not taken up" in done.stdout and "No alert URLs" in done.stderr
    watcher.process.send_signal(signal.SIGCONT)
    wait_for(lambda: watcher.events("reloaded"))
    site.run("test-alert")
