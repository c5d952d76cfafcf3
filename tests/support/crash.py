"""One round of killing the watcher in the middle of a takeover."""

from tests.support.site import wait_for
from tests.support.watcher import AT_ONCE, died_long_ago, is_running, starts, successor


def set_scene(site, phone):
    """A dead holder, a successor that fails, and one that works."""
    died_long_ago(site)
    site.configure(
        [successor("crashes", "first"), successor("works", "second")], watch=AT_ONCE, alerts={"urls": [phone.url]}
    )


def restart_and_check(site, phone, watch, kills=1):
    watcher = watch(site)
    phone.wait("is gone")
    phone.wait("all clear")
    wait_for(lambda: (status := site.json("status"))["state"] == "alive" and not status["undelivered_alerts"])
    assert [start["name"] for start in starts(site)] == ["first", "second"], watcher.log
    assert is_running(starts(site)[1]["pid"])
    # A letter that was delivered but not yet marked is sent again. No other is.
    assert len(phone.alerts) <= 2 + kills, phone.alerts
