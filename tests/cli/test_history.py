import time
from pathlib import Path

from marvin_watch.alerts.outbox import Contents
from marvin_watch.policy.state import PolicyState
from marvin_watch.state import database
from tests.support.site import Site, wait_for
from tests.support.terminal import on_terminal
from tests.support.watcher import AT_ONCE, died_long_ago, successor


def test_it_tells_what_a_real_watcher_saw(tmp_path, watch):
    site = Site(tmp_path / "[bold]shop")
    site.configure([successor("limit", "first"), successor("works", "second")], watch=AT_ONCE)
    died_long_ago(site)
    watcher = watch(site)
    wait_for(lambda: "all clear" in str(database.history(site.project.home.database)), "the saved all-clear")
    watcher.stop()

    past = site.json("history")
    states = [span["state"] for span in past["spans"]]
    assert states[:2] == ["unknown", "gone"] and states[-3:] == ["starting", "alive", "unknown"]
    (death,) = past["deaths"]
    assert (death["holder"], death["recovered_by"], death["watched"]) == ("alpha", "second", True)
    assert death["seconds_to_recovery"] > 0
    log = Path(next(event["log"] for event in past["events"] if event["event"] == "launch"))
    assert "usage limit" in log.read_text()

    screen = on_terminal(site, "history")
    assert "█" in screen.text and max(map(len, screen.text.splitlines())) <= 80
    for text in (screen.text, site.run("history").stdout):
        for words in ("[bold]shop", "silent for 1h", "recovered after", "usage limit", "alpha is gone", "(unknown)"):
            assert words in text
        assert "".join(text.split()).count(log.name) == 1

    assert site.json("history", "--since", "1ms")["events"] == []


def test_after_a_kill_the_present_is_unknown(site, watch):
    watcher = watch(site)
    wait_for(lambda: site.json("history")["spans"][-1]["state"] == "vacant", "the saved state")
    watcher.kill()
    assert site.json("history")["spans"][-1]["state"] == "unknown"


def test_no_history_a_damaged_one_and_a_bad_window(site):
    assert "no history yet" in site.run("history").stdout
    assert "not a duration" in site.run("history", "--since", "last night", code=2).stderr
    site.project.home.database.write_text("not a database")
    assert "is damaged" in site.run("history", code=1).stderr


def test_rows_of_the_first_release_repeat_neither_project_nor_log(site):
    now, log = time.time_ns(), str(site.project.home.logs / "1-spare.log")
    rows = [
        {"project": "shop", "event": "alert", "text": "shop: alpha is gone"},
        {"project": "shop", "event": "launch", "text": f"Starting spare as alpha. Log: {log}", "log": log},
    ]
    database.save(
        site.project.home.database, database.Saved(now, PolicyState(), Contents()), [(now, row) for row in rows]
    )
    shown = [line.split(maxsplit=2)[-1] for line in site.run("history").stdout.splitlines()[-3:-1]]
    assert shown == ["alpha is gone", "Starting spare as alpha."]
